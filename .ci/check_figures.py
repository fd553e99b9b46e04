"""Scores `threadcite verify` on analysts' sentences and on real Genie answers.

Run it from the repository's root. It fails if fewer figures are traced or flagged than recorded
here, or if an error rate is above its limit. The scorers' own exit status is not used, because it
also reports coverage targets that are not reached.
"""

import re
import subprocess
import sys
from pathlib import Path

TOOLS = Path("../shared/tools")
CASES = Path("../shared/cases/figures")
RUNS = {"check_figures.py": "dev.jsonl.gz", "check_figure_coverage.py": "genie_reports.jsonl.gz"}

MIN_COUNTS = {
    "stated figures traced": 990,
    "derived figures traced": 44,
    "wrong figures flagged": 318,
    "figures traced": 1358,
}
MAX_RATES = {
    "traced to wrong cells": 0.02,
    "wrong figures supported": 0.02,
    "false alarms": 0.005,
    "changed figures traced": 0.02,
    "reports flagged": 0.02,
}
COUNT_PATTERNS = (
    re.compile(r"^(?P<name>[a-z ]+): (?P<count>\d+) of (?P<total>\d+);", re.MULTILINE),
    re.compile(r"(?P<count>\d+) of (?P<total>\d+) (?P<name>[a-z ]+) \("),
)


def run_scorer(script, cases):
    command = [sys.executable, TOOLS / script, CASES / cases, "--command", ".venv/bin/threadcite"]
    output = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False).stdout
    print(output, end="", flush=True)
    return output


def parse_counts(output):
    matches = (match for pattern in COUNT_PATTERNS for match in pattern.finditer(output))
    return {match["name"]: (int(match["count"]), int(match["total"])) for match in matches}


def iter_failures(counts):
    for name in (*MIN_COUNTS, *MAX_RATES):
        count, total = counts.get(name, (0, 0))
        if not total:
            yield f"{name}: not in the scorers' output"
        elif count < MIN_COUNTS.get(name, 0):
            yield f"{name}: {count} is below the recorded {MIN_COUNTS[name]}"
        elif count > MAX_RATES.get(name, 1) * total:
            yield f"{name}: {count} of {total} is above {MAX_RATES[name]:.1%}"


def main():
    if not CASES.is_dir():
        print(f"No figure cases at {CASES}: skipped.")
        return 0
    output = "".join(run_scorer(script, cases) for script, cases in RUNS.items())
    failures = list(iter_failures(parse_counts(output)))
    for failure in failures:
        print(f"FAILED {failure}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
