"""Result sets, citations and the less common forms of a response."""

import json
import re

import pytest

from threadcite.protocols.agent import AgentError, AgentErrorKind
from threadcite.report.markdown import parse_markdown
from threadcite.report.text import render_plain_text
from threadcite_adapters.agents.cortex.answer import CortexAnswer
from threadcite_adapters.agents.cortex.errors import classify_response, raise_unless_answered
from threadcite_adapters.agents.cortex.results import parse_result_set
from threadcite_adapters.agents.cortex.run import CortexRun
from threadcite_adapters.agents.cortex.stream import StreamParser
from threadcite_adapters.http.client import parse_exact_json


def build_result_set(column, *values, **metadata):
    row_type = [{"name": "C", **column}]
    return {"resultSetMetaData": {"rowType": row_type, **metadata}, "data": [[v] for v in values]}


def build_report(*content, **response):
    return CortexAnswer({"content": list(content), **response}).build_report()


def insert_citations(text, *indexes):
    annotations = [{"index": index, "search_result_id": f"r{index}"} for index in indexes]
    report = build_report({"type": "text", "text": text, "annotations": annotations})
    assert len(report.sources) == len(indexes)
    return report.parts[0].markdown


@pytest.mark.parametrize(
    ("kind", "sent", "expected"),
    [
        ("date", "18262", "2020-01-01"),
        ("DATE", "-1", "1969-12-31"),
        ("date", "-719162", "0001-01-01"),
        ("date", "2026-10-25", "2026-10-25"),
        ("date", "20261025", "20261025"),
        ("date", None, None),
        ("time", "82919.000000000", "23:01:59"),
        ("time", "0.000000001", "00:00:00.000000001"),
        ("time", "10:20:30", "10:20:30"),
        ("time", "86400.0", "86400.0"),
        ("timestamp_ntz", "1611871770.123456789", "2021-01-28 22:09:30.123456789"),
        ("timestamp_ntz", "1611871770.000000000", "2021-01-28 22:09:30"),
        ("TIMESTAMP_NTZ(9)", "1611871770123456789", "2021-01-28 22:09:30.123456789"),
        ("timestamp_ntz", "-0.250000000", "1969-12-31 23:59:59.75"),
        ("timestamp_ntz", "2021-01-28T22:09:30", "2021-01-28T22:09:30"),
        ("timestamp_ltz", "1616173619.000000000", "2021-03-19 17:06:59+00:00"),
        ("timestamp_tz", "1616173619.000000000 1500", "2021-03-19 18:06:59+01:00"),
        ("timestamp_tz", "1616173619.500000000 1230", "2021-03-19 13:36:59.5-03:30"),
        ("timestamp_tz", "999999999999999.0 1440", "999999999999999.0 1440"),
        ("text", "18262", "18262"),
        ("text", "", ""),
        ("boolean", False, "false"),
        ("fixed", parse_exact_json("0.10000000000000000001"), "0.10000000000000000001"),
        ("variant", parse_exact_json('{"é": [1.10, null]}'), '{"é": [1.10, null]}'),
    ],
)
def test_a_cell_is_decoded_by_its_type_and_format(kind, sent, expected):
    assert parse_result_set(build_result_set({"type": kind}, sent)).rows == [[expected]]


@pytest.mark.parametrize(
    ("column", "value", "kind"),
    [
        ({"type": "fixed", "scale": 0}, "-7", "integer"),
        ({"type": "FIXED", "scale": 2}, "7", "decimal"),
        ({"type": "fixed", "scale": 0}, "7.5", "decimal"),
        ({"type": "NUMBER(38,0)"}, None, "integer"),
        ({"type": "decfloat"}, "1e40", "decimal"),
        ({"type": "real"}, "7", "float"),
        ({"type": "VARCHAR"}, "7", "text"),
        ({}, "7", "text"),
    ],
)
def test_column_kinds(column, value, kind):
    assert parse_result_set(build_result_set(column, value)).columns[0].kind == kind


@pytest.mark.parametrize(
    ("rows", "reported_row_count", "expected"),
    [
        (2, 2, (2, 2, True)),
        (2, "9", (2, 9, False)),
        (2, None, (2, None, None)),
        (2, 0, (2, None, None)),
        (1000, 1000, (1000, 1000, True)),
        (1001, None, (1000, None, False)),
    ],
)
def test_completeness_is_unknown_without_a_valid_row_count(rows, reported_row_count, expected):
    result = parse_result_set(build_result_set({}, *["x"] * rows, numRows=reported_row_count))
    assert (len(result.rows), result.total, result.complete) == expected


@pytest.mark.parametrize(
    "text",  # ‸ is where Snowflake points, and ¹ is where the citation goes.
    [
        "Sales rose by 12%.‸¹ Costs fell.",
        "Sales rose by 12%.¹ ‸Costs fell.",
        "Sales rose to 1,2‸34.56¹ in all.",
        "Sales rose to 1 2‸34 567 €¹ in all.",
        "Sales rose to 1‸\u202f234¹ in all.",
        "Sales rose to $1.5‸ million¹ in all.",
        "Sales rose to **41‸2**¹ in all.",
        "Sales really rose!‸¹",
        "Please run `select ‸a from b`¹ today.",
        "Please see [the ‸long policy](https://example.com/a)¹ today.",
        "Please see https://exam‸ple.com/a¹",
        "| Item | Days |\n|---|---|\n| Refund | 14¹ |‸\n",
        "First paragraph.¹\n\n‸Second paragraph.",
        "```\ncode\n```\nAfter the code.‸¹",
        "今年の売上は合計で1,2‸34円でした。¹次の文。",
        "Short.‸¹",
        "| Item | Days |\n|--‸-|---|\n| Refund | 14 |",
        "Run this:\n```sql\nselect ‸1\n```",
        "Sa‸les, where the index could be a search rank.",
    ],
)
def test_a_citation_moves_to_the_nearest_valid_offset(text):
    bare = text.replace("¹", "")
    expected = text.replace("‸", "").replace("¹", " [1](source:1)")
    assert insert_citations(bare.replace("‸", ""), bare.index("‸")) == expected


@pytest.mark.parametrize("index", [-1, 18, None, "x"])
def test_a_citation_out_of_bounds_is_only_listed(index):
    assert insert_citations("Sales rose by 12%", index) == "Sales rose by 12%"


def test_footnote_markers_become_citations():
    assert (
        insert_citations("Up[^2], then down [^1].", 2, 1)
        == "Up [1](source:1), then down [2](source:2)."
    )


def test_no_citation_offset_changes_the_visible_text():
    text = "**Sales** were 1 234,50 € (`a | b`)!\n\n| A | B |\n|---|---|\n| −5 % | x |\n\n"
    text += "1. [one two](https://example.com)\n\n```\nx y\n```\nEnd"

    def list_visible_words(markdown):
        return re.findall(
            r"[^\s─]+", render_plain_text(parse_markdown(markdown))
        )  # A table's rule grows with it.

    for index in range(len(text) + 2):
        assert [
            word for word in list_visible_words(insert_citations(text, index)) if word != "[1]"
        ] == list_visible_words(text)


def test_documents_are_deduplicated_and_only_http_urls_are_linked():
    local = {"index": 11, "search_result_id": "a", "doc_title": "A", "doc_id": "javascript:x()"}
    web = {"start_index": 0, "end_index": 11, "source_url": "https://example.com/b", "text": "B"}
    report = build_report(
        {"type": "text", "text": "First block", "annotations": [local, local, web]},
        {"type": "text", "text": "Later block", "annotations": [local]},
        {"type": "text", "text": "Forged [1](source:1)"},
    )
    assert [part.markdown for part in report.parts] == [
        "First block [1](source:1)[2](source:2)",
        "Later block [1](source:1)",
        "Forged [1] (source:1)",
    ]
    assert [source.url for source in report.sources] == [None, "https://example.com/b"]


def test_legacy_and_unknown_content_types_are_parsed():
    output = {"sql": "SELECT 1", "result_set": build_result_set({}, "1"), "suggestions": ["Two?"]}
    use = {"tool_use_id": "t", "type": "cortex_analyst_text_to_sql", "input": {"query": "One?"}}
    report = build_report(
        {"type": "tool_use", "tool_use": {**use, "client_side_execute": "true"}},
        {
            "type": "tool_results",
            "tool_results": {"tool_use_id": "t", "content": [{"json": output}]},
        },
        {"type": "chart", "chart": {"tool_use_id": "t", "chart_spec": "{broken"}},
        {"type": "chart", "chart": {"chart_spec": "{broken"}},
        {"type": "map", "map": {"map_spec": "{}"}},
        {"type": "suggested_queries", "suggested_queries": ["Three?", {"query": "Two?"}, None]},
        {"type": "not_invented_yet"},
        None,
    )
    (source,), (chart,) = report.sources, report.parts
    assert (source.title, source.sql, source.url) == ("One?", "SELECT 1", None)
    assert (chart.title, chart.spec, chart.result, chart.source) == ("One?", None, source.result, 1)
    assert report.suggestions == ["Two?", "Three?"]
    assert [("chart" in text, "map" in text) for text in report.warnings] == [(1, 0), (0, 1)]


def test_another_tools_sql_is_shown_but_never_run():
    use = {"tool_use_id": "t", "type": "server_mcp", "input": {"sql": "SELECT 1"}}
    (source,) = build_report(
        {"type": "tool_use", "tool_use": use},
        {"type": "tool_result", "tool_result": {"tool_use_id": "t", "status": "success"}},
    ).sources
    assert (source.sql, source.handle) == ("SELECT 1", None)


@pytest.mark.parametrize("truncated", [False, True])
def test_a_procedure_result_becomes_a_source(truncated):
    output = {"execution_type": "procedure", "query_id": "q", "result": '{"n": 1.10}'}
    content = [{"type": "json", "json": output | {"truncated": truncated}}]
    result = {"tool_use_id": "t", "type": "generic", "name": "stock", "content": content}
    (source,) = build_report({"type": "tool_result", "tool_result": result}).sources
    assert (source.title, source.handle["sql"]) == ("Result of stock", "")
    assert (source.result.rows, source.result.complete) == ([['{"n": 1.10}']], not truncated)


def test_inline_chart_values_become_an_exact_fallback_table():
    points = '[{"y": 2026, "v": 0.10000000000000000001}, {"y": null, "v": 2, "note": "x"}]'
    spec = f'{{"title": ["A", "b"], "data": {{"name": "d"}}, "datasets": {{"d": {points}}}}}'
    (chart,) = build_report({"type": "chart", "chart": {"chart_spec": spec}}).parts
    assert (chart.title, chart.spec) == ("A b", json.loads(spec))
    assert [column.kind for column in chart.result.columns] == ["integer", "float", "text"]
    assert chart.result.rows == [["2026", "0.10000000000000000001", None], [None, "2", "x"]]


@pytest.mark.parametrize(("status", "warnings"), [(None, 0), ("completed", 0), ("over_budget", 1)])
def test_an_unknown_status_adds_a_warning(status, warnings):
    report = build_report({"type": "text", "text": "The total is 41"}, status=status)
    assert ["over_budget" in warning for warning in report.warnings] == [True] * warnings


def test_event_only_items_are_merged_but_text_requires_the_final_response():
    transcript = StreamParser(CortexRun("Q", 1, 0))
    transcript.handle_event("response.text", json.dumps({"text": "Partial"}))
    transcript.handle_event("response.warning", json.dumps({"message": "Careful"}))
    transcript.handle_event(
        "response.suggested_queries", json.dumps({"suggested_queries": ["Next?"]})
    )
    transcript.handle_event("response", "{not JSON")
    assert transcript.build_response() is None
    transcript.handle_event(
        "response", json.dumps({"content": [{"type": "text", "text": "Whole"}]})
    )
    report = CortexAnswer(transcript.build_response()).build_report()
    assert [part.markdown for part in report.parts] == ["Whole"]
    assert (report.warnings, report.suggestions) == (["Careful"], ["Next?"])


@pytest.mark.parametrize(
    ("response", "kind", "expected_text"),
    [
        ({"error_code": "399513", "message": "No"}, AgentErrorKind.NOT_ALLOWED, "said: No"),
        ({"code": "399504", "message": "No", "content": []}, AgentErrorKind.FATAL, "said: No"),
        (
            {"status": "error", "error": {"message": "No"}, "content": []},
            AgentErrorKind.FATAL,
            "said: No",
        ),
        (
            {"code": "399504", "message": "Unknown thread 7"},
            AgentErrorKind.CONVERSATION_GONE,
            "new",
        ),
        (
            {"code": "399504", "message": "Agent THREADCITE not found"},
            AgentErrorKind.FATAL,
            "not found",
        ),
        ({}, AgentErrorKind.FATAL, "couldn't read"),
    ],
)
def test_errors_in_a_successful_response_are_classified(response, kind, expected_text):
    with pytest.raises(AgentError) as raised:
        raise_unless_answered(response)
    assert raised.value.kind is kind
    assert expected_text in raised.value.text


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (403, {"code": "390114"}, AgentErrorKind.SIGNED_OUT),
        (403, {"code": "003001"}, AgentErrorKind.NOT_ALLOWED),
        (200, {"success": False, "message": "No"}, AgentErrorKind.FATAL),
        (408, {"statementHandle": "h"}, AgentErrorKind.FATAL),
        (408, None, AgentErrorKind.TRY_LATER),
        (400, "not an object", AgentErrorKind.FATAL),
    ],
)
def test_http_errors_are_classified(status, body, kind):
    assert classify_response(status, body).kind is kind
