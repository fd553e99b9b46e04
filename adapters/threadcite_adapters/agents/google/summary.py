"""Converts a DataAgent resource to an `AgentSummary`."""

from threadcite_adapters.agents.google.service import Json
from threadcite_adapters.sdk.plugin import AgentSummary


def summarize_agent(agent: Json) -> AgentSummary:
    title = agent.get("displayName") or agent["name"].rpartition("/")[2]
    title += " (deleted)" if "deleteTime" in agent else ""
    return AgentSummary(agent["name"], title, agent.get("description", ""))
