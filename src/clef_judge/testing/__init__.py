"""Stand-ins for Clef, so that an application can test every outcome offline."""

from clef_judge.testing._fake import FakeJudge

__all__ = ["FakeJudge"]
