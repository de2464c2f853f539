"""What every wrapper sets up for one call."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig

from clef_judge import ClefError, Gate, Outcome
from clef_judge.adapters import (
    DraftLike,
    Facts,
    Flow,
    Stage,
    StageScope,
    Step,
    Tracer,
    Turn,
    WriterFlow,
    fail_flow,
    harmless,
    langsmith_trace,
    run_flow,
)
from langchain_clef._audience import Audience
from langchain_clef._capture import Capture, ModelCall
from langchain_clef._conversation import select
from langchain_clef._evidence import Source
from langchain_clef._scope import Operators, QuietScope, ambient, manager_of

FactsOption: TypeAlias = Facts | Callable[[Any], Facts | None] | None


@dataclass(frozen=True, repr=False)
class Grounds:
    """What a draft is judged against."""

    question: str
    sources: Sequence[Source] = ()
    history: Sequence[Turn] | None = None
    facts: Facts | None = None
    conversational: bool = False


def read_facts(facts: FactsOption, request: Any) -> Facts | None:
    return select("facts", facts, request) if callable(facts) else facts


def fixed_facts(facts: FactsOption) -> FactsOption:
    """An iterator would be spent by the first call."""
    return list(facts) if isinstance(facts, Iterator) else facts


class Session:
    """One call: its quiet scope, its notes, its audience and its trace."""

    def __init__(
        self, gate: Gate, config: RunnableConfig, operators: Operators, *, detach: bool = True
    ) -> None:
        self._gate = gate
        self.capture = Capture()
        self.scope = QuietScope(config, operators, self.capture, detach=detach)
        self.audience = Audience(config, operators)
        self._tracers: Sequence[Tracer] = ()

    @contextmanager
    def traced(self, name: str, inputs: Mapping[str, Any]) -> Iterator[None]:
        with langsmith_trace(name, inputs, adopt=True) as self._tracers:
            yield

    def listening(self, config: RunnableConfig) -> RunnableConfig:
        """The caller's config with nothing shut out, and with this session's notes being taken."""
        manager = manager_of(config)
        manager.add_handler(self.capture, inherit=True)
        return {**config, "callbacks": manager}

    def overhear(self, call: Callable[[], Any], config: RunnableConfig) -> Step:
        """A sync or async function that takes no config, run with `listening(config)` as the ambient one."""
        listening = self.listening(config)

        def heard() -> Any:
            with ambient(listening):
                return call()

        async def aheard() -> Any:
            with ambient(listening):
                return await call()

        return Step(heard, aheard)

    def draft(self, flow: Flow[Any]) -> Flow[Any]:
        """Run the host's own way of writing the first draft."""
        with harmless("A progress listener"):
            yield self.audience.progress("drafting")
        with StageScope(Stage("draft", {}), self._tracers, {}) as outputs:
            outputs["draft"] = result = yield from flow
        return result

    def decide(self, grounds: Grounds, draft: DraftLike | None, writer: WriterFlow | None) -> Flow[Outcome]:
        with self.scope.entered():  # A judge or a hook may call a runnable too.
            return (
                yield from run_flow(
                    self._gate,
                    grounds.question,
                    [source.passage for source in grounds.sources],
                    draft,
                    writer,
                    grounds.history,
                    grounds.facts,
                    conversational=grounds.conversational,
                    tracers=self._tracers,
                    progress=self.audience.progress,
                )
            )

    def fail(self, error: ClefError, draft: str = "") -> Flow[Outcome]:
        # Stripped, since `on_error="raise"` would raise it with the frames and causes that held the draft.
        error.__context__ = error.__cause__ = None
        return (yield from fail_flow(self._gate, error.with_traceback(None), draft, tracers=self._tracers))

    def serve(
        self, outcome: Outcome, grounds: Grounds, message: AIMessage, writer: ModelCall | None
    ) -> Flow[None]:
        documents = [source.document for source in grounds.sources if source.document is not None]
        yield from self.audience.show_sources(grounds.question, documents)
        yield from self.audience.show_message(grounds.question, message, writer)
        with harmless("A progress listener"):
            yield from self.audience.conclude(outcome)
