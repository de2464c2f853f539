"""A private callback handler that notes what a chain retrieved, what its models read and what they wrote."""

import json
import re
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import LLMResult

from langchain_clef._tool_results import tool_results
from langchain_clef._values import detached

CONTEXT_KEYS = ("context", "documents", "docs", "source_documents", "evidence", "passages")
HISTORY_KEYS = ("chat_history", "history")
MIN_FRAGMENT = 20  # Characters. Anything shorter turns up inside another text by chance.

_WORD = re.compile(r"[^\W_]+")

current_step: ContextVar[object] = ContextVar("clef_current_step", default=None)
"""Set by a replayable chain around each of its steps, so that a model call can be traced to one."""


def words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


@dataclass(eq=False, repr=False)
class ModelCall:
    messages: Sequence[BaseMessage]
    name: str
    tags: Sequence[str]
    is_chat: bool
    in_retriever: bool
    upstream: Sequence[Mapping[Any, Any]]
    """The inputs of the runs that it is nested in, as they were before it started."""
    document_lists: Sequence[Sequence[Document]]
    """Copies of the documents so far, since a later step may write the draft into them."""
    copies: Mapping[int, Document]
    """Those copies, by the `id` of their originals."""
    step: object = field(default_factory=current_step.get)
    reply: AIMessage | None = None

    @property
    def text(self) -> str:
        """What it wrote: its prose, or else the arguments of its tool calls."""
        if self.reply is None:
            return ""
        calls = (json.dumps(call["args"], ensure_ascii=False, default=str) for call in self.reply.tool_calls)
        return str(self.reply.text) or "\n".join(calls)


class Capture(BaseCallbackHandler):
    """One run's notes. It is not a streaming handler, so it does not make models stream."""

    run_inline = True

    def __init__(self) -> None:
        self.calls: list[ModelCall] = []
        self.document_lists: list[list[Document]] = []
        """The documents in each value that passed between steps, in order of time."""
        self.untouched_lists: list[list[Document]] = []
        """Those of them that came from a retriever, or were there before any model wrote from them."""
        self.contexts: list[str] = []
        """Plain strings that were passed under a name such as `context`."""
        self.tool_texts: list[str] = []
        """The tool results among the latest `messages`, which a graph's node may paste into a prompt."""
        self.queries: list[str] = []
        self.history: Any = None
        self.last_output: Any = None
        self.has_written = False
        """Whether a model has streamed a token or, outside a retriever, replied."""
        self.replies: list[str] = []
        """What models outside retrievers wrote, stripped, in order of time."""
        self.model_errors: list[BaseException] = []
        self.retriever_errors: list[BaseException] = []
        self._has_drafted = False
        self._open: dict[UUID, ModelCall] = {}
        self._inputs: dict[UUID | None, tuple[Mapping[Any, Any], ...]] = {}
        self._retrieving: set[UUID | None] = set()

    def writer_of(self, answer: str) -> ModelCall | None:
        """The model call whose reply is closest to `answer`; of equals, the last."""
        calls = [call for call in self.calls if call.reply is not None and not call.in_retriever]
        if len(calls) < 2:
            return calls[0] if calls else None
        wanted = words(answer)

        def closeness(call: ModelCall) -> float:
            written = words(call.text)
            return len(wanted & written) / (len(wanted | written) or 1)

        return max(reversed(calls), key=closeness)

    def on_retriever_start(self, serialized: Any, query: str, *, run_id: UUID, **kwargs: Any) -> None:
        self._retrieving.add(run_id)
        self.queries.append(query)

    def on_retriever_end(self, documents: Sequence[Document], **kwargs: Any) -> None:
        self.document_lists.append([document for document in documents if isinstance(document, Document)])
        self.untouched_lists.append(self.document_lists[-1])

    def on_retriever_error(self, error: BaseException, **kwargs: Any) -> None:
        self.retriever_errors.append(error)

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        if parent_run_id in self._retrieving:
            self._retrieving.add(run_id)
        else:
            self.note(inputs)
            outer = self._inputs.get(parent_run_id, ())
            self._inputs[run_id] = (*outer, dict(inputs)) if isinstance(inputs, Mapping) else outer

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self.last_output = outputs
        if run_id not in self._retrieving:
            self.note(outputs)

    def on_chat_model_start(self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any) -> None:
        self._start(serialized, messages[0], True, kwargs)

    def on_llm_start(self, serialized: Any, prompts: list[str], **kwargs: Any) -> None:
        self._start(serialized, [HumanMessage(prompts[0])], False, kwargs)

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        self.has_written = True

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        call = self._open.pop(run_id, None)
        if call is None or not response.generations or not response.generations[0]:
            return
        generation = response.generations[0][0]
        message = getattr(generation, "message", None)
        # A copy, since a later step may edit the message in place.
        call.reply = message.model_copy() if isinstance(message, AIMessage) else AIMessage(generation.text)
        self.last_output = call.reply
        if not call.in_retriever:
            self.has_written = True
            self._has_drafted = bool(self.document_lists)
            self.replies.append(call.text.strip())

    def on_llm_error(self, error: BaseException, **kwargs: Any) -> None:
        self.model_errors.append(error)

    def _start(
        self, serialized: Any, messages: list[BaseMessage], is_chat: bool, run: dict[str, Any]
    ) -> None:
        name = run.get("name") or (serialized or {}).get("name") or "ClefJudge"
        in_retriever = run.get("parent_run_id") in self._retrieving
        upstream = self._inputs.get(run.get("parent_run_id"), ())
        lists = [] if in_retriever else list(self.document_lists)
        originals = {id(document): document for documents in lists for document in documents}
        copies = {key: _copy(document) for key, document in originals.items()}
        lists = [[copies[id(document)] for document in documents] for documents in lists]
        tags = run.get("tags") or ()
        call = ModelCall(list(messages), name, tags, is_chat, in_retriever, upstream, lists, copies)
        self._open[run["run_id"]] = call
        self.calls.append(call)

    def note(self, value: Any) -> None:
        """Documents also come from plain functions: a vector store's search, a reranker, the input itself."""
        is_mapping = isinstance(value, Mapping)
        found = [
            document
            for item in (value.values() if is_mapping else (value,))
            for document in _documents_in(item)
            # A model's summary does not become evidence by being wrapped in a Document.
            if not self._is_from_a_reply(document.page_content)
        ]
        if found:
            self.document_lists.append(found)
            if not self._has_drafted:
                self.untouched_lists.append(found)
        if not is_mapping:
            return
        # Once a model has read the documents, a context may be its own account of them.
        for key in () if self._has_drafted else CONTEXT_KEYS:
            context = value.get(key)
            for item in context if isinstance(context, list | tuple) else (context,):
                is_record = isinstance(item, dict) and bool(item)
                text = str(item) if is_record else item  # As a prompt template shows it.
                if isinstance(text, str) and text not in self.contexts and not self._holds_a_reply(text):
                    parts = item.values() if is_record else (text,)
                    if not any(isinstance(part, str) and self._is_from_a_reply(part) for part in parts):
                        self.contexts.append(text)
        if isinstance(messages := value.get("messages"), list):
            self.tool_texts = [passage.text for passage in tool_results(messages)] or self.tool_texts
        if self.history is None:
            self.history = next((value[key] for key in HISTORY_KEYS if key in value), None)

    def _holds_a_reply(self, text: str) -> bool:
        return any(reply in text for reply in self.replies if len(reply) >= MIN_FRAGMENT)

    def _is_from_a_reply(self, text: str) -> bool:
        """Whether a model wrote `text`, perhaps as one line or one JSON field of its reply."""
        text = text.strip()
        if not self.replies or len(text) < MIN_FRAGMENT:
            return text in self.replies
        escaped = json.dumps(text, ensure_ascii=False)[1:-1]
        return any(text in reply or escaped in reply for reply in self.replies)


def _copy(document: Document) -> Document:
    return document.model_copy(update={"metadata": detached(document.metadata)})


def _documents_in(value: Any, depth: int = 2) -> list[Document]:
    """The documents in a list of them, of `(document, score)` pairs, or of such lists."""
    if isinstance(value, Document):
        return [value]
    if not depth or not isinstance(value, list | tuple):
        return []
    return [document for item in value for document in _documents_in(item, depth - 1)]
