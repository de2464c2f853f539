"""Typed answers, read from a reply that is not trusted."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from clef_judge._verdict import MAPPING, is_probability, malformed, validate_distribution
from clef_judge.clef._questions import Choice, Noul, Question

A = TypeVar("A")


@dataclass(frozen=True, slots=True)
class NoulAnswer:
    noul: float
    """The probability of yes. 0.5 means unsure, not half true."""


@dataclass(frozen=True, slots=True)
class ChoiceAnswer:
    choice: str
    probabilities: Mapping[str, float]
    confidence: float | None = None
    """Each server defines this differently. Decide on `probabilities`."""


@dataclass(frozen=True, slots=True)
class ScoreAnswer:
    score: float
    """The expected level, from 0."""
    probabilities: tuple[float, ...]
    """Of each level, lowest first."""
    confidence: float | None = None


Answer: TypeAlias = NoulAnswer | ChoiceAnswer | ScoreAnswer


@dataclass(frozen=True, slots=True)
class Decision:
    """A server's answers, one for each question."""

    answers: Mapping[str, Answer]
    input_tokens: int | None = None
    """Always set by `ClefClient`."""
    output_tokens: int | None = None
    model: str | None = None
    request_id: str | None = None

    @property
    def nouls(self) -> dict[str, NoulAnswer]:
        return self._of(NoulAnswer)

    @property
    def choices(self) -> dict[str, ChoiceAnswer]:
        return self._of(ChoiceAnswer)

    @property
    def scores(self) -> dict[str, ScoreAnswer]:
        return self._of(ScoreAnswer)

    def _of(self, kind: type[A]) -> dict[str, A]:
        return {name: answer for name, answer in self.answers.items() if isinstance(answer, kind)}


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) != len(pairs):
        raise malformed("it repeats a key")
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_unique)


def parse_json(body: bytes) -> Any:
    try:
        return _DECODER.decode(body.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        pass  # Raised below, outside the handler, since the cause holds the body.
    raise malformed("it is not JSON")


def read_decision(reply: Any, questions: Mapping[str, Question], request_id: str | None = None) -> Decision:
    """Validate a System One reply, bare or in Cloudflare's envelope, or raise `JudgeError`."""
    while isinstance(reply, Mapping):
        if reply.get("success", True) is not True:
            raise malformed("it reports a failure under a success status")
        if "answers" in reply:
            break
        reply = reply.get("result")
    else:
        raise malformed("it holds no answers")
    answers, usage, model = reply["answers"], reply.get("usage"), reply.get("model")
    if not isinstance(answers, Mapping) or answers.keys() != questions.keys():
        raise malformed("it does not answer exactly the questions that were asked")
    if not isinstance(usage, Mapping | None):
        raise malformed("its usage is not an object")
    return Decision(
        {name: _read_answer(answers[name], question) for name, question in questions.items()},
        _count(usage, "input_tokens"),
        _count(usage, "output_tokens"),
        model if isinstance(model, str) else None,
        request_id,
    )


def _count(usage: Mapping[str, Any] | None, name: str) -> int | None:
    count = usage.get(name) if usage else None
    if count is not None and (type(count) is not int or not 0 <= count < 2**31):
        raise malformed(f"its {name} is not a count")
    return count


def _read_answer(answer: Any, question: Question) -> Answer:
    if not isinstance(answer, MAPPING) or answer.get("type") != question.type:
        raise malformed("an answer is not of its question's type")
    if isinstance(question, Noul):
        if not is_probability(answer.get("noul")):
            raise malformed("a probability is not a number from 0 to 1")
        return NoulAnswer(float(answer["noul"]))
    probabilities: Any = answer.get("probabilities")
    confidence = stated if is_probability(stated := answer.get("confidence")) else None
    if isinstance(question, Choice):
        if not isinstance(choice := answer.get("choice"), str):
            raise malformed("an answer has no label")
        validate_distribution(probabilities, question.criteria, choice)
        return ChoiceAnswer(choice, probabilities, confidence)
    levels = [str(level) for level in range(len(question.criteria))]
    validate_distribution(probabilities, levels)
    score: Any = answer.get("score")
    if type(score) not in (int, float) or not 0 <= score <= len(levels) - 1:
        raise malformed("a score is off its scale")
    return ScoreAnswer(float(score), tuple(probabilities[level] for level in levels), confidence)
