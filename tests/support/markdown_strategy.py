"""A Hypothesis strategy for markdown, with the words that rendering must preserve, in order."""

from itertools import count
from typing import NamedTuple

from hypothesis import strategies as st


class Document(NamedTuple):
    markdown: str
    words: list[str]  # Each occurs once and has no white space in it.


# "@" is a placeholder for a unique name. The whole word must be preserved.
DATA = [
    *("@", "@", "@", "2*@*4", "COUNT(*)@", "****@", "_@", "@_", "__@__", "a_@_b", "~@", "$@"),
    *("\\\\@\\_x", "List<@>", "R&@", "<!@>", "10:@:45", "-5%@", "売上@", "@**2", "[@]", "@😀"),
]
# Markup around a word. Only the word must be preserved.
MARKUP = [
    *(
        "**@**",
        "*@*",
        "~~@~~",
        "`@`",
        "***@***",
        "**@:**",
        "@<br>",
        "@&amp;",
        "[@](https://e.com/a b)",
    ),
    *("<https://e.com/?a=1|@>", "![@](https://e.com/a.png)", "@[1](source:1)", "@[^1]"),
    *("[@](javascript:x)", "**`@`**", "@."),
]
PREFIXES = [
    *("", "", "", "# ", "### ", "- ", "  - ", "      * ", "1. ", "7) ", "> ", "> > ", "> - "),
    *("- > ", "    ", "2024. ", "[^1]: ", "+ 3 "),
]
EMPTY = ["---", "```\n```", ">", "-", "##", "<br>"]


@st.composite
def generate_documents(draw, max_blocks=12):
    """Mostly small. Some hold a table, line or code block too large for any one message."""
    names = (f"w{number}x" for number in count())
    words = []

    def make_word(template):
        name = next(names)
        text = template.replace("@", name)
        words.append(text if template in DATA else name)
        return text

    def make_line(templates, repeat=1):
        return " ".join(make_word(template) for template in templates * repeat)

    inline = st.lists(st.sampled_from(DATA + MARKUP), min_size=1, max_size=6)
    blocks = []
    for _ in range(draw(st.integers(1, max_blocks))):
        kind = draw(st.sampled_from(["text", "text", "text", "table", "code", "empty"]))
        is_large = draw(st.sampled_from([False] * 14 + [True]))
        if kind == "text":
            blocks.append(
                draw(st.sampled_from(PREFIXES)) + make_line(draw(inline), 120 if is_large else 1)
            )
        elif kind == "code":
            fence, templates = draw(st.sampled_from(["```", "~~~"])), draw(inline)
            lines = [make_line(templates) for _ in range(120 if is_large else 2)]
            blocks.append("\n".join([f"{fence}sql", *lines, fence]))
        elif kind == "table":
            width, height = draw(st.sampled_from([(2, 130), (24, 2)])) if is_large else (3, 2)
            cells, extra_cells = draw(inline), draw(st.sampled_from([0, 0, -1, 1]))
            rows = [[make_word("@") for _ in range(width)], ["---"] * width]
            for _ in range(height):
                rows.append([make_word(cells[i % len(cells)]) for i in range(width + extra_cells)])
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows) + "\n")
        else:
            blocks.append(draw(st.sampled_from(EMPTY)))
    return Document(draw(st.sampled_from(["\n\n", "\n"])).join(blocks), words)
