"""Neutral blocks as HTML: fragments for the local chat, and self-contained documents."""

from threadcite_adapters.renderers.html.blocks import render_fragment
from threadcite_adapters.renderers.html.documents import (
    CONTENT_SECURITY_POLICY,
    STYLESHEET,
    render_page,
    render_report_page,
)

__all__ = [
    "CONTENT_SECURITY_POLICY",
    "STYLESHEET",
    "render_fragment",
    "render_page",
    "render_report_page",
]
