"""Adjusts a chart's layout so that every category has a distinct, untruncated label."""

import json
import re
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import vl_convert

from threadcite_adapters.renderers.charts.limits import MAX_SIDE_PIXELS, ChartRefusedError
from threadcite_adapters.renderers.charts.specs import Spec, walk_objects
from threadcite_adapters.renderers.charts.svg import Label, find_marks, measure_overlap, read_labels

_MAX_PASSES = 4
_MAX_DATE_AXIS_PIXELS = 900
_LABEL_GAP_PIXELS = 2
_HEADER_GAP_PIXELS = 10
_DATE = re.compile(r"\d{4}-(?:\d\d|Q\d|W\d\d)\b")


def render_svg(spec: Spec) -> str:
    """Renders the Vega-Lite `spec`, and adjusts the layout until no labels overlap."""
    vega = vl_convert.vegalite_to_vega(json.dumps(spec))
    _show_whole_labels(vega)
    axes = _tag_category_axes(vega)
    legends = _tag_category_legends(vega)
    for _ in range(_MAX_PASSES):
        svg = vl_convert.vega_to_svg(vega, allowed_base_urls=[])
        root = ElementTree.fromstring(svg)
        adjustments = [
            *(_adjust_axis(vega, axis, scale, root) for axis, scale in axes),
            *(_adjust_legend(legend, scale, root) for legend, scale in legends),
            _adjust_headers(vega, root),
        ]
        if not any(adjustments):
            return svg
    raise ChartRefusedError(f"labels still overlap after {_MAX_PASSES} layout passes")


def _show_whole_labels(vega: Spec) -> None:
    vega["autosize"] = "pad"  # The other modes clip labels or shrink the plot to nothing.
    for key, node in walk_objects(vega):
        if key == "axes":
            node.update(labelLimit=0, titleLimit=0, labelBound=False, maxExtent=MAX_SIDE_PIXELS)
        elif key == "legends":
            node.update(labelLimit=0, titleLimit=0, symbolLimit=0)
        elif key == "title" and "text" in node:
            node["limit"] = 0
        elif key == "marks" and node.get("type") == "text":
            node["encode"]["update"]["limit"] = {"value": 0}


def _find_guides(vega: Spec, kind: str, channels: tuple[str, ...]) -> Iterator[tuple[Spec, Spec]]:
    """Each of the axes or legends that has labels, with its scale."""
    objects = list(walk_objects(vega))
    scales = {node["name"]: node for key, node in objects if key == "scales"}
    for key, node in objects:
        if key == kind and node.get("labels", True):
            names = [node[channel] for channel in channels if channel in node]
            yield from ((node, scales[name]) for name in names[:1])


def _tag_category_axes(vega: Spec) -> list[tuple[Spec, Spec]]:
    guides = _find_guides(vega, "axes", ("scale",))
    axes = [(axis, scale) for axis, scale in guides if scale["type"] in ("band", "point")]
    for index, (axis, _) in enumerate(axes):
        axis["labelOverlap"] = False
        axis.setdefault("encode", {}).setdefault("labels", {})["name"] = f"category_axis_{index}"
    return axes


def _tag_category_legends(vega: Spec) -> list[tuple[Spec, Spec]]:
    guides = _find_guides(vega, "legends", ("fill", "stroke", "shape", "strokeDash"))
    legends = [(legend, scale) for legend, scale in guides if scale["type"] == "ordinal"]
    for index, (legend, _) in enumerate(legends):
        legend.setdefault("encode", {}).setdefault("legend", {})["name"] = f"legend_{index}"
    return legends


def _require_distinct(labels: list[Label]) -> None:
    if len({label.text for label in labels}) < len(labels):
        raise ChartRefusedError("two categories have the same label")


def _adjust_axis(vega: Spec, axis: Spec, scale: Spec, root: Element) -> bool:
    """Rotates overlapping labels, then lengthens the axis. Returns whether `vega` changed."""
    for mark in find_marks(root, axis["encode"]["labels"]["name"]):
        labels = list(read_labels(mark))
        is_temporal = axis.get("formatType") in ("time", "utc") or all(
            _DATE.match(label.text) for label in labels
        )
        if not is_temporal:
            _require_distinct(labels)
        if not measure_overlap(labels):
            continue
        rotation = {
            "labelAngle": 270 if axis["orient"] in ("top", "bottom") else 0,
            "labelAlign": "left" if axis["orient"] in ("top", "right") else "right",
            "labelBaseline": "middle",
        }
        length = len(labels) * (max(label.height for label in labels) + _LABEL_GAP_PIXELS)
        if any(axis.get(name) != value for name, value in rotation.items()):
            axis.update(rotation)
        elif is_temporal and length > _MAX_DATE_AXIS_PIXELS:
            # The dates on either side identify an unlabelled one.
            axis.update(labelOverlap="parity", labelSeparation=_LABEL_GAP_PIXELS)
        else:
            _resize_scale(vega, scale, length, length / len(labels))
        return True
    return False


def _resize_scale(vega: Spec, scale: Spec, length: float, step: float) -> None:
    match scale["range"]:
        case {"step": {"signal": name}}:
            value = step
        case [0, {"signal": name}] | [{"signal": name}, 0]:
            value = length
        case _:
            raise ChartRefusedError("labels overlap on an axis with a fixed range")
    if name in ("width", "height"):
        vega[name] = value
    for key, node in walk_objects(vega):
        if key == "signals" and node["name"] == name:
            node["value"] = value


def _adjust_legend(legend: Spec, scale: Spec, root: Element) -> bool:
    """Replaces a default palette that has too few colours. Returns whether `scale` changed."""
    for mark in find_marks(root, legend["encode"]["legend"]["name"]):
        if legend.get("formatType") not in ("time", "utc"):
            entries = find_marks(mark, "role-legend-label")
            _require_distinct([label for entry in entries for label in read_labels(entry)])
        symbols = [
            tuple(path.get(name) for name in ("d", "fill", "stroke", "stroke-dasharray"))
            for entry in find_marks(mark, "role-legend-symbol")
            for path in entry
        ]
        # A list of colours may repeat one on purpose, to highlight the others.
        if len(set(symbols)) < len(symbols) and not isinstance(scale["range"], list):
            if scale["range"] != "category":
                raise ChartRefusedError("two categories have the same legend symbol")
            scale["range"] = {"scheme": "tableau20"}
            return True
    return False


def _adjust_headers(vega: Spec, root: Element) -> bool:
    """Spaces out facets whose headers overlap. Returns whether `vega` changed."""
    overlap = 0.0
    for key, node in walk_objects(vega):
        if key == "marks" and node.get("role", "").endswith(("-header", "-footer")):
            for mark in find_marks(root, node["name"]):
                labels = list(_read_headers(mark))
                overlap = max(overlap, measure_overlap(labels))
    if not overlap:
        return False
    for key, node in walk_objects(vega):
        if key == "layout":
            padding = node.get("padding", 0)
            sides = padding if isinstance(padding, dict) else {"row": padding, "column": padding}
            node["padding"] = {
                side: pixels + overlap + _HEADER_GAP_PIXELS for side, pixels in sides.items()
            }
    return True


def _read_headers(mark: Element) -> Iterator[Label]:
    for cell in mark:
        # A cell's axes would be read as headers too.
        header = Element(cell.tag, cell.attrib)
        header.extend(find_marks(cell, "role-title"))
        yield from read_labels(header)
