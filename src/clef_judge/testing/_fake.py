"""A judge that does what a test tells it to."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from clef_judge._case import GLOBAL_LABELS, TASK_SCOPE, TURN, Assessment, Case, Ruling
from clef_judge._errors import ConfigError
from clef_judge._flow import Flow, Step, pause
from clef_judge._judge import Judge
from clef_judge._meter import Meter

Answers: TypeAlias = Mapping[str, str | float]
"""By question id: a label, or the probability of the passing label."""
Scripted: TypeAlias = Answers | Exception | Callable[[Case], Answers]

_QUESTION_ID = re.compile("|".join([r"(block|passage)\.\d+", TURN, *GLOBAL_LABELS]))


def distribution(labels: Sequence[str], answer: str | float) -> dict[str, float]:
    """Probabilities that give `answer`, the first label being the passing one."""
    label, probability = (answer, 0.99) if isinstance(answer, str) else (labels[0], answer)
    if label not in labels:
        raise ConfigError(f"{label!r} is not one of {', '.join(labels)}.")
    other = labels[1] if label == labels[0] else labels[0]
    return dict.fromkeys(labels, 0.0) | {label: probability, other: 1 - probability}


def phrases(value: Iterable[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


class FakeJudge(Judge):
    """Passes everything except what it is told to fail. It reads nothing, so it proves nothing about text.

    Args:
        reject: A block that holds one of these phrases is `contradicted`. A mapping gives each its label.
        decline: A draft that holds one of these is `declined`.
        no_claims: A chat turn that holds one of these claims nothing. Any other turn does.
        irrelevant: A screened passage that holds one of these is dropped.
        script: One entry for each call, in order: answers that override the rules above, or an exception
            to raise, or a function of the case that gives either. A lone entry serves every call.
        latency: Seconds that each call takes.
        tokens: Input tokens that each call reserves and reports.
    """

    def __init__(
        self,
        *,
        reject: Iterable[str] | Answers = (),
        decline: Iterable[str] = (),
        no_claims: Iterable[str] = (),
        irrelevant: Iterable[str] = (),
        script: Sequence[Scripted] | Scripted = (),
        latency: float = 0,
        tokens: int = 0,
    ) -> None:
        self._reject = (
            reject if isinstance(reject, Mapping) else dict.fromkeys(phrases(reject), "contradicted")
        )
        self._decline, self._no_claims = phrases(decline), phrases(no_claims)
        self._irrelevant = phrases(irrelevant)
        self._script = deque(script if isinstance(script, Sequence) else ())
        self._always: Scripted = {} if isinstance(script, Sequence) else script
        self._latency, self._tokens = latency, tokens
        self.cases: list[Case] = []
        """Every case that was judged, in order."""

    @property
    def identity(self) -> Mapping[str, Any]:
        return {}

    def estimate_tokens(self, case: Case) -> int:
        return self._tokens

    def assess(self, case: Case, meter: Meter) -> Flow[Assessment]:
        wait = pause(self._latency) if self._latency else Step(lambda: None, _nothing)
        yield from meter.spend(self._tokens, wait, lambda _: self._tokens)
        self.cases.append(case)
        try:
            scripted = self._script.popleft()
        except IndexError:
            scripted = self._always
        scripted = scripted(case) if callable(scripted) else scripted
        if isinstance(scripted, Exception):
            raise scripted
        if unknown := [name for name in scripted if not _QUESTION_ID.fullmatch(name)]:
            raise ConfigError(f"FakeJudge's script names {unknown[0]!r}, which is not a question's id.")
        answers = {**self._by_rule(case), **scripted}
        rulings = {}
        for name, labels in case.questions.items():
            probabilities = distribution(labels, answers.get(name, labels[0]))
            rulings[name] = Ruling(max(probabilities, key=probabilities.__getitem__), probabilities)
        return Assessment(case.binding, rulings)

    def _by_rule(self, case: Case) -> Answers:
        if case.kind == "turn":
            return {} if any(phrase in case.draft for phrase in self._no_claims) else {TURN: "claims"}
        if case.kind == "screen":
            return {
                f"passage.{index}": "irrelevant"
                for index, passage in enumerate(case.pack.passages)
                if any(phrase in passage.text for phrase in self._irrelevant)
            }
        answers = {
            f"block.{index}": label
            for index, block in enumerate(case.blocks)
            for phrase, label in self._reject.items()
            if phrase in block.text
        }
        if any(phrase in case.draft for phrase in self._decline):
            answers[TASK_SCOPE] = "declined"
        return answers

    def __repr__(self) -> str:
        return "FakeJudge()"


async def _nothing() -> None:
    return None
