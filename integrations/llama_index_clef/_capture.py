"""Watch one call into an engine: what its LLMs were shown, and what its parts returned.

Engines are shared, so nothing on them is patched. One span handler reports to the captures that are
active in the caller's context, and does nothing outside them. A capture changes one thing: the numbers of
nodes on their way into a synthesizer, where they clash with those of another engine.
"""

import inspect
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.base.base_selector import BaseSelector
from llama_index.core.base.llms.types import ChatMessage, ChatResponse, CompletionResponse, ToolCallBlock
from llama_index.core.indices.query.query_transform.base import BaseQueryTransform
from llama_index.core.llms import LLM
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.question_gen.types import BaseQuestionGenerator
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.schema import NodeWithScore
from llama_index_instrumentation import get_dispatcher
from llama_index_instrumentation.span_handlers import NullSpanHandler

from llama_index_clef._numbering import Numbering
from llama_index_clef._responses import AnyResponse

_CHAT_METHODS = frozenset({"chat", "achat", "stream_chat", "astream_chat"})
_COMPLETE_METHODS = frozenset({"complete", "acomplete", "stream_complete", "astream_complete"})
_TEMPLATE_METHODS = frozenset({"predict", "apredict", "stream", "astream"})
_RETRIEVE_METHODS = frozenset({"retrieve", "aretrieve"})
_POSTPROCESS_METHODS = frozenset({"_postprocess_nodes", "_apostprocess_nodes"})

# Their LLMs choose what the writer will see. What they are shown themselves is not evidence.
_Preparer = BaseRetriever | BaseNodePostprocessor | BaseSelector | BaseQueryTransform | BaseQuestionGenerator

_active: ContextVar[tuple["Capture", ...]] = ContextVar("clef_captures", default=())


@dataclass(slots=True)
class ModelCall:
    """One request to an LLM."""

    llm: LLM
    request: str | list[ChatMessage]
    """A completion's prompt or a chat's messages."""
    templated: bool = False
    """Whether it came through `predict` or `stream`, as a synthesizer's requests do."""
    span: str = ""
    output: str = ""
    """The reply's text, or else the arguments of its tool calls, which is how structured output comes."""
    streamed: bool = False
    """A stream's output is not captured."""

    @property
    def shown(self) -> str:
        if isinstance(self.request, str):
            return self.request
        return "\n".join(message.content or "" for message in self.request)


class Answer(NamedTuple):
    """What one query engine returned."""

    span: str
    engine: BaseQueryEngine
    response: AnyResponse


class Found(NamedTuple):
    """What one retriever or postprocessor returned."""

    span: str
    nodes: list[NodeWithScore]
    retrieved: bool


class Capture:
    """The LLM calls, retrievals and engine answers of one wrapped call.

    Args:
        renumbers: Whether to keep the citation numbers of several engines apart, which changes their prompts.
    """

    def __init__(self, *, renumbers: bool = False) -> None:
        self.calls: list[ModelCall] = []
        self.answers: list[Answer] = []
        self.found: list[Found] = []
        self.early_error: BaseException | None = None
        """An error that an LLM or retriever raised before any LLM had written."""
        self.written = False
        """Whether any LLM or engine has produced text."""
        self._parents: dict[str, str | None] = {}
        self._open_calls: dict[str, ModelCall] = {}
        self._preparing: set[str] = set()
        self._numbering = Numbering() if renumbers else None

    @property
    def writer_calls(self) -> list[ModelCall]:
        """The calls that wrote answers, without those that rephrased the query, routed it or ranked nodes."""
        return [call for call in self.calls if call.span not in self._preparing]

    @contextmanager
    def active(self) -> Iterator[None]:
        _install()
        token = _active.set((*_active.get(), self))
        try:
            yield
        finally:
            _active.reset(token)

    def ancestors(self, span: str) -> Iterator[str]:
        while parent := self._parents.get(span):
            yield parent
            span = parent

    def enter(self, span: str, parent: str | None, instance: object, bound: inspect.BoundArguments) -> None:
        self._parents[span] = parent
        method = _method_of(span)
        writes = isinstance(instance, BaseQueryEngine | BaseSynthesizer)
        if isinstance(instance, _Preparer) or (parent in self._preparing and not writes):
            self._preparing.add(span)
        if self._numbering and isinstance(instance, BaseSynthesizer) and "nodes" in bound.arguments:
            self._numbering.claim(bound.arguments["nodes"])
        is_chat = method in _CHAT_METHODS
        if not (is_chat or method in _COMPLETE_METHODS) or not isinstance(instance, LLM):
            return
        if any(ancestor in self._open_calls for ancestor in self.ancestors(span)):
            return  # Such as `chat` calling `complete`: the outer call is the conversation.
        given = bound.args[0] if bound.args else bound.kwargs["messages" if is_chat else "prompt"]
        templated = _method_of(parent or "") in _TEMPLATE_METHODS
        request = list(given) if is_chat else str(given)
        self._open_calls[span] = call = ModelCall(instance, request, templated, span)
        self.calls.append(call)

    def exit(self, span: str, instance: object, result: Any) -> None:
        if call := self._open_calls.pop(span, None):
            self.written = True
            if isinstance(result, ChatResponse):
                call.output = result.message.content or _tool_arguments(result.message)
            elif isinstance(result, CompletionResponse):
                call.output = result.text
            else:
                call.streamed = True
        elif isinstance(result, AnyResponse) and isinstance(instance, BaseQueryEngine):
            self.written = True
            self.answers.append(Answer(span, instance, result))
        elif isinstance(instance, BaseRetriever) and _method_of(span) in _RETRIEVE_METHODS:
            self.found.append(Found(span, list(result), retrieved=True))
        elif isinstance(instance, BaseNodePostprocessor) and _method_of(span) in _POSTPROCESS_METHODS:
            self.found.append(Found(span, list(result), retrieved=False))

    def drop(self, span: str, instance: object, error: BaseException | None) -> None:
        self._open_calls.pop(span, None)
        if isinstance(instance, LLM | BaseRetriever) and not self.written:
            self.early_error = error


def _tool_arguments(message: ChatMessage) -> str:
    given = [block.tool_kwargs for block in message.blocks if isinstance(block, ToolCallBlock)]
    return "\n".join(
        each if isinstance(each, str) else json.dumps(each, ensure_ascii=False, default=str) for each in given
    )


def _method_of(span: str) -> str:
    """Span ids have the form `Class.method-uuid`."""
    return span.partition("-")[0].rpartition(".")[2]


class CaptureHandler(NullSpanHandler):
    """Passes spans to the active captures."""

    @classmethod
    def class_name(cls) -> str:
        return "ClefCaptureHandler"

    def span_enter(
        self,
        id_: str,
        bound_args: inspect.BoundArguments,
        instance: Any = None,
        parent_id: str | None = None,
        tags: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        for capture in _active.get():
            capture.enter(id_, parent_id, instance, bound_args)

    def span_exit(
        self,
        id_: str,
        bound_args: inspect.BoundArguments,
        instance: Any = None,
        result: Any = None,
        **kwargs: Any,
    ) -> None:
        for capture in _active.get():
            capture.exit(id_, instance, result)

    def span_drop(
        self,
        id_: str,
        bound_args: inspect.BoundArguments,
        instance: Any = None,
        err: BaseException | None = None,
        **kwargs: Any,
    ) -> None:
        for capture in _active.get():
            capture.drop(id_, instance, err)


_handler = CaptureHandler()
_installing = threading.Lock()


def _install() -> None:
    """Checked on every call, since applications replace the root dispatcher's handlers."""
    root = get_dispatcher()
    with _installing:
        if not any(handler is _handler for handler in root.span_handlers):
            root.add_span_handler(_handler)
