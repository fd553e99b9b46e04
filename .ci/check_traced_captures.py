"""Traces the figures in published captures of each vendor's replies.

Run it from the repository's root, with --show to list every figure. It fails if a reply with
figures and rows has none traced, if a figure is flagged as a mismatch, or if the cells that a
labelled reply states are not exactly those found.
"""

import asyncio
import sys
from pathlib import Path

import check_cortex_captures as cortex
import check_genie_captures as genie
import check_google_capture as google
from structlog.testing import capture_logs

from threadcite.report.figure_view import FigureView
from threadcite.report.text import render_plain_text
from threadcite.report.trace import trace_report

TURN_COUNT = 3  # Of the capture with a whole conversation.

# Model-labelled: the (row, column) cells that a reply states, by the last column of their source.
STATED_CELLS = {
    "stream_2026-08_multi_query": {
        "pct_of_negative_reviews": {(row, column) for row in (0, 1, 2) for column in (1, 2)},
        "pct_of_day_negative": {(row, 3) for row in (0, 1, 3, 8, 14, 15)},
    },
    "stream_2026-08_single_query": {"review_count": {(0, 1), (1, 1), (2, 1)}},
    "items_2026-10_charts": {
        "difference_pct": {(0, 0), (0, 1), (0, 2), (0, 3)},
        "difference": {(10, 3), (11, 3)},
    },
    "items_2026-10_bare_citation": {"total_bookings": {(0, 0)}},
}


def compare_with_labels(name, trace):
    """Prints each false or missed cell, and returns whether there is none."""
    if (labels := STATED_CELLS.get(name.removeprefix("genie "))) is None:
        return True
    expected = {(key, *cell) for key, cells in labels.items() for cell in cells}
    cells = (figure.cells[0] for figure in trace.figures if figure.status == "matched")
    actual = {(trace.sources[n].result.columns[-1].name, row, column) for n, row, column in cells}
    if actual != expected:
        print(f"  false: {sorted(actual - expected)}, missed: {sorted(expected - actual)}")
    return actual == expected


def iter_conversations():
    """Yields each capture's name, and its reports in the order of their turns."""
    yield from ((f"genie {name}", [report]) for name, report in genie.load_reports().items())
    for path in sorted(genie.JANUARY_CAPTURES.glob("*_2026-*")):
        turn_indexes = range(TURN_COUNT if "multi_turn" in path.name else 1)
        replays = (genie.Capture(path, index).replay_events() for index in turn_indexes)
        yield f"genie {path.stem}", [asyncio.run(replay)[-1].report for replay in replays]
    for name in cortex.EXPECTED:
        body, transport = (
            (cortex.RESPONSES / name).read_bytes(),
            "sql" if ".json" in name else "rest",
        )
        yield f"cortex {name}", [asyncio.run(cortex.replay_response(body, transport))[1].report]
    paths = sorted([*google.CAPTURES.glob("*.json"), *google.CAPTURES_2026.glob("*.json")])
    reports = {
        path.name: google.get_report(asyncio.run(google.replay_capture(path.read_bytes(), 4096)))
        for path in paths
    }
    yield "google conversation", [report for name, report in reports.items() if "_turn" in name]
    yield from ((f"google {n}", [report]) for n, report in reports.items() if "_turn" not in n)


def main():
    if not Path("../shared/captures/2027-01").is_dir():
        print("../shared is absent, so no capture was traced.")
        return 0
    with capture_logs():
        conversations = list(iter_conversations())
    has_failed = False
    for name, reports in conversations:
        earlier_sources = []
        for report in reports:
            trace = trace_report(report, earlier_sources)
            earlier_sources = [*(s for s in report.sources if s.result), *earlier_sources]
            view = FigureView(trace)
            print(f"{name}: {' '.join(view.format_summary_lines()) or 'no figures'}")
            if "--show" in sys.argv:
                print(render_plain_text(view.build_detail_blocks()), end="\n\n")
            is_untraced = trace.figures and not any(figure.is_traced for figure in trace.figures)
            has_failed |= bool(view.format_mismatches() or (is_untraced and earlier_sources))
            has_failed |= not compare_with_labels(name, trace)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
