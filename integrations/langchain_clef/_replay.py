"""Run a chain a second time with one step changed.

Each step of a copy of the chain records its input and output. In the second run a step that is given the
same input returns the same output, so nothing retrieves twice; the writer's step gives a new reply; and the
steps after it, whose inputs now differ, really run.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from langchain_core.runnables import (
    RouterRunnable,
    Runnable,
    RunnableAssign,
    RunnableBinding,
    RunnableBranch,
    RunnableConfig,
    RunnableParallel,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import RunnableConfigurableAlternatives

from clef_judge.adapters import Flow, Step, adrive, drive
from langchain_clef._anatomy import has_model, is_a, is_model
from langchain_clef._capture import current_step
from langchain_clef._values import equal

_LCEL_PARTS: dict[type, tuple[str, ...]] = {
    RunnableSequence: ("first", "middle", "last"),
    RunnableParallel: ("steps__",),
    RunnableAssign: ("mapper",),
    RunnableBranch: ("branches", "default"),
    RouterRunnable: ("runnables",),
    RunnableWithFallbacks: ("runnable", "fallbacks"),
    RunnableConfigurableAlternatives: ("default", "alternatives"),
    RunnableBindingBase: ("bound",),
}
# Classic chains whose only I/O is through their retriever and their LLMChains.
_CLASSIC = (
    "LLMChain",
    "RetrievalQA",
    "RetrievalQAWithSourcesChain",
    "ConversationalRetrievalChain",
    "BaseCombineDocumentsChain",
)


@dataclass(eq=False, repr=False)
class Take:
    """One call of one step."""

    step: Runnable[Any, Any]
    input: Any
    before: Any
    """A shallow copy of the input, which the step may edit in place."""
    output: Any = None


Retake: TypeAlias = Callable[[RunnableConfig | None, dict[str, Any]], Flow[Any]]


@dataclass(repr=False)
class Tape:
    """The takes of one run of a replayable chain."""

    takes: list[Take] = field(default_factory=list)
    retake: tuple[Take, Retake] | None = None
    """Once set, the chain replays, and this function stands in for that take."""

    @contextmanager
    def loaded(self) -> Iterator[None]:
        token = _tape.set(self)
        try:
            yield
        finally:
            _tape.reset(token)

    def find(self, step: Runnable[Any, Any], value: Any) -> Take | None:
        for take in reversed(self.takes):
            if take.step is step and (take.input is value or equal(take.before, value)):
                return take
        return None


_tape: ContextVar[Tape] = ContextVar("clef_tape")


class _Recorded(RunnableBinding[Any, Any]):
    """Opens no run of its own, so traces look as they did. Classic chains can see through a binding."""

    batch = Runnable.batch
    abatch = Runnable.abatch

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return drive(self._play(input, config, kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await adrive(self._play(input, config, kwargs))

    def bind(self, **kwargs: Any) -> Runnable[Any, Any]:
        return RunnableBinding(bound=self, kwargs=kwargs)

    def _play(self, value: Any, config: RunnableConfig | None, kwargs: dict[str, Any]) -> Flow[Any]:
        tape, step = _tape.get(), self.bound
        if tape.retake and (recorded := tape.find(step, value)):
            changed, retake = tape.retake
            return (yield from retake(config, kwargs)) if recorded is changed else recorded.output
        take = Take(step, value, dict(value) if isinstance(value, dict) else value)
        token = current_step.set(take)
        try:
            take.output = yield invocation(step, value, config, kwargs)
        finally:
            current_step.reset(token)
        if not tape.retake:
            tape.takes.append(take)
        return take.output


def invocation(
    step: Runnable[Any, Any], value: Any, config: RunnableConfig | None, kwargs: dict[str, Any]
) -> Step:
    return Step(lambda: step.invoke(value, config, **kwargs), lambda: step.ainvoke(value, config, **kwargs))


def replayable(part: Any) -> Any:
    """A copy of `part` whose steps use the loaded tape. The original is left as it is."""
    if isinstance(part, list | tuple):
        return type(part)(map(replayable, part))
    if isinstance(part, dict):
        return {key: replayable(value) for key, value in part.items()}
    if not isinstance(part, Runnable):
        return part
    if members := _open(part):
        return part.model_copy(update=replayable(members))  # type: ignore[attr-defined]
    return _Recorded(bound=part)


def _open(runnable: Runnable[Any, Any]) -> dict[str, Any]:
    """The fields that hold the steps of a composite whose working is known; for any other step, none."""
    if is_model(runnable):
        return {}
    if is_a(runnable, *_CLASSIC):
        members = vars(runnable).items()
        return {k: v for k, v in members if k in ("llm", "retriever") or is_a(v, *_CLASSIC)}
    names = next((names for kind, names in _LCEL_PARTS.items() if isinstance(runnable, kind)), ())
    return {name: getattr(runnable, name) for name in names}


def exposes_writer(part: Any) -> bool:
    """Whether the last model in `part` is a step of its own, so that all that follows it can be run again."""
    if is_model(part):
        return True
    if isinstance(part, RunnableSequence):
        writers = [step for step in part.steps if has_model(step)]
        return bool(writers) and exposes_writer(writers[-1])
    if isinstance(part, RunnableBranch):
        steps = [*(branch for _, branch in part.branches), part.default]
    else:
        members = _open(part).values() if isinstance(part, Runnable) else ()
        groups = (
            list(m.values()) if isinstance(m, dict) else m if isinstance(m, list) else [m] for m in members
        )
        steps = [step for group in groups for step in group]
    exposed = [exposes_writer(step) for step in steps if has_model(step)]
    return any(exposed) if isinstance(part, RunnableParallel) else bool(exposed) and all(exposed)
