"""How a run reports its stages to operators' tracers."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from clef_judge._errors import ClefError
from clef_judge._record import RunRecord

logger = logging.getLogger("clef_judge")


@dataclass(slots=True)
class Stage:
    """One of `freeze`, `draft`, `structure`, `judge`, `repair` and `release`. It may hold rejected text."""

    name: str
    inputs: dict[str, Any]
    outputs: dict[str, Any] = field(default_factory=dict)
    """Complete when the stage ends. Values are strings, a `Pack`, a `Verdict`, `Check`s or an `Outcome`."""
    error: str | None = None


class Tracer(Protocol):
    """Hears one run. What a tracer raises is logged and never changes an outcome."""

    def stage(self, stage: Stage) -> AbstractContextManager[object]:
        """A context that stays open for the stage. It is left without an exception; see `stage.error`."""

    def finish(self, record: RunRecord) -> None:
        """Called once, when the outcome is final."""


@contextmanager
def harmless(what: str) -> Iterator[None]:
    """Log a failure of the user's hook `what`, by type alone since its message may quote a draft."""
    try:
        yield
    except Exception as error:
        logger.warning("%s raised %s, which was ignored.", what, type(error).__name__)


class StageScope:
    """Times a stage and keeps each tracer's context open around it."""

    __slots__ = ("_open", "_stage", "_started", "_timings", "_tracers")

    def __init__(self, stage: Stage, tracers: Sequence[Tracer], timings: dict[str, float]) -> None:
        self._stage, self._tracers, self._timings = stage, tracers, timings
        self._open: list[AbstractContextManager[object]] = []

    def __enter__(self) -> dict[str, Any]:
        self._started = time.perf_counter()
        for tracer in self._tracers:
            with harmless("A tracer"):
                context = tracer.stage(self._stage)
                context.__enter__()
                self._open.append(context)
        return self._stage.outputs

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        stage = self._stage
        if error is not None:
            stage.error = str(error) if isinstance(error, ClefError) else type(error).__name__
        for context in reversed(self._open):
            with harmless("A tracer"):
                context.__exit__(None, None, None)
        self._timings[stage.name] = self._timings.get(stage.name, 0.0) + time.perf_counter() - self._started
