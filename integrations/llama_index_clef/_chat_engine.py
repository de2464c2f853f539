"""The gate around a chat engine."""

import copy
from dataclasses import dataclass
from typing import Any, Literal

from llama_index.core.base.llms.types import ChatMessage
from llama_index.core.base.response.schema import Response
from llama_index.core.chat_engine import (
    CondensePlusContextChatEngine,
    CondenseQuestionChatEngine,
    ContextChatEngine,
)
from llama_index.core.chat_engine.types import AgentChatResponse, BaseChatEngine, StreamingAgentChatResponse
from llama_index.core.chat_engine.utils import aresponse_gen_from_query_engine, response_gen_from_query_engine
from llama_index.core.llms import LLM
from llama_index.core.tools import ToolOutput

from clef_judge import ConfigError, Gate
from clef_judge.adapters import Flow, Step, adrive, drive
from llama_index_clef._guard import FactsSource, Guard, history_of
from llama_index_clef._memory import TurnMemory
from llama_index_clef._responses import AnyResponse, areplay, replay, text_of
from llama_index_clef._spans import traced

_Supported = ContextChatEngine | CondensePlusContextChatEngine | CondenseQuestionChatEngine
_Reply = AgentChatResponse | StreamingAgentChatResponse
_Method = Literal["chat", "stream_chat"]


@dataclass
class GatedChatStream(StreamingAgentChatResponse):
    """LlamaIndex's streaming reply, with the `metadata` that its plain reply has."""

    metadata: dict[str, Any] | None = None


class ClefChatEngine(BaseChatEngine):
    """Serves and remembers a chat engine's reply only if it passes the gate, and a notice otherwise.

    A reply is judged with its conversation, and one that claims nothing, such as a greeting, is let through.
    The outcome is in `reply.metadata["clef"]`. A stream starts once the whole reply has passed.
    Further keyword arguments of a chat method, such as `prev_chunks=`, go to the engine.

    Args:
        chat_engine: A context, condense-plus-context or condense-question engine. Its memory is used.
        gate: A gate with `release=` set.
        llm: Writes the rewrite, instead of the model that wrote the draft.
        facts: What the application vouches for, or a function that gives it for each turn.
    """

    def __init__(
        self, chat_engine: BaseChatEngine, *, gate: Gate, llm: LLM | None = None, facts: FactsSource = None
    ) -> None:
        if not isinstance(chat_engine, _Supported):
            raise ConfigError(
                f"ClefChatEngine cannot keep drafts out of the memory of {type(chat_engine).__name__}. Use "
                "chat_mode 'context', 'condense_plus_context' or 'condense_question'."
            )
        self._chat_engine = chat_engine
        self._guard = Guard.around(chat_engine, gate, llm, facts)
        self.callback_manager = chat_engine.callback_manager

    def chat(
        self, message: str, chat_history: list[ChatMessage] | None = None, **options: Any
    ) -> AgentChatResponse:
        reply: AgentChatResponse = drive(self._turn("chat", message, chat_history, options))
        return reply

    async def achat(
        self, message: str, chat_history: list[ChatMessage] | None = None, **options: Any
    ) -> AgentChatResponse:
        reply: AgentChatResponse = await adrive(self._turn("chat", message, chat_history, options))
        return reply

    def stream_chat(
        self, message: str, chat_history: list[ChatMessage] | None = None, **options: Any
    ) -> GatedChatStream:
        reply: GatedChatStream = drive(self._turn("stream_chat", message, chat_history, options))
        return reply

    async def astream_chat(
        self, message: str, chat_history: list[ChatMessage] | None = None, **options: Any
    ) -> GatedChatStream:
        reply: GatedChatStream = await adrive(self._turn("stream_chat", message, chat_history, options))
        return reply

    def reset(self) -> None:
        self._chat_engine.reset()

    @property
    def chat_history(self) -> list[ChatMessage]:
        return self._chat_engine.chat_history

    def _turn(
        self, method: _Method, message: str, given: list[ChatMessage] | None, options: dict[str, Any]
    ) -> Flow[Any]:
        guard, memory = self._guard, self._chat_engine._memory
        # These engines store a draft before they return it, so the turn runs on a copy that cannot.
        engine: Any = copy.copy(self._chat_engine)
        engine._memory = turn = TurnMemory(memory, stores=guard.observes)
        earlier = list(given or ())
        with traced("ClefChatEngine", question=message) as tracers:
            exchange = guard.begin(message, tracers)
            asking = _ask(engine, method if guard.observes else "chat", message, given, **options)
            reply = yield from guard.draft(exchange, asking)
            exchange.history = history_of(earlier if turn.read is None else turn.read)
            drafted = _as_response(reply)
            if guard.observes:
                metadata = vars(reply)["metadata"] = dict(getattr(reply, "metadata", None) or {})
                turn.answer.add_done_callback(
                    lambda text: guard.observe(exchange, drafted, metadata, text.result())
                )
                return reply
            served = yield from guard.review(exchange, drafted)
        text = str(served)
        said = [ChatMessage(role="user", content=message), ChatMessage(role="assistant", content=text)]
        yield Step(lambda: memory.put_messages(said), lambda: memory.aput_messages(said))
        sources = [_as_source(source, message, served) for source in reply.sources[:1]]
        if method == "chat":
            return AgentChatResponse(text, sources, served.source_nodes, metadata=served.metadata)
        return GatedChatStream(
            text,
            sources,
            chat_stream=response_gen_from_query_engine(replay(text)),
            achat_stream=aresponse_gen_from_query_engine(areplay(text)),
            source_nodes=served.source_nodes,
            is_writing_to_memory=False,
            metadata=served.metadata,
        )


def _ask(engine: Any, method: _Method, *args: Any, **options: Any) -> Flow[_Reply]:
    reply: _Reply = yield Step(
        lambda: getattr(engine, method)(*args, **options),
        lambda: getattr(engine, f"a{method}")(*args, **options),
    )
    return reply


def _as_response(reply: _Reply) -> AnyResponse:
    """The reply as a query response: the query engine's own, if the reply is just that."""
    inner = reply.sources[0].raw_output if reply.sources else None
    if not isinstance(inner, AnyResponse):
        return Response(reply.response, reply.source_nodes, getattr(reply, "metadata", None))
    if isinstance(reply, StreamingAgentChatResponse):
        return inner
    if reply.response == text_of(inner) or reply.response == str(inner):
        return inner
    return Response(reply.response, inner.source_nodes, reply.metadata)


def _as_source(original: ToolOutput, message: str, served: AnyResponse) -> ToolOutput:
    """The engine's record of its retrieval or query, rebuilt from what is served."""
    output = served if isinstance(original.raw_output, AnyResponse) else served.source_nodes
    asked = dict.fromkeys(original.raw_input, message)  # Not the condensed question, which an LLM wrote.
    return ToolOutput(original.tool_name, str(output), raw_input=asked, raw_output=output)
