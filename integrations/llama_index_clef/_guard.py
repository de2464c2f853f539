"""What every wrapper does: draft under watch, then put the draft to the gate."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias, TypeVar

from llama_index.core.base.llms.types import ChatMessage, MessageRole
from llama_index.core.base.response.schema import PydanticResponse, Response
from llama_index.core.llms import LLM

from clef_judge import ClefError, ConfigError, Gate, InputError, Outcome, Passage
from clef_judge.adapters import (
    Facts,
    Flow,
    History,
    Stage,
    StageScope,
    Tracer,
    WriterFlow,
    drive,
    fail_flow,
    freeze,
    harmless,
    may_quote_a_reply,
    require_release,
    run_flow,
    without_text,
)
from llama_index_clef._capture import Capture
from llama_index_clef._responses import AnyResponse, Stream, draft_of, tee, text_of
from llama_index_clef._rewrite import rewriter
from llama_index_clef._served import served_response
from llama_index_clef._sources import sources_of, written_along_the_way
from llama_index_clef._stock import ends_with_its_model

T = TypeVar("T")

FactsSource: TypeAlias = Facts | Callable[[], Facts] | None

_ROLES = {
    MessageRole.USER: "user",
    MessageRole.ASSISTANT: "assistant",
    MessageRole.MODEL: "assistant",
    MessageRole.CHATBOT: "assistant",
}


@dataclass(slots=True)
class Exchange:
    """One question on its way through a wrapper. Wrappers are shared, so they keep none of this."""

    question: str
    tracers: Sequence[Tracer]
    capture: Capture
    history: History | None = None
    """Given only by chat engines and agents, whose turns may also claim nothing."""


@dataclass(frozen=True, slots=True)
class Guard:
    """A gate, with a wrapper's options."""

    gate: Gate
    llm: LLM | None = None
    facts: FactsSource = field(default=None, repr=False)
    faithful: bool = False
    """Whether a draft is known to be the reply to the last LLM request."""

    def __post_init__(self) -> None:
        require_release(self.gate)
        if not isinstance(self.llm, LLM | None):
            raise ConfigError(f"llm must be a LlamaIndex LLM, not {type(self.llm).__name__}.")

    @classmethod
    def around(cls, engine: object, gate: Gate, llm: LLM | None, facts: FactsSource) -> "Guard":
        guard = cls(gate, llm, fixed_facts(facts), ends_with_its_model(engine))
        if gate.repair == "rewrite" and llm is None and not guard.faithful:
            raise ConfigError(
                f"This {type(engine).__name__} may change its answer after the LLM has written it, and a "
                "rewrite would skip that. Pass llm= to rewrite all the same, or give the gate "
                "repair='prune' or repair='off'."
            )
        return guard

    @property
    def observes(self) -> bool:
        return self.gate.mode == "observe"

    def begin(self, question: str, tracers: Sequence[Tracer] = ()) -> Exchange:
        return Exchange(question, tracers, Capture(renumbers=not self.observes))

    def draft(self, exchange: Exchange, work: Flow[T]) -> Flow[T]:
        """Run `work` under the exchange's capture. Its errors are raised without the draft."""
        try:
            with StageScope(Stage("draft", {}), exchange.tracers, {}), exchange.capture.active():
                return (yield from work)
        except Exception as error:
            is_early = error is exchange.capture.early_error and not may_quote_a_reply(error)
            if self.observes or is_early or isinstance(error, ClefError):
                raise
            clean = without_text(error)
        raise clean  # Outside the handler, so that the original is not chained to it.

    def decide(
        self, exchange: Exchange, draft: str, evidence: Iterable[Passage], writer: WriterFlow | None
    ) -> Flow[Outcome]:
        try:
            facts = resolve_facts(self.facts)
        except InputError as error:
            return (yield from fail_flow(self.gate, error, draft, tracers=exchange.tracers))
        return (
            yield from run_flow(
                self.gate,
                exchange.question,
                evidence,
                draft,
                writer,
                exchange.history,
                facts,
                conversational=exchange.history is not None,
                tracers=exchange.tracers,
            )
        )

    def review(
        self, exchange: Exchange, drafted: AnyResponse, data: Sequence[Passage] = ()
    ) -> Flow[Response | PydanticResponse]:
        """The response to serve in place of `drafted`, which has been drained. `data` is further evidence."""
        capture = exchange.capture
        nodes, passages = sources_of(drafted, capture)
        writer = rewriter(capture, self.llm, faithful=self.faithful)
        outcome = yield from self.decide(exchange, draft_of(drafted), [*passages, *data], writer)
        return served_response(drafted, outcome, nodes, written_along_the_way(drafted, capture))

    def observe(self, exchange: Exchange, served: AnyResponse, metadata: dict[str, Any], text: str) -> None:
        """Queue `text` for the judge, which nobody waits for, and put the outcome in `metadata`."""
        with harmless("Observing an answer"):
            passages = sources_of(served, exchange.capture).passages
            metadata["clef"] = drive(self.decide(exchange, text, passages, None)).to_dict()

    def observe_response(self, exchange: Exchange, response: AnyResponse) -> AnyResponse:
        """`response` itself, observed now or, if it streams, when it has been read."""
        response.metadata = dict(response.metadata or {})
        finished = partial(self.observe, exchange, response, response.metadata)
        if isinstance(response, Stream) and response.response_txt is None:
            tee(response, exchange.capture.active, finished)
        else:
            finished(text_of(response))
        return response


def fixed_facts(source: FactsSource) -> FactsSource:
    """A copy of constant facts, checked now so that no query fails on them."""
    try:
        return source if callable(source) else freeze("", (), None, source).facts
    except InputError as error:
        raise ConfigError(str(error)) from None


def resolve_facts(source: FactsSource) -> Facts | None:
    if not callable(source):
        return source
    try:
        return source()
    except Exception as error:
        kind = type(error).__name__
    raise InputError(f"The function given as facts= raised {kind}.")


def history_of(messages: Iterable[ChatMessage]) -> list[tuple[str, str]]:
    """What the user and the assistant said, without system and tool messages."""
    return [(_ROLES[m.role], text) for m in messages if m.role in _ROLES and (text := m.content)]
