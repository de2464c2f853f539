"""Watch one call into an engine: what its LLMs were shown, and what its parts returned.

Engines are shared, so nothing on them is patched. One span handler reports to the captures that are
active in the caller's context, and does nothing outside them.
"""

import inspect
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.base_retriever import BaseRetriever
from llama_index.core.base.llms.types import ChatMessage, ChatResponse, CompletionResponse
from llama_index.core.llms import LLM
from llama_index.core.schema import NodeWithScore
from llama_index_instrumentation import get_dispatcher
from llama_index_instrumentation.span_handlers import NullSpanHandler

from llama_index_clef._responses import AnyResponse

_CHAT_METHODS = frozenset({"chat", "achat", "stream_chat", "astream_chat"})
_COMPLETE_METHODS = frozenset({"complete", "acomplete", "stream_complete", "astream_complete"})
_TEMPLATE_METHODS = frozenset({"predict", "apredict", "stream", "astream"})

_active: ContextVar[tuple["Capture", ...]] = ContextVar("clef_captures", default=())


@dataclass(slots=True)
class ModelCall:
    """One request to an LLM."""

    llm: LLM
    request: str | list[ChatMessage]
    """A completion's prompt or a chat's messages."""
    templated: bool = False
    """Whether it came through `predict` or `stream`, as a synthesizer's requests do."""
    output: str = ""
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


class Capture:
    """The LLM calls, retrievals and engine answers of one wrapped call."""

    def __init__(self) -> None:
        self.calls: list[ModelCall] = []
        self.answers: list[Answer] = []
        self.retrieved: list[NodeWithScore] = []
        self.early_error: BaseException | None = None
        """An error that an LLM or retriever raised before any LLM had written."""
        self.written = False
        """Whether any LLM or engine has produced text."""
        self._parents: dict[str, str | None] = {}
        self._open_calls: dict[str, ModelCall] = {}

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
        is_chat = method in _CHAT_METHODS
        if not (is_chat or method in _COMPLETE_METHODS) or not isinstance(instance, LLM):
            return
        if any(ancestor in self._open_calls for ancestor in self.ancestors(span)):
            return  # Such as `chat` calling `complete`: the outer call is the conversation.
        given = bound.args[0] if bound.args else bound.kwargs["messages" if is_chat else "prompt"]
        templated = _method_of(parent or "") in _TEMPLATE_METHODS
        self._open_calls[span] = call = ModelCall(instance, list(given) if is_chat else str(given), templated)
        self.calls.append(call)

    def exit(self, span: str, instance: object, result: Any) -> None:
        if call := self._open_calls.pop(span, None):
            self.written = True
            if isinstance(result, ChatResponse):
                call.output = result.message.content or ""
            elif isinstance(result, CompletionResponse):
                call.output = result.text
            else:
                call.streamed = True
        elif isinstance(result, AnyResponse) and isinstance(instance, BaseQueryEngine):
            self.written = True
            self.answers.append(Answer(span, instance, result))
        elif isinstance(instance, BaseRetriever) and _method_of(span) in ("retrieve", "aretrieve"):
            self.retrieved += result

    def drop(self, span: str, instance: object, error: BaseException | None) -> None:
        self._open_calls.pop(span, None)
        if isinstance(instance, LLM | BaseRetriever) and not self.written:
            self.early_error = error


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
