"""A chart is rendered only if its labels match its data."""

import io
import json
from datetime import date, timedelta
from decimal import Decimal
from xml.etree import ElementTree

import pytest
from PIL import Image

from threadcite_adapters.agents.common.values import build_chart
from threadcite_adapters.renderers.charts import ChartRenderer
from threadcite_adapters.renderers.charts.image import render_checked_svg
from threadcite_adapters.renderers.charts.limits import ChartRefusedError
from threadcite_adapters.renderers.charts.request import encode_request
from threadcite_adapters.renderers.charts.svg import find_marks, measure_overlap, read_labels

TOTAL = {"field": "total", "type": "quantitative"}
LABEL = {"field": "label", "type": "nominal"}
MONTH = {"field": "label", "type": "ordinal", "timeUnit": "yearmonth"}
IDS = [9007199254740993123, 9007199254740993124]
LONG_LABELS = [
    f"Wholesale orders shipped from the central warehouse by {by}" for by in ("air", "sea")
]
CHANNELS = ["x", "color", "column", "row", "facet"]


def build_spec(labels, definition=LABEL, channel="x", **properties):
    rows = [{"label": label, "total": index + 1} for index, label in enumerate(labels)]
    encoding = {channel: definition, "x" if channel == "y" else "y": TOTAL}
    return {"mark": "bar", "data": {"values": rows}, "encoding": encoding, **properties}


def render_svg_root(spec):
    return ElementTree.fromstring(render_checked_svg(json.loads(encode_request(spec))))


def get_texts(spec):
    return [label.text for label in read_labels(render_svg_root(spec))]


def select_texts(spec, expected):
    return [text for text in get_texts(spec) if text in expected]


def build_temporal_specs(labels):
    plain = build_spec(labels, MONTH)
    rows = plain["data"]["values"]
    csv = "label,total\n" + "".join(f"{row['label']},{row['total']}\n" for row in rows)
    since_first = {"filter": f"toDate(datum.label) >= toDate('{labels[0]}')"}
    return [
        *(build_spec(labels, MONTH, channel) for channel in CHANNELS),
        build_spec(labels, {"field": "label", "type": "temporal"}, mark="line"),
        build_spec(labels, {**MONTH, "timeUnit": "utcyearmonth"}),
        {"layer": [plain]},
        {**plain, "data": {"name": "sales"}, "datasets": {"sales": rows}},
        {**plain, "data": {"values": csv, "format": {"type": "csv"}}},
        {**plain, "transform": [since_first]},
    ]


async def test_timestamps_keep_their_local_time_in_every_part_of_a_spec(monkeypatch):
    monkeypatch.setenv("TZ", "America/Los_Angeles")
    naive = ["2026-01-01T00:00:00", "2026-02-01T00:00:00"]
    zoned = [f"{timestamp}+01:00" for timestamp in naive]
    async with ChartRenderer() as renderer:
        for spec, expected in zip(*map(build_temporal_specs, (zoned, naive)), strict=True):
            png = await renderer.render_png(spec)
            assert png and png == await renderer.render_png(expected), spec


async def test_every_notation_of_a_zone_keeps_the_date():
    day = {**MONTH, "timeUnit": "yearmonthdate"}
    async with ChartRenderer() as renderer:
        expected = await renderer.render_png(build_spec(["2026-01-01"], day))
        assert expected not in (None, await renderer.render_png(build_spec(["2025-12-31"], day)))
        for timestamp in [
            "2026-01-01 00:00:00+01",
            "2026-01-01T00:00+05:45",
            "2026-01-01T23:30-08:00",
            "2026-01-01T23:59:59.999999-08:00",
            "2026-01-01 00:00:00.000 +1400",
            "2026-01-01T00:00:00+01:00[Europe/Berlin]",
            "2026-01-01 00:00:00 Asia/Tokyo",
            "2026-01-01 23:00:00 PST",
            "2026-01-01T00:00:00Z",
            "Thu, 01 Jan 2026 00:00:00 +0100",
            "Thu Jan 01 2026 00:00:00 GMT+0100 (Central European Standard Time)",
            "1/1/2026 11:00:00 PM -05:00",
        ]:
            assert await renderer.render_png(build_spec([timestamp], day)) == expected, timestamp


def test_nominal_timestamps_keep_their_zone_and_a_time_range_is_unchanged():
    labels = ["2026-10-25T02:00:00+01:00", "2026-10-25T02:00:00+02:00", "2026-10-25 09:00-10:00"]
    expected = ["2026-10-25 02:00:00 (+01:00)", "2026-10-25 02:00:00 (+02:00)", labels[2]]
    assert select_texts(build_spec(labels), expected) == expected


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize(
    "labels",
    [
        IDS,
        [77, 99007199254740993, 2**60, 10**40 + 1],
        [Decimal("12345678901234567.88"), Decimal("12345678901234567.89")],
    ],
)
def test_numeric_labels_keep_their_digits_and_order(labels, channel):
    expected = list(map(str, labels))
    assert select_texts(build_spec(labels[::-1], channel=channel), expected) == expected


def test_exact_labels_survive_parsing_named_datasets_and_filters():
    expected = list(map(str, IDS))
    spec = build_spec(expected)
    spec["datasets"] = {"accounts": spec["data"]["values"]}
    spec["data"] = {"name": "accounts", "format": {"parse": {"label": "number"}}}
    assert select_texts(spec, expected) == expected
    filtered = build_spec(IDS, transform=[{"filter": {"field": "label", "equal": IDS[1]}}])
    assert select_texts(filtered, expected) == expected[1:]


def test_measures_stay_numbers():
    spec = build_spec(["a"], transform=[{"calculate": "datum.total + datum.total", "as": "total"}])
    spec["data"]["values"][0]["total"] = Decimal("49.99999999999999999999")
    assert "100" in get_texts(spec)


@pytest.mark.parametrize(
    "spec",
    [
        build_spec(IDS[:1], {**LABEL, "axis": {"format": ",d"}}),
        build_spec(
            IDS, {"field": "name"}, transform=[{"calculate": "'#' + datum.label", "as": "name"}]
        ),
    ],
)
def test_a_label_that_a_format_or_transform_rounds_is_refused(spec):
    with pytest.raises(ChartRefusedError, match="rounded number"):
        render_svg_root(spec)


def test_a_filter_on_an_inexact_constant_is_refused():
    with pytest.raises(ChartRefusedError, match="expression"):
        render_svg_root(build_spec(IDS, transform=[{"filter": f"datum.label == {IDS[0]}"}]))


async def test_text_without_glyphs_is_not_drawn():
    unassigned = "Zone \u0378\u0379"  # Unassigned code points, which fonts do not cover.
    async with ChartRenderer() as renderer:
        assert await renderer.render_png(
            build_spec(["Zürich", "Αθήνα", "Київ"])
        )  # The bundled font.
        for channel in CHANNELS:
            assert await renderer.render_png(build_spec([unassigned], channel=channel)) is None
        assert await renderer.render_png(build_spec(["a"], title=["Sales", unassigned])) is None


@pytest.mark.parametrize("label", ["दिल्ली", "ঢাকা", "சென்னை", "ลำปาง"])
def test_text_that_would_be_overprinted_is_refused(label):
    with pytest.raises(ChartRefusedError, match="spacing glyphs"):
        render_svg_root(build_spec([label]))


def test_an_axis_title_is_below_long_labels():
    positions = {
        label.text: label.y for label in read_labels(render_svg_root(build_spec(LONG_LABELS)))
    }
    assert positions["label"] - positions[LONG_LABELS[0]] > 270


async def test_different_thai_labels_never_give_the_same_image():
    async with ChartRenderer() as renderer:
        first, second = [await renderer.render_png(build_spec([city])) for city in ("ยะลา", "ตราด")]
    assert first is second is None or first != second


@pytest.mark.parametrize("channel", [*CHANNELS, "y"])
@pytest.mark.parametrize("limits", [{}, {"labelLimit": 40}])
def test_long_labels_are_not_truncated(channel, limits):
    guide = {"x": "axis", "y": "axis", "color": "legend"}.get(channel, "header")
    spec = build_spec(LONG_LABELS, {**LABEL, guide: limits}, channel)
    assert select_texts(spec, LONG_LABELS) == LONG_LABELS


@pytest.mark.parametrize("channel", ["x", "y"])
@pytest.mark.parametrize("size", [{}, {"width": {"step": 3}, "height": {"step": 3}}])
def test_dense_axis_shows_every_category(channel, size):
    expected = [f"Store {index:02}" for index in range(70)]
    definition = {**LABEL, "axis": {"labelOverlap": True, "labelAngle": 0}}
    root = render_svg_root(build_spec(expected, definition, channel, **size))
    labels = [label for label in read_labels(root) if label.text in expected]
    assert [label.text for label in labels] == expected
    positions = [getattr(label, channel) for label in labels]
    assert (max(positions) - min(positions)) / 69 >= 10


def test_column_headers_do_not_overlap():
    root = render_svg_root(build_spec(LONG_LABELS, channel="column"))
    first, second = (label for label in read_labels(root) if label.text in LONG_LABELS)
    assert second.x - first.x > 270
    assert not measure_overlap([first, second])


def test_a_year_of_days_is_drawn_with_some_dates():
    days = [str(date(2026, 1, 1) + timedelta(index)) for index in range(365)]
    assert 10 < len(select_texts(build_spec(days), days)) < 60


def test_each_legend_entry_has_its_own_colour():
    root = render_svg_root(build_spec(list("abcdefghijklmno"), channel="color"))
    assert len({mark[0].get("fill") for mark in find_marks(root, "role-legend-symbol")}) == 15


async def test_categories_that_cannot_be_distinguished_are_not_drawn():
    names = [f"Store {index}" for index in range(300)]
    abbreviated = {**LABEL, "axis": {"labelExpr": "slice(datum.label, 0, 9)"}}
    async with ChartRenderer() as renderer:
        assert await renderer.render_png(build_spec(names)) is None
        assert await renderer.render_png(build_spec(names[:40], channel="color")) is None
        assert await renderer.render_png(build_spec(LONG_LABELS, abbreviated)) is None
        assert await renderer.render_png(build_spec(["a" * 900, "b"])) is None


async def test_an_ordinary_chart_is_a_small_png():
    async with ChartRenderer() as renderer:
        png = await renderer.render_png(build_spec(["North", "South", "East", "West"]))
    assert len(png) < 25_000
    assert Image.open(io.BytesIO(png), formats=["PNG"]).width > 1000


def test_a_vendors_decimal_labels_are_not_rounded_before_drawing():
    labels = [Decimal("12345678901234567.81"), Decimal("12345678901234567.82")]
    assert set(map(str, labels)) <= set(get_texts(build_chart(build_spec(labels)).spec))
