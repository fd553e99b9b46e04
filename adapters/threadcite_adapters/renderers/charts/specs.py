"""Traversal of Vega and Vega-Lite specs."""

from collections.abc import Iterator
from typing import Any

type Spec = dict[str, Any]


def walk_objects(node: Any, key: str = "") -> Iterator[tuple[str, Spec]]:
    """Each object outside the data rows, with the key that holds it or its array."""
    if isinstance(node, list):
        for item in node:
            yield from walk_objects(item, key)
    elif isinstance(node, dict):
        yield key, node
        for name, child in list(node.items()):
            if name != "datasets" and (key, name) != ("data", "values"):
                yield from walk_objects(child, name)
