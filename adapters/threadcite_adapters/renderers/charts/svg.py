"""Reading the labels of the SVG that Vega draws."""

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from xml.etree.ElementTree import Element

_TRANSLATE = re.compile(r"translate\(([^,]+),([^)]+)\)")
_ROTATE = re.compile(r"rotate\(([^)]+)\)")


@dataclass(frozen=True, slots=True)
class Label:
    lines: tuple[str, ...]
    x: float
    y: float
    radians: float
    font_size: float

    @property
    def text(self) -> str:
        return " ".join(self.lines)

    @property
    def width(self) -> float:
        return self.font_size * max(sum(map(_estimate_advance, line)) for line in self.lines)

    @property
    def height(self) -> float:
        return self.font_size * len(self.lines)


def find_marks(root: Element, name: str) -> list[Element]:
    """The groups with the class `name`. Vega makes a class of each mark's name and role."""
    return [group for group in root.iter() if name in group.get("class", "").split()]


def read_labels(element: Element, x: float = 0, y: float = 0) -> Iterator[Label]:
    """The visible text under `element`, whose origin is at `x`, `y`."""
    transform = element.get("transform", "")
    if offset := _TRANSLATE.match(transform):
        x, y = x + float(offset[1]), y + float(offset[2])
    if not element.tag.endswith("}text"):
        for child in element:
            yield from read_labels(child, x, y)
    elif (lines := tuple(element.itertext())) and element.get("opacity") != "0":
        degrees = float(rotation[1]) if (rotation := _ROTATE.search(transform)) else 0
        font_size = float(element.get("font-size", "10").removesuffix("px"))
        yield Label(lines, x, y, math.radians(degrees), font_size)


def measure_overlap(labels: list[Label]) -> float:
    """The most pixels by which two adjacent labels overlap along their baseline."""
    overlap = 0.0
    for first, second in pairwise(sorted(labels, key=lambda label: (label.x, label.y))):
        dx, dy = second.x - first.x, second.y - first.y
        cos, sin = math.cos(first.radians), math.sin(first.radians)
        if abs(dy * cos - dx * sin) < 0.45 * (first.height + second.height):
            gap = abs(dx * cos + dy * sin) - (first.width + second.width) / 2
            overlap = max(overlap, -gap)
    return overlap


def _estimate_advance(character: str) -> float:
    """In ems, rounded up for a sans-serif font."""
    if unicodedata.east_asian_width(character) in ("W", "F") or character in "MWmw@%":
        return 1
    if character in " .,:;'-ijlt":
        return 0.35
    return 0.75 if character.isupper() else 0.58
