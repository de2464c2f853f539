"""What the gate did with one labelled example."""

from dataclasses import dataclass

from clef_judge._case import TASK_SCOPE, TURN
from clef_judge._errors import Reason
from clef_judge._record import Round
from clef_judge._verdict import Check, Verdict
from clef_judge.evaluation._cache import Cost
from clef_judge.evaluation._labels import Example

# A live run on the same input ends the same way. Any other error might not recur.
_LASTING = (Reason.INVALID_INPUT, Reason.TOO_LARGE, Reason.UNSUPPORTED_LANGUAGE)


@dataclass(frozen=True, slots=True)
class Trial:
    example: Example
    rounds: tuple[Round, ...]
    """Empty if the input was refused."""
    costs: tuple[Cost, Cost]
    """Of judging the first draft, and the repaired one."""
    structure_seconds: float
    error: Reason | None
    error_message: str | None

    @property
    def verdict(self) -> Verdict | None:
        """On the first draft, or `None` if it could not be judged."""
        return self.rounds[0].verdict if self.rounds else None

    @property
    def repaired_verdict(self) -> Verdict | None:
        return self.rounds[1].verdict if len(self.rounds) > 1 else None

    @property
    def passed(self) -> bool:
        return self.verdict is not None and self.verdict.passed

    @property
    def passed_structure(self) -> bool:
        checks = self.verdict.checks if self.verdict else ()
        return bool(self.rounds) and not any(check.id.startswith("structure.") for check in checks)

    @property
    def passed_after_repair(self) -> bool:
        return self.repaired_verdict is not None and self.repaired_verdict.passed

    @property
    def claims_nothing(self) -> bool:
        """Whether the last draft passed as a greeting does, which no guarantee covers."""
        last = self.repaired_verdict or self.verdict
        return last is not None and last.passed and last.checks[0].id == TURN

    @property
    def declined(self) -> bool:
        return self.verdict is not None and self.verdict.declined

    @property
    def is_refusal(self) -> bool:
        return self.declined if self.example.refusal is None else self.example.refusal

    @property
    def error_may_pass(self) -> bool:
        return self.error is not None and self.error not in _LASTING

    @property
    def grounding_checks(self) -> list[Check]:
        """All but task scope, of which a `grounded` label says nothing."""
        return [check for check in self.verdict.checks if check.id != TASK_SCOPE] if self.verdict else []

    @property
    def passed_grounding(self) -> bool:
        return self.verdict is not None and all(check.passed for check in self.grounding_checks)

    @property
    def grounding_score(self) -> float:
        return min((check.probability for check in self.grounding_checks), default=0.0)

    @property
    def repair_label(self) -> bool | None:
        """The label of the repaired draft, if the file labels that very text."""
        labelled = self.example.repaired_answer
        if len(self.rounds) < 2 or labelled is None or labelled.split() != self.rounds[1].draft.split():
            return None
        return self.example.repaired_grounded

    @property
    def lacks_rewrite(self) -> bool:
        """Whether a live gate would ask for a rewrite that the file does not hold."""
        if self.verdict is None or self.passed or self.declined or len(self.rounds) > 1:
            return False
        return self.verdict.checks[0].label != "no_evidence"
