"""Benchmark result types and their markdown formatting."""

import math
import os
import platform
import sqlite3
from dataclasses import dataclass
from pathlib import Path

import psutil

MB = 10**6
EMPTY_CELL = "–"


@dataclass
class Measurement:
    label: str
    value: float
    unit: str
    max_value: float | None = None
    reference_value: float | None = None  # The same metric for `reference_label`.
    reference_label: str = "baseline"
    max_ratio: float | None = None

    def format_cells(self, show_verdicts):
        checks = {}
        if self.max_value is not None:
            checks[f"{self.max_value:g} {self.unit}".strip()] = self.value <= self.max_value
        if self.max_ratio is not None:
            checks[f"{self.max_ratio:g}×"] = self.value <= self.max_ratio * self.reference_value
        missed = [target for target, met in checks.items() if not met]
        verdict = f"**missed** {' and '.join(missed)}" if missed else "met"
        reference = EMPTY_CELL
        if self.reference_value is not None:
            quantity = format_quantity(self.reference_value, self.unit)
            reference = f"{quantity} ({self.reference_label})"
        return {
            "Measure": self.label,
            "threadcite": format_quantity(self.value, self.unit),
            "Compared with": reference,
            "Ratio": f"{self.value / self.reference_value:.2f}×"
            if self.reference_value
            else EMPTY_CELL,
            "Target, at most": " and ".join(checks) or EMPTY_CELL,
            "Result": verdict if checks and show_verdicts else EMPTY_CELL,
        }


@dataclass
class Row:
    """A row of a table without targets. Rows with the same headings share a table."""

    cells_by_heading: dict

    def format_cells(self, show_verdicts):
        return self.cells_by_heading


def format_quantity(value, unit):
    precision = 0 if abs(value) >= 100 or isinstance(value, int) else 1 if abs(value) >= 10 else 2
    return f"{value:,.{precision}f} {unit}".strip()


def compute_percentile(values, percent):
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def format_tables(rows, show_verdicts):
    by_headings = {}
    for row in rows:
        cells = row.format_cells(show_verdicts)
        by_headings.setdefault(tuple(cells), []).append(cells.values())
    return "\n\n".join(
        "\n".join(f"| {' | '.join(line)} |" for line in [headings, ["---"] * len(headings), *body])
        for headings, body in by_headings.items()
    )


def describe_hardware():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return (
        f"{len(os.sched_getaffinity(0))} cores ({next(models, platform.machine())}),"
        f" {psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()},"
        f" Python {platform.python_version()}, SQLite {sqlite3.sqlite_version};"
        f" load average {os.getloadavg()[0]:.1f} at the start"
    )
