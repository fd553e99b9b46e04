"""Parses an agent's markdown into platform-neutral blocks.

Characters that are data are preserved, even where CommonMark would consume them as markup.
markdown-it finds the blocks, with the rules in `blocks` and `tables`; `inline` parses their text.
"""

from threadcite.report.markdown.document import parse_markdown

__all__ = ["parse_markdown"]
