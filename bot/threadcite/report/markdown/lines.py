"""Helpers shared by the block rules."""

from markdown_it.rules_block import StateBlock
from markdown_it.token import Token


def get_line(state: StateBlock, line: int) -> str:
    """A line without its indent and the markers of the lists and quotes around it."""
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].rstrip()


def emit_token(state: StateBlock, kind: str, content: str, next_line: int) -> Token:
    token = state.push(kind, "", 0)
    token.content = content
    state.line = next_line
    return token
