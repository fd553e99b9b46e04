"""Builds BigQuery and Looker URLs for a query. Google sends only their components."""

import json
from collections.abc import Sequence
from urllib.parse import quote, urlencode

from threadcite_adapters.agents.google import wire


def parse_web_url(text: str) -> str | None:
    return text if text.lower().startswith(("https://", "http://")) else None


def build_job_url(console_url: str, job: wire.Job) -> str | None:
    if not (job.project_id and job.job_id):
        return None
    reference = ":".join(filter(None, ("bq", job.location, job.job_id)))
    query = {"project": job.project_id, "j": reference, "page": "queryresults"}
    return f"{console_url}/bigquery?{urlencode(query, safe=':')}"


def build_explore_url(
    instance_url: str | None, query: wire.LookerQuery, explores: Sequence[wire.Explore]
) -> str | None:
    for explore in explores:
        if (explore.lookml_model, explore.explore) == (query.model, query.explore):
            instance_url = instance_url or parse_web_url(explore.looker_instance_uri)
    if not (instance_url and query.model and query.explore):
        return None
    parameters = [("fields", ",".join(query.fields))]
    parameters += [(f"f[{condition.field}]", condition.value) for condition in query.filters]
    if query.sorts:
        parameters.append(("sorts", ",".join(query.sorts)))
    if query.limit:
        parameters.append(("limit", query.limit))
    if query.client_id:
        parameters = [("qid", query.client_id)]
    elif query.dynamic_fields:
        return None  # Without its custom fields, the page would show different values.
    path = f"explore/{quote(query.model, safe='')}/{quote(query.explore, safe='')}"
    return f"{instance_url.rstrip('/')}/{path}?{urlencode(parameters, safe=',', quote_via=quote)}"


def describe_explore(query: wire.LookerQuery) -> str:
    """A Looker query as text, for users who cannot open Looker."""
    lines = {
        "Explore": f"{query.model} / {query.explore}",
        "Fields": ", ".join(query.fields),
        "Custom fields": ", ".join(
            json.dumps(field, default=str) for field in query.dynamic_fields
        ),
        "Filters": "; ".join(
            f"{condition.field}: {condition.value}" for condition in query.filters
        ),
        "Sorted by": ", ".join(query.sorts),
        "Limit": query.limit,
    }
    return "\n".join(f"{label}: {text}" for label, text in lines.items() if text)
