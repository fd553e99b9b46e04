"""Converts a script to Google's system messages."""

import html
import uuid

TYPES = {"text": "STRING", "integer": "INTEGER", "decimal": "BIGNUMERIC", "float": "FLOAT"}
DATABASE_TYPES = {"text": "TEXT", "integer": "INT8", "decimal": "NUMERIC", "float": "FLOAT8"}
PAUSE = "pause"  # Where a script's hold, broken stream or failure takes effect.
MAX_RESULT_BYTES = 3_000_000
CLOSING_HEADING = "\n\n### "  # Google opens the text after its results with such a heading.


def build_text(kind, *parts):
    return {"text": {"parts": list(parts), **({"textType": kind} if kind else {})}}


def encode_cell(cell, kind):
    """Since 2026, INTEGER and FLOAT cells are protobuf numbers, which are 64-bit floats."""
    if cell is None or kind not in ("integer", "float"):
        return cell
    number = float(cell)
    return int(number) if number.is_integer() else number


def encode_rows(query):
    kinds = [kind for _, kind in query.columns]
    return [list(map(encode_cell, row, kinds, strict=True)) for row in query.rows]


def build_result(query, name="rows", has_numeric_cells=True):
    names = [column for column, _ in query.columns]
    fields = [{"name": n, "type": TYPES[kind], "mode": "NULLABLE"} for n, kind in query.columns]
    rows, size = [], 0
    for row in encode_rows(query) if has_numeric_cells else query.rows:
        size += sum(len(n) + len(str(cell or "")) + 6 for n, cell in zip(names, row, strict=True))
        if size > MAX_RESULT_BYTES:
            break  # The response does not indicate truncation.
        rows.append(dict(reversed(list(zip(names, row, strict=True)))))  # Keys carry no order.
    data = {"data": rows} if rows else {}
    return {"data": {"result": {**data, "name": name, "schema": {"fields": fields}}}}


def build_job(job_id=None):
    job_id = job_id or f"job_{uuid.uuid4().hex}"
    return {"data": {"bigQueryJob": {"projectId": "acme", "jobId": job_id, "location": "EU"}}}


def build_vega_spec(query):
    (label, _), (measure, kind) = query.columns[0], query.columns[-1]
    number = str if kind == "text" else float
    values = [{label: row[0], measure: row[-1] and number(row[-1])} for row in query.rows[:500]]
    encoding = {
        "x": {"field": label, "type": "nominal", "sort": {}},
        "y": {"field": measure, "type": "quantitative", "sort": {}},
    }
    mark = {"type": "bar", "tooltip": True}
    return {"mark": mark, "encoding": encoding, "title": query.title, "data": {"values": values}}


def escape_strings(value):
    """Since August 2026, the strings of a `vegaConfig` are HTML-escaped twice."""
    if isinstance(value, dict):
        return {key: escape_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(escape_strings, value))
    if isinstance(value, str):
        return html.escape(html.escape(value).replace("&#x27;", "&#39;"))
    return value


def build_chart(spec, result_name):
    return [
        {"chart": {"query": {"instructions": "Bars", "dataResultName": result_name}}},
        {"chart": {"result": {"vegaConfig": spec, "image": {}}}},
    ]


def build_query_thoughts(query):
    returned = f"Query returned {len(query.rows)} rows in 0.92s."
    return [
        build_text("THOUGHT", "Running a query", query.sql),
        build_text("THOUGHT", "Query execution completed", returned),
    ]


def build_turn(script, is_answer_first, undisplayed_sql=()):
    """Since 2026: thoughts, text, the displayed results, more text. Before, one text came last."""
    data_messages = []
    displayed = [query for query in script.queries if query.sql not in undisplayed_sql]
    for number, query in enumerate(displayed, 1):
        name, job = f"result_{number}", build_job()
        request = {"data": {"query": {"question": query.title, "name": name}}}
        statement = {"data": {"generatedSql": query.sql}}
        data_messages += [request, statement, *([PAUSE] if number == 1 else []), job]
        data_messages.append(build_result(query, name, has_numeric_cells=is_answer_first))
        if number == 1:
            repetition = [request, statement, job]  # The same job, and no second result.
    if script.chart and displayed:
        spec = build_vega_spec(displayed[0])
        data_messages += repetition if is_answer_first else []
        data_messages += build_chart(escape_strings(spec) if is_answer_first else spec, "result_1")
    if is_answer_first:
        opening = [build_text("THOUGHT", "Analyzing context", "Retrieved context for 1 table.")]
        opening += [thought for query in script.queries for thought in build_query_thoughts(query)]
        before, heading, after = script.text.partition(CLOSING_HEADING)
        body = [build_text("FINAL_RESPONSE", before)] if before else []
        body += data_messages + (
            [build_text("FINAL_RESPONSE", heading.lstrip() + after)] if heading else []
        )
    else:
        opening = [{"schema": {"query": {"question": "Which tables?"}}}, {"schema": {"result": {}}}]
        body = data_messages + ([build_text(None, script.text)] if script.text else [])
    closing = [build_text("FOLLOWUP_QUESTIONS", *script.suggestions)] if script.suggestions else []
    return opening + ([] if displayed else [PAUSE]) + body + closing


def build_query_reply(script, options):
    """Each option is off unless asked for. A failed query is part of a normal reply."""
    if not script.queries:
        is_requested = options.get("generateDisambiguationQuestion")
        return {"disambiguationQuestion": [script.text]} if is_requested else {}
    query = script.queries[0]
    reply = {"generatedQuery": query.sql}
    if options.get("generateExplanation"):
        reply["intentExplanation"] = query.title
    if script.failure:
        failed = {"queryResult": {"queryExecutionError": script.failure}}
        return reply | (failed if options.get("generateQueryResult") else {})
    if options.get("generateNaturalLanguageAnswer"):
        reply["naturalLanguageAnswer"] = script.text
    if options.get("generateQueryResult"):
        rows = [[{"value": cell} if cell else {} for cell in row] for row in query.rows[:1000]]
        table = {
            "columns": [{"name": n, "type": DATABASE_TYPES[kind]} for n, kind in query.columns],
            "rows": [{"values": row} for row in rows],
            "totalRowCount": str(len(query.rows)),
            "partialResult": len(query.rows) > 1000,
        }
        reply["queryResult"] = {name: value for name, value in table.items() if value}
    return reply
