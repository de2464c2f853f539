"""Find the answer in a chain's output, and rebuild that output around the served text."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from functools import cached_property
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from pydantic import BaseModel

from clef_judge import InputError
from langchain_clef._capture import Capture, ModelCall, words
from langchain_clef._conversation import Selector, fields_of, select
from langchain_clef._messages import IDENTIFIER, tool_calls_only
from langchain_clef._tool_results import is_structured_echo
from langchain_clef._values import equal

Answer = str | BaseMessage

_ANSWER_KEYS = (
    "answer",
    "result",
    "output",
    "response",
    "generation",
    "output_text",
    "text",
    "messages",
    "parsed",
)
_MAX_DEPTH = 12


def text_of(answer: Answer) -> str:
    return answer if isinstance(answer, str) else answer.text


def find_answer(
    output: Any, selector: Selector | None = None, replies: Sequence[str] = (), given: Collection[str] = ()
) -> Answer:
    """The string or message in `output` that is the answer.

    Args:
        replies: What models wrote, stripped. The last marks the answer where no usual key does.
        given: The input's strings, which a usual key may only be passing through.
    """
    if "__interrupt__" in fields_of(output):
        raise InputError("The wrapped graph was interrupted. Use ClefJudgeMiddleware, or wrap one node.")
    answer = _answer_in(output if selector is None else select("answer", selector, output))
    if selector is None and replies and (answer is None or text_of(answer) in given):
        parts = map(_answer_in, output if isinstance(output, tuple) else fields_of(output).values())
        written = [part for part in parts if part is not None and text_of(part).strip() in replies]
        if len(written) == 1 and text_of(written[0]).strip() == replies[-1]:
            answer = written[0]
    if answer is None:
        raise InputError(
            f"No answer was found in the chain's output, a {type(output).__name__}. "
            "Say where its text is with answer=."
        )
    if selector is not None and text_of(answer) not in strings_in(output):
        raise InputError("The answer= function must return a string or message that is in the output.")
    return answer


def _answer_in(value: Any) -> Answer | None:
    if isinstance(value, str | BaseMessage):
        return value
    if isinstance(value, list):
        return value[-1] if value and isinstance(value[-1], AIMessage) else None
    fields = fields_of(value)
    places = [fields[key] for key in _ANSWER_KEYS if key in fields] or (
        list(fields.values()) if len(fields) == 1 else []
    )
    return next((answer for answer in map(_answer_in, places) if answer is not None), None)


def strings_in(value: Any) -> Iterator[str]:
    """Every string and number in `value`, as text."""
    for leaf in leaves_of(value):
        if isinstance(leaf, str | int | float | BaseMessage):
            yield leaf.text if isinstance(leaf, BaseMessage) else str(leaf)


def leaves_of(value: Any, depth: int = _MAX_DEPTH) -> Iterator[Any]:
    """Everything in `value` that is not a container."""
    if not isinstance(value, list | tuple | Mapping) and not fields_of(value):
        yield value
    elif depth:
        for item in value if isinstance(value, list | tuple) else fields_of(value).values():
            yield from leaves_of(item, depth - 1)


def like(original: str, text: str) -> str:
    """`text` as the same kind of string. A new one is made, since a subclass can carry other text."""
    try:
        copy = type(original)(text)
    except Exception:
        return text
    return copy if copy == text else text


def map_parts(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a dict, model, dataclass, list or tuple with `change` applied to each part; else `None`."""
    if isinstance(value, list | tuple):
        items = [change(item) for item in value]
        return items if isinstance(value, list) else getattr(type(value), "_make", tuple)(items)
    fields = {key: change(item) for key, item in fields_of(value).items()}
    if isinstance(value, BaseModel):
        return type(value).model_construct(**fields)  # Not a copy, which would keep private attributes.
    if fields and is_dataclass(value):
        return _with_fields(object.__new__(type(value)), fields)
    return fields if isinstance(value, Mapping) else None


def _with_fields(instance: Any, fields: Mapping[str, Any]) -> Any:
    for name, value in fields.items():
        object.__setattr__(instance, name, value)  # It may be frozen.
    return instance


def with_answer(output: Any, old: Answer, new: AIMessage) -> Any:
    """`output` as it would have been had the model replied `new`."""
    if isinstance(output, str):
        return like(output, new.text) if output == text_of(old) else output
    if isinstance(output, BaseMessage | Document):
        return new if isinstance(output, AIMessage) and output.text == text_of(old) else output
    changed = map_parts(output, lambda part: with_answer(part, old, new))
    return output if changed is None else changed


class Rebuilder:
    """Puts the served text in the answer's place, and blanks whatever else a model may have written.

    A side value is kept only when it can be traced to the input, a document, a tool or the served text.
    """

    def __init__(
        self,
        answer: Answer,
        served: AIMessage,
        given: set[str],
        inputs: Sequence[Any],
        capture: Capture,
        writer: ModelCall | None,
        rejected: Sequence[str],
    ) -> None:
        self._answer, self._served, self._given = answer, served, given
        self._inputs = inputs
        self._capture, self._writer, self._drafts = capture, writer, [*rejected, text_of(answer)]

    def rebuild(self, output: Any, keep: Sequence[str] = ()) -> Any:
        rebuilt = self._safe(output)
        kept = {key: value for key, value in fields_of(output).items() if key in keep}
        kept = {key: value for key, value in kept.items() if text_of(self._answer) not in strings_in(value)}
        if not kept:
            return rebuilt
        return rebuilt | kept if isinstance(rebuilt, dict) else _with_fields(rebuilt, kept)

    def _safe(self, value: Any, depth: int = _MAX_DEPTH) -> Any:
        if isinstance(value, str):
            if value is self._answer or (value == self._drafts[-1] and value not in self._given):
                return like(value, self._served.text)
            return value if id(value) in self._objects or self._is_traceable(value) else ""
        if isinstance(value, int | float):
            return value if self._is_traceable(str(value)) else None
        if isinstance(value, BaseMessage):
            return self._safe_message(value)
        if isinstance(value, Document) and id(value) in self._documents:
            before = self._documents[id(value)]
            return value if equal(value, before) else before
        if id(value) in self._objects:
            return value
        if not depth:
            return None
        if isinstance(value, Mapping):  # A model can write the keys too.
            value = {k: v for k, v in value.items() if str(k).isidentifier() or self._is_traceable(str(k))}
        safe = map_parts(value, lambda part: self._safe(part, depth - 1))
        if isinstance(value, Document):
            safe.type = value.type
        elif isinstance(safe, list):
            safe = [item for item, was in zip(safe, value, strict=True) if item or item == was]
        return safe

    def _safe_message(self, message: BaseMessage) -> BaseMessage | None:
        if message is self._answer:
            return self._served
        if isinstance(message, ToolMessage):
            is_echo = message.status == "error" or is_structured_echo(message)
            return message.model_copy(update={"content": ""}) if is_echo else message
        if not isinstance(message, AIMessage):
            return message if self._is_traceable(message.text) else None
        replies = (call.reply for call in self._capture.calls if call.reply)
        if message.text in self._given and all(message.id != reply.id for reply in replies):
            return message
        if message.tool_calls:
            bare = tool_calls_only(message)
            bare.tool_calls = [{**call, "args": {}} for call in bare.tool_calls]  # They may be an answer.
            return bare
        return self._served if message.text == self._drafts[-1] else None

    def _is_traceable(self, text: str) -> bool:
        if (
            text in self._given
            or text in self._served.text
            or text in self._upstream
            or text in self._retrieved
        ):
            return True
        if IDENTIFIER.fullmatch(text):
            # A flag, a number or a link may be computed from the draft, so it goes only where the draft does.
            return self._served.text == self._drafts[-1] and not words(text) & self._written_words
        # Formatted context, or a snippet of it.
        text = text.removesuffix("...").removesuffix("…").rstrip()
        is_shown = self._writer is not None and any(text in m.text for m in self._writer.messages)
        return is_shown and not any(text in reply or self._relays(text, reply) for reply in self._unserved)

    def _relays(self, text: str, reply: str) -> bool:
        return reply in text and not any(reply in known for known in (*self._given, *self._retrieved))

    @cached_property
    def _upstream(self) -> set[str]:
        """Values fixed before the writer started that share no word with an earlier model's reply."""
        if self._writer is None:
            return set()
        calls = self._capture.calls
        earlier = words(" ".join(call.text for call in calls[: calls.index(self._writer)]))
        values = (value for inputs in self._writer.upstream for value in inputs.values())
        texts = {str(value) for value in values if isinstance(value, str | int | float)}
        return {text for text in texts if not (earlier and words(text) & earlier)}

    @cached_property
    def _documents(self) -> dict[int, Document]:
        """Each as it was when the writer started."""
        copies = self._writer.copies if self._writer else {}
        return {id(d): copies.get(id(d), d) for found in self._capture.untouched_lists for d in found}

    @cached_property
    def _objects(self) -> set[int]:
        """Dates, ids and the like that came with the input or with a document."""
        return set(map(id, (*self._inputs, *leaves_of(list(self._documents.values())))))

    @cached_property
    def _retrieved(self) -> set[str]:
        return set(strings_in(list(self._documents.values())))

    @cached_property
    def _unserved(self) -> list[str]:
        texts = (call.text.strip() for call in self._capture.calls)
        return [text for text in texts if text and text not in self._served.text and text not in self._given]

    @cached_property
    def _written_words(self) -> set[str]:
        replies = [call.reply for call in self._capture.calls if call.reply]
        parts = [[r.content, r.additional_kwargs, [c["args"] for c in r.tool_calls]] for r in replies]
        return words(" ".join([*self._drafts, *strings_in(parts)]))
