"""Verdicts, and the validation that turns a judge's answers into one."""

import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from clef_judge._case import Assessment, Case, Ruling
from clef_judge._errors import JudgeError, Reason

MIN_THRESHOLD = 0.5

# Some servers round to two decimals. The cap keeps many options from excusing an empty distribution.
_ROUNDING = 0.005
_MAX_DRIFT = 0.2

# isinstance tries these in order, and the abstract class is ten times slower.
MAPPING = (dict, Mapping)


@dataclass(frozen=True, slots=True)
class Check:
    """One check on a draft. `text` and the offsets are those of its block, if it has one."""

    id: str
    label: str
    probability: float
    """Of the passing label."""
    passed: bool
    text: str | None = None
    start: int | None = None
    end: int | None = None
    sources: tuple[int, ...] = ()
    """The numbers (from 1) of the passages that the block cites, or that the judge found to back it."""
    probabilities: Mapping[str, float] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True)
class Verdict:
    """The checks on one draft. It holds the draft's text, so it is for operators, not end users."""

    checks: tuple[Check, ...]
    round_id: str
    binding: str
    """A hash of the question, evidence, draft and round that were judged."""
    threshold: float = MIN_THRESHOLD

    @property
    def passed(self) -> bool:
        return bool(self.checks) and all(check.passed for check in self.checks)

    @property
    def score(self) -> float:
        """The lowest pass probability of any check; 0 for a structural rejection."""
        return min((check.probability for check in self.checks), default=0.0)

    @property
    def failures(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if not check.passed)

    @property
    def declined(self) -> bool:
        """Whether the draft says that the evidence does not answer the question."""
        return any(check.label == "declined" for check in self.checks)

    def at(self, threshold: float) -> "Verdict":
        """This verdict under a stricter threshold."""
        if threshold <= self.threshold:
            return self
        checks = tuple(replace(c, passed=c.passed and c.probability >= threshold) for c in self.checks)
        return replace(self, checks=checks, threshold=threshold)

    def to_dict(self) -> dict[str, Any]:
        checks = [asdict(check) | {"sources": list(check.sources)} for check in self.checks]
        return {"passed": self.passed, "score": self.score, **asdict(self), "checks": checks}


def malformed(problem: str) -> JudgeError:
    return JudgeError(
        f"The judge's reply is malformed: {problem}. Check that the server speaks the System One protocol.",
        Reason.MALFORMED_VERDICT,
    )


def is_probability(value: Any) -> bool:
    return (isinstance(value, float) or type(value) is int) and 0 <= value <= 1


def validate_distribution(
    probabilities: Mapping[str, float], labels: Collection[str], chosen: str | None = None
) -> None:
    """Raise unless `probabilities` is a distribution over exactly `labels` with `chosen` on top."""
    if not isinstance(probabilities, MAPPING) or probabilities.keys() != set(labels):
        raise malformed("an answer's labels are not those that were offered")
    values = probabilities.values()
    if not all(map(is_probability, values)):
        raise malformed("a probability is not a number from 0 to 1")
    if abs(math.fsum(values) - 1) > min(_ROUNDING * len(labels), _MAX_DRIFT) + 1e-9:
        raise malformed("an answer's probabilities do not sum to 1")
    if chosen is not None and probabilities.get(chosen) != max(values):
        raise malformed("an answer's choice is not its most probable label")


def validate(case: Case, assessment: Assessment, threshold: float) -> Verdict:
    """The verdict that `assessment` gives on `case`, or `JudgeError` if anything about it is off."""
    if not isinstance(assessment, Assessment) or assessment.binding != case.binding:
        raise malformed("it belongs to another question, draft, evidence or round")
    questions = case.questions
    if assessment.rulings.keys() != questions.keys():
        raise malformed("it does not answer exactly the questions that were asked")
    blocks = iter(case.blocks if case.kind == "answer" else ())
    checks = []
    for name, labels in questions.items():
        ruling = assessment.rulings[name]
        if not isinstance(ruling, Ruling) or not isinstance(ruling.label, str):
            raise malformed("an answer has no label")
        validate_distribution(ruling.probabilities, labels, ruling.label)
        if ruling.sources and not all(source in range(len(case.pack.passages)) for source in ruling.sources):
            raise malformed("an answer names a passage that does not exist")
        probability = float(ruling.probabilities[labels[0]])
        passed = ruling.label == labels[0] and probability >= threshold
        place: tuple[Any, ...] = (None, None, None, ())
        if block := next(blocks, None):
            place = (
                block.text,
                block.start,
                block.end,
                tuple(s + 1 for s in block.sources or ruling.sources),
            )
        checks.append(Check(name, ruling.label, probability, passed, *place, dict(ruling.probabilities)))  # type: ignore[call-arg]
    return Verdict(tuple(checks), case.round_id, case.binding, threshold)
