"""clef-judge for LangChain, LangGraph and LangSmith."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from clef_judge.adapters import require

require("langchain", "langchain_core")

if TYPE_CHECKING:
    from langchain_clef._middleware import ClefJudgeMiddleware
    from langchain_clef._runnable import ClefJudgeRunnable

# Imported on first use, since agents and evaluation each take about a second to load.
_MODULES = {
    "ClefJudgeMiddleware": "_middleware",
    "ClefJudgeRunnable": "_runnable",
}

__all__ = ["ClefJudgeMiddleware", "ClefJudgeRunnable"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
