"""Renders a Vega-Lite spec to a PNG, after checking that it represents the data correctly."""

import io
import json
import re
from xml.etree import ElementTree

import vl_convert
from PIL import Image

from threadcite_adapters.renderers.charts.glyphs import has_missing_glyphs, has_overprinted_glyphs
from threadcite_adapters.renderers.charts.layout import render_svg
from threadcite_adapters.renderers.charts.limits import (
    MAX_PNG_BYTES,
    MAX_SIDE_PIXELS,
    ChartRefusedError,
)
from threadcite_adapters.renderers.charts.numbers import has_inexact_expression, has_rounded_label
from threadcite_adapters.renderers.charts.specs import Spec
from threadcite_adapters.renderers.charts.svg import read_labels
from threadcite_adapters.renderers.charts.timestamps import escape_time_zones

# A misnamed field or data set draws bare axes, which would read as "no data".
_MARK = re.compile(r'role-mark[^>]*[^/]><(?:path[^>]* d="M|line|text)')
_MIN_SCALE = 0.65  # Labels are illegible at a smaller scale.


def render_png(spec: Spec) -> bytes:
    svg = render_checked_svg(spec)
    root = ElementTree.fromstring(svg)
    scale = min(
        2, (MAX_SIDE_PIXELS - 1) / max(float(root.attrib[side]) for side in ("width", "height"))
    )
    while scale >= _MIN_SCALE:
        png = _recompress_png(vl_convert.svg_to_png(svg, scale=scale))
        if len(png) <= MAX_PNG_BYTES:
            return png
        scale *= 0.75
    raise ChartRefusedError(f"the image exceeds {MAX_SIDE_PIXELS} pixels or {MAX_PNG_BYTES} bytes")


def render_checked_svg(spec: Spec) -> str:
    if has_inexact_expression(spec):
        raise ChartRefusedError("an expression has an integer that a double cannot hold")
    svg = render_svg(escape_time_zones(spec))
    if "<image" in svg:
        raise ChartRefusedError("the SVG embeds an image")
    if not _MARK.search(svg):
        raise ChartRefusedError("the SVG has no data marks")
    if ">undefined<" in svg and "undefined" not in json.dumps(spec):
        raise ChartRefusedError("a category is undefined")  # A misnamed field.
    root = ElementTree.fromstring(svg)
    labels = [label.text for label in read_labels(root)]
    if any(map(has_overprinted_glyphs, labels)):
        raise ChartRefusedError("a label has a cluster of several spacing glyphs")
    if has_rounded_label(spec, labels):
        raise ChartRefusedError("a label is a rounded number")
    if has_missing_glyphs(root):
        raise ChartRefusedError("no installed font has the glyphs of a label")
    return svg


def _recompress_png(png: bytes) -> bytes:
    """vl-convert compresses poorly, and some platforms embed the image in the message."""
    output = io.BytesIO()
    with Image.open(io.BytesIO(png)) as image:
        is_opaque = image.getchannel("A").getextrema() == (255, 255)
        (image.convert("RGB") if is_opaque else image).save(output, "PNG")
    return output.getvalue()
