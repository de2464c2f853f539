"""The three question types of System One, each checked against Workers AI's documented limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from clef_judge._errors import InputError

Content: TypeAlias = str | Mapping[str, Any] | Sequence[Any]
"""Text, or a JSON object or array."""


def ensure_content(value: object, what: str) -> None:
    if not isinstance(value, (str, Mapping, list, tuple)):
        raise InputError(f"{what} must be a string, a mapping or a list, not {type(value).__name__}.")


def _ensure_instructions(value: object) -> None:
    ensure_content(value, "A question's instructions")
    if not (value.strip() if isinstance(value, str) else value):
        raise InputError("A question's instructions cannot be empty.")


@dataclass(frozen=True, slots=True)
class Noul:
    """A yes-or-no question. `criteria` may describe `"true"` and `"false"`."""

    type: ClassVar[str] = "noul"
    instructions: Content
    criteria: Mapping[str, Content | None] | None = None

    def __post_init__(self) -> None:
        _ensure_instructions(self.instructions)
        criteria = self.criteria
        if criteria is not None and not (
            isinstance(criteria, Mapping) and set(criteria) <= {"true", "false"}
        ):
            raise InputError("A Noul's criteria may have only the keys 'true' and 'false'.")


@dataclass(frozen=True, slots=True)
class Choice:
    """Picks one of 2 to 255 options. `criteria` maps each option's name to its description, or `None`."""

    type: ClassVar[str] = "choice"
    instructions: Content
    criteria: Mapping[str, Content | None]

    def __post_init__(self) -> None:
        _ensure_instructions(self.instructions)
        if not isinstance(self.criteria, Mapping) or not 2 <= len(self.criteria) <= 255:
            raise InputError("A Choice's criteria must map 2 to 255 options to a description or None.")
        for name, description in self.criteria.items():
            if not isinstance(name, str) or not name:
                raise InputError("The name of a Choice's option must be a non-empty string.")
            if description is not None and not isinstance(description, str):
                ensure_content(description, "An option's description")


@dataclass(frozen=True, slots=True)
class Score:
    """Places the state on a scale. `criteria` lists its 2 to 10 levels, lowest first."""

    type: ClassVar[str] = "score"
    instructions: Content
    criteria: Sequence[Content]

    def __post_init__(self) -> None:
        _ensure_instructions(self.instructions)
        if not isinstance(self.criteria, list | tuple) or not 2 <= len(self.criteria) <= 10:
            raise InputError("A Score's criteria must be a list of 2 to 10 levels, lowest first.")
        for level in self.criteria:
            ensure_content(level, "A level")


Question: TypeAlias = Noul | Choice | Score


def to_wire(question: Question) -> dict[str, Any]:
    wire: dict[str, Any] = {"type": question.type, "instructions": question.instructions}
    if question.criteria is not None:
        wire["criteria"] = question.criteria
    return wire
