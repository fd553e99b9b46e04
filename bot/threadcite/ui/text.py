"""Quotes a user's question."""

from threadcite.report.blocks import Paragraph, Span, make_spans
from threadcite.report.sanitize import clip_text

MAX_QUOTE_CHARACTERS = 500


def quote_question(label: str, question: str) -> Paragraph:
    spans = make_spans(clip_text(question, MAX_QUOTE_CHARACTERS))
    return Paragraph((Span(label, is_bold=True), *spans))
