"""Find the question and the earlier turns in a chain's input."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields as dataclass_fields
from dataclasses import is_dataclass
from typing import Any, TypeAlias

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langchain_core.prompt_values import PromptValue
from pydantic import BaseModel

from clef_judge import ClefError, ConfigError, InputError
from clef_judge.adapters import Turn
from langchain_clef._capture import CONTEXT_KEYS, HISTORY_KEYS

Selector: TypeAlias = str | Callable[..., Any]
"""A key, or a function."""

_QUESTION_KEYS = ("question", "input", "query", "messages")
_ROLES = ("human", "user", "ai", "assistant", "system", "developer", "tool")


def fields_of(value: Any) -> Mapping[Any, Any]:
    """The named parts of a dict, a Pydantic model or a dataclass; for anything else, none."""
    if isinstance(value, BaseModel) and not isinstance(value, BaseMessage):
        return dict(value)
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclass_fields(value)}
    return value if isinstance(value, Mapping) else {}


def ensure_selectors(**selectors: object) -> None:
    for name, selector in selectors.items():
        if not (selector is None or isinstance(selector, str) or callable(selector)):
            raise ConfigError(f"{name} must be a key or a function, not {type(selector).__name__}.")


def select(name: str, selector: Selector, *values: Any) -> Any:
    """Call `selector` with `values`, or look it up in them, the last one first."""
    if isinstance(selector, str):
        for fields in map(fields_of, reversed(values)):
            if selector in fields:
                return fields[selector]
        raise InputError(f"{name}={selector!r} names a key that is not there.")
    try:
        return selector(*values)
    except ClefError:
        raise
    except Exception as error:
        kind = type(error).__name__  # The message may quote the draft.
    raise InputError(f"The {name}= function raised {kind}.")


def read_input(
    value: Any, question: Selector | None = None, history: Selector | None = None
) -> tuple[str | None, list[Turn] | None]:
    """The question, and the turns before it. Either is `None` if the input has no place for it."""
    fields = {} if isinstance(value, PromptValue) else fields_of(value)
    if question is not None:
        asked = select("question", question, value)
    elif fields:
        others = (*HISTORY_KEYS, *CONTEXT_KEYS)
        texts = [text for key, text in fields.items() if isinstance(text, str) and key not in others]
        only_text = texts[0] if len(texts) == 1 else None
        asked = next((fields[key] for key in _QUESTION_KEYS if key in fields), only_text)
    else:
        asked = value
    text, turns = _split(asked)
    if history is not None:
        turns = _as_turns(select("history", history, value))
    elif turns is None:
        named = [fields[key] for key in (*HISTORY_KEYS, "messages") if key in fields]
        places = named or [item for item in fields.values() if _is_conversation(item)]
        turns = turns_if_any(places[0]) if named or len(places) == 1 else None
    return text, turns


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, BaseMessage) for item in value)


def _split(asked: Any) -> tuple[str | None, list[Turn] | None]:
    if isinstance(asked, str):
        return asked, None
    if isinstance(asked, BaseMessage):
        return asked.text, None
    if isinstance(asked, PromptValue):
        asked = asked.to_messages()
    if isinstance(asked, tuple) and asked and asked[0] in _ROLES:
        asked = [asked]
    if not isinstance(asked, list | tuple):
        return None, None
    try:
        return split_conversation(_as_messages(asked, HumanMessage))
    except InputError:
        return None, None


def split_conversation(messages: Sequence[BaseMessage]) -> tuple[str | None, list[Turn]]:
    """The user's last message, and the turns before it."""
    for index in reversed(range(len(messages))):
        if isinstance(messages[index], HumanMessage):
            return messages[index].text, _turns(messages[:index])
    return None, _turns(messages)


def turns_if_any(value: Any) -> list[Turn] | None:
    """A key named `history` need not hold a conversation."""
    try:
        return _as_turns(value)
    except InputError:
        return None


def _as_turns(history: Any) -> list[Turn]:
    # Bare text may be either speaker's, and the assistant's role is the one that backs nothing.
    items = [history] if isinstance(history, str) else getattr(history, "messages", history) or ()
    return _turns(_as_messages(items, AIMessage))


def _as_messages(items: Any, bare_text: type[HumanMessage | AIMessage]) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    try:
        for item in items:
            match item:
                case (str(asked), str(answered)) if asked not in _ROLES:  # ConversationalRetrievalChain's.
                    messages += [HumanMessage(asked), AIMessage(answered)]
                case str():
                    messages.append(bare_text(item))
                case _:
                    messages += convert_to_messages([item])
    except (TypeError, ValueError, NotImplementedError):
        raise InputError("The history is not a list of messages. Say where it is with history=.") from None
    return messages


def _turns(messages: Sequence[BaseMessage]) -> list[Turn]:
    turns = []
    for message in messages:
        if isinstance(message, HumanMessage | AIMessage) and message.text:
            # A summary of the conversation is a model's prose, though it is sent as the user's.
            is_summary = message.additional_kwargs.get("lc_source") == "summarization"
            is_user = isinstance(message, HumanMessage) and not is_summary
            turns.append(Turn("user" if is_user else "assistant", message.text))
    return turns
