"""A Databricks workspace with one Genie agent."""

from tests.simulators.genie.turns import GenieScript
from tests.simulators.genie.workspace import AGENT_ID, GenieSimulator

__all__ = ["AGENT_ID", "GenieScript", "GenieSimulator"]
