from tests.simulators.google.simulator import GoogleSimulator

__all__ = ["GoogleSimulator"]
