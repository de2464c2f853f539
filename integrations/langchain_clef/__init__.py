"""clef-judge for LangChain, LangGraph and LangSmith."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from clef_judge.adapters import require

require("langchain", "langchain_core")

if TYPE_CHECKING:
    from langchain_clef._decision_judge import DecisionModelJudge
    from langchain_clef._decision_model import ClefDecisionModel
    from langchain_clef._evaluator import ClefRunEvaluator
    from langchain_clef._middleware import ClefJudgeMiddleware
    from langchain_clef._runnable import ClefJudgeRunnable

__all__ = [
    "ClefDecisionModel",
    "ClefJudgeMiddleware",
    "ClefJudgeRunnable",
    "ClefRunEvaluator",
    "DecisionModelJudge",
]

# Imported on first use, so that a plain chain does not pay for loading LangGraph.
_MODULES = {
    "ClefDecisionModel": "_decision_model",
    "ClefJudgeMiddleware": "_middleware",
    "ClefJudgeRunnable": "_runnable",
    "ClefRunEvaluator": "_evaluator",
    "DecisionModelJudge": "_decision_judge",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
