"""The frozen pack: everything that a draft is judged against."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from clef_judge import _limits as limits
from clef_judge._errors import InputError


def digest(*parts: str) -> str:
    """SHA-256 over `parts`, each with its length so that no two sequences give the same bytes."""
    framed = "".join([f"{len(part)}:{part}" for part in parts])
    return hashlib.sha256(framed.encode("utf-8", "surrogatepass")).hexdigest()


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{what} must be a string, not {type(value).__name__}.")
    # PDF extraction leaves lone surrogates, which no judge or database accepts.
    return value.encode("utf-8", "replace").decode()


@dataclass(frozen=True, slots=True)
class Passage:
    """One piece of evidence, as the writer saw it."""

    text: str
    id: str | None = None
    """Besides its position, a draft may cite a passage as `[id]`. Ids may repeat."""
    version: str | None = None
    sha256: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", _text(self.text, "A passage's text"))
        object.__setattr__(self, "sha256", hashlib.sha256(self.text.encode()).hexdigest())
        for name in ("id", "version"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _text(str(value), name))


class Turn(NamedTuple):
    """One earlier message of the conversation."""

    role: Literal["user", "assistant"]
    content: str


Evidence: TypeAlias = Iterable[str | Passage | Mapping[str, Any]]
History: TypeAlias = Iterable[tuple[str, str] | Mapping[str, Any]]
Facts: TypeAlias = str | Iterable[str] | Mapping[str, object]


@dataclass(frozen=True, slots=True)
class Pack:
    """The question and its evidence, fixed for the whole of one run."""

    question: str
    passages: tuple[Passage, ...]
    history: tuple[Turn, ...] = ()
    facts: tuple[str, ...] = ()

    @property
    def has_evidence(self) -> bool:
        return any(passage.text.strip() for passage in self.passages)

    @property
    def question_sha256(self) -> str:
        return digest(self.question, *(part for turn in self.history for part in turn))

    @property
    def evidence_sha256(self) -> str:
        named = (part for p in self.passages for part in (p.sha256, p.id or "", p.version or ""))
        return digest(digest(*self.facts), *named)


def freeze(
    question: str, evidence: Evidence, history: History | None = None, facts: Facts | None = None
) -> Pack:
    """Copy the caller's inputs into an immutable pack, or raise `InputError`."""
    question = _text(question, "The question")
    limits.refuse_past(limits.MAX_QUESTION_CHARS, len(question), "The question")
    return Pack(question, _passages(evidence), _turns(history or ()), _facts(facts or ()))


def _items(value: Any, what: str) -> Iterable[Any]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise InputError(f"{what} must be a list, not {type(value).__name__}.")
    return value


def _passages(evidence: Evidence) -> tuple[Passage, ...]:
    passages: list[Passage] = []
    size = 0
    for item in _items(evidence, "evidence"):
        if isinstance(item, Passage):
            text = item.text
        else:
            text = item.get("text") if isinstance(item, Mapping) else item  # type: ignore[assignment]
        if not isinstance(text, str):
            raise InputError(
                f"Passage {len(passages) + 1} must be a string, a Passage or a mapping with 'text', "
                f"not {type(item).__name__}."
            )
        size += len(text)
        limits.refuse_past(limits.MAX_EVIDENCE_CHARS, size, "The evidence", "characters or more")
        limits.refuse_past(limits.MAX_PASSAGES, len(passages) + 1, "The evidence", "passages or more")
        if isinstance(item, str):
            item = Passage(item)
        elif not isinstance(item, Passage):
            item = Passage(text, item.get("id"), item.get("version"))
        passages.append(item)
    return tuple(passages)


_ROLES: dict[str, Literal["user", "assistant"] | None] = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "system": None,
    "developer": None,
    "tool": None,
}


def _turns(history: History) -> tuple[Turn, ...]:
    recent: list[Turn] = []
    room = limits.HISTORY_CHARS
    for item in reversed(list(_items(history, "history"))):
        match item:
            case (str(name), content) | {"role": str(name), "content": content} if name.lower() in _ROLES:
                role = _ROLES[name.lower()]
            case _:
                raise InputError(
                    "Each turn of history must be (role, content) or a mapping with those keys, "
                    "its role being 'user' or 'assistant'."
                )
        if role is None or content is None:
            continue
        recent.append(Turn(role, _text(content, "A turn's content")[-room:]))
        room -= len(recent[-1].content)
        if room == 0 or len(recent) == limits.HISTORY_TURNS:
            break
    return tuple(reversed(recent))


def _facts(facts: Facts) -> tuple[str, ...]:
    if isinstance(facts, Mapping):
        facts = [f"{name}: {value}" for name, value in facts.items()]
    elif isinstance(facts, str):
        facts = [facts]
    lines = tuple(_text(fact, "A fact") for fact in _items(facts, "facts"))
    limits.refuse_past(limits.MAX_FACT_CHARS, sum(map(len, lines)), "facts")
    return lines
