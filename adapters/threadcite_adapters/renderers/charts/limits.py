"""Limits on charts. A chart that exceeds one is replaced by its table."""

MAX_ROWS = 5000
MAX_SPEC_BYTES = 2_000_000
MAX_MEMORY_BYTES = 512 * 2**20
MAX_SIDE_PIXELS = 1024
MAX_PNG_BYTES = 500_000


class ChartRefusedError(Exception):
    """No correct image can be drawn. The message is logged, so it must not quote data."""
