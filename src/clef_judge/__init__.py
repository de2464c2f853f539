"""A gate for RAG answers: the LLM writes, a decision model judges, plain code decides."""

from typing import TYPE_CHECKING, Any

from clef_judge._budget import Budget
from clef_judge._draft import CitedAnswer, CitedBlock
from clef_judge._errors import ClefError, ConfigError, InputError, JudgeError, Reason, StoreError
from clef_judge._evidence import Passage
from clef_judge._gate import Gate
from clef_judge._judge import Judge
from clef_judge._meter import Usage
from clef_judge._outcome import Citation, Outcome, Status
from clef_judge._policy import Policy
from clef_judge._verdict import Check, Verdict
from clef_judge.clef import (
    Choice,
    ChoiceAnswer,
    ClefClient,
    ClefJudge,
    Decision,
    Noul,
    NoulAnswer,
    Score,
    ScoreAnswer,
)

if TYPE_CHECKING:
    from clef_judge.local import LocalJudge

__all__ = [
    "Budget",
    "Check",
    "Choice",
    "ChoiceAnswer",
    "Citation",
    "CitedAnswer",
    "CitedBlock",
    "ClefClient",
    "ClefError",
    "ClefJudge",
    "ConfigError",
    "Decision",
    "Gate",
    "InputError",
    "Judge",
    "JudgeError",
    "LocalJudge",
    "Noul",
    "NoulAnswer",
    "Outcome",
    "Passage",
    "Policy",
    "Reason",
    "Score",
    "ScoreAnswer",
    "Status",
    "StoreError",
    "Usage",
    "Verdict",
]


def __getattr__(name: str) -> Any:
    if name == "LocalJudge":
        from clef_judge.local import LocalJudge

        return LocalJudge
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
