"""The System One protocol, and the judge that speaks it to Clef."""

from clef_judge.clef._client import ClefClient
from clef_judge.clef._judge import ClefJudge
from clef_judge.clef._questions import Choice, Noul, Score
from clef_judge.clef._reply import ChoiceAnswer, Decision, NoulAnswer, ScoreAnswer

__all__ = [
    "Choice",
    "ChoiceAnswer",
    "ClefClient",
    "ClefJudge",
    "Decision",
    "Noul",
    "NoulAnswer",
    "Score",
    "ScoreAnswer",
]
