"""Stand-ins for Clef, so that an application can test every outcome offline."""

from clef_judge.testing._fake import FakeJudge
from clef_judge.testing._faults import Fault
from clef_judge.testing._server import SystemOneServer

__all__ = ["FakeJudge", "Fault", "SystemOneServer"]
