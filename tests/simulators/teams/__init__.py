from tests.simulators.teams.client import TeamsSimulator

__all__ = ["TeamsSimulator"]
