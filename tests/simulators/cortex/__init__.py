from tests.simulators.cortex.content import CitedDocument, CortexScript
from tests.simulators.cortex.simulator import CortexSimulator

__all__ = ["CitedDocument", "CortexScript", "CortexSimulator"]
