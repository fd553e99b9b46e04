"""User-facing text on the figures of an answer."""

FIGURES = "Figures"
SHOW_FIGURES = "Show figures"
NOT_COUNTED = "See which figures trace to query results."
NO_FIGURES = "No figures to list."
NOT_TRACED = "not traced"
DIFFERS = "differs from"
NOT_TRACED_EXPLANATION = (
    "“Not traced” doesn't mean wrong: no cell or simple calculation was a clear match."
)
UNTITLED_RESULT = "Untitled result"


def format_summary(traced_count: int, total_count: int) -> str:
    noun = "figure" if total_count == 1 else "figures"
    return f"{traced_count:,} of {total_count:,} {noun} traced to query results"


def format_mismatch(figure: str, row_label: str, value: str) -> str:
    result = f"the result for {row_label}" if row_label else "the result"
    return f"The text says {figure}; {result} has {value}."


def format_more_mismatches(count: int) -> str:
    return f"{count:,} more {'figure differs' if count == 1 else 'figures differ'} too."


def format_row_number(index: int) -> str:
    return f"row {index + 1:,}"


def format_operand_count(count: int) -> str:
    return f"{count:,} cells"


def format_earlier_title(title: str) -> str:
    return f"{title.strip() or UNTITLED_RESULT} (earlier answer)"
