"""The loopback server's simulated model: it enforces the limits and answers by rule."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from clef_judge._case import TURN
from clef_judge._errors import InputError
from clef_judge._quoting import inline
from clef_judge.clef._images import data_urls
from clef_judge.clef._questions import Choice, Noul, Question, Score
from clef_judge.clef._receipt import RECEIPT
from clef_judge.clef._request import Request
from clef_judge.testing._fake import distribution
from clef_judge.testing._faults import Fault

Answerer: TypeAlias = Callable[[str, str, dict[str, Any]], str | float | None]
"""Given the state as read, an id and its question: a label, a probability, or `None` for the default."""

_TYPES: dict[str, Callable[..., Question]] = {"noul": Noul, "choice": Choice, "score": Score}
_BYTES_PER_TOKEN = 4


def _text(content: object) -> str:
    # As the reference server renders an object.
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, sort_keys=True)


def _tokens(text: str) -> int:
    return max(len(text.encode()) // _BYTES_PER_TOKEN, len(text.split()))


def violation(body: Any, model: str | None) -> Fault | None:
    """The error that Workers AI gives for `body`, if any. `model` is the one named in the address."""
    try:
        if body.keys() - {"model", "state", "questions", "images"} or (model and body["model"] != model):
            raise InputError("unknown field, or a model other than the route's")
        questions = {
            name: _TYPES[question["type"]](question["instructions"], question.get("criteria"))
            for name, question in body["questions"].items()
        }
        Request(body["state"], questions, data_urls(body.get("images", [])))
    except InputError as error:
        return Fault.error(422, 3030, f"Request body failed validation: {error}")
    except (AttributeError, KeyError, TypeError):
        return Fault.error(400, 5006, "The request does not follow the schema")
    return None


def decide(
    body: dict[str, Any],
    window: int,
    read_tokens: int | None,
    reject: Sequence[str],
    answerer: Answerer | None,
) -> dict[str, Any] | Fault:
    state = _text(body["state"])
    read = _tokens(state)
    if read_tokens is not None and read > read_tokens:
        state, read = state[: len(state) * read_tokens // read], read_tokens
    read += 60 + _tokens(_text(body["questions"])) + 1024 * len(body.get("images", []))
    if read > window:
        return Fault.error(422, 3030, f"Request requires {read} tokens; the maximum is {window}")
    answers = {}
    for name, question in body["questions"].items():
        chosen = answerer(state, name, question) if answerer else None
        answers[name] = _answer(
            question, _default(state, name, question, reject) if chosen is None else chosen
        )
    return {
        "model": body.get("model"),
        "answers": answers,
        "usage": {"input_tokens": read, "output_tokens": 0},
    }


def _default(state: str, name: str, question: dict[str, Any], reject: Sequence[str]) -> str | float:
    if name == RECEIPT:
        last_word = state.rpartition(" ")[2]
        return last_word if last_word in question["criteria"] else "absent"
    asked = _text(question["instructions"])
    return 0.01 if name == TURN or any(p in asked or inline(p)[1:-1] in asked for p in reject) else 0.99


def _answer(question: dict[str, Any], chosen: str | float) -> dict[str, Any]:
    kind, criteria = question["type"], question.get("criteria", ())
    if kind == "noul":
        return {"type": kind, "noul": distribution(["true", "false"], chosen)["true"]}
    labels = list(criteria) if kind == "choice" else [str(level) for level in range(len(criteria))]
    probabilities = {label: round(p, 4) for label, p in distribution(labels, chosen).items()}
    confidence = round((len(labels) * sum(p * p for p in probabilities.values()) - 1) / (len(labels) - 1), 4)
    answer = {"type": kind, "probabilities": probabilities, "confidence": confidence}
    if kind == "choice":
        return answer | {"choice": max(labels, key=probabilities.__getitem__)}
    score = round(sum(int(level) * p for level, p in probabilities.items()), 4)
    return answer | {"score": score, "legend": dict(zip(labels, criteria, strict=True))}
