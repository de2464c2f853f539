"""The embedded judge. Importing this package does not import torch; making a judge does."""

from clef_judge.local._judge import LocalJudge

__all__ = ["LocalJudge"]
