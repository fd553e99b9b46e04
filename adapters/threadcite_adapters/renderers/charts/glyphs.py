"""Detecting text that would be drawn illegibly."""

import contextlib
import re
import unicodedata
import zlib
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, tostring

import vl_convert

_STREAM = re.compile(rb"stream\n(.*?)\nendstream", re.DOTALL)
_SHOW_MISSING_GLYPH = rb"(\000\000) Tj"
_VIRAMA_COMBINING_CLASS = 9
_SPACING_VOWELS = "\N{THAI CHARACTER SARA AM}\N{LAO VOWEL SIGN AM}"


def has_overprinted_glyphs(text: str) -> bool:
    """vl-convert advances by the widest glyph of a cluster, so the next one overprints the rest."""
    return any(
        unicodedata.category(character) == "Mc"
        or unicodedata.combining(character) == _VIRAMA_COMBINING_CLASS
        or character in _SPACING_VOWELS
        for character in text
    )


def has_missing_glyphs(root: Element) -> bool:
    """Whether any text under `root` would be drawn with glyph 0, the empty box.

    The fonts' character maps cannot tell: fallback also fails for some labels that mix scripts.
    A PDF goes through the same shaping as a PNG, and records each glyph's index.
    """
    probe = Element("svg", xmlns="http://www.w3.org/2000/svg", width="100", height="100")
    for element in root.iterfind(".//{*}text"):
        font = {name: value for name, value in element.items() if name.startswith("font-")}
        for line in element.itertext():
            if not line.isascii():
                SubElement(probe, "text", font, y="50").text = line
    if not len(probe):
        return False
    pdf = vl_convert.svg_to_pdf(tostring(probe, encoding="unicode"))
    return any(_SHOW_MISSING_GLYPH in stream for stream in _read_streams(pdf))


def _read_streams(pdf: bytes) -> Iterator[bytes]:
    for stream in _STREAM.findall(pdf):
        with contextlib.suppress(zlib.error):  # Page content is always compressed.
            yield zlib.decompress(stream)
