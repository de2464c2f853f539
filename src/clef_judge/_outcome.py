"""What a run gives back. Nothing in it holds rejected text."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from clef_judge._errors import Reason
from clef_judge._evidence import Pack
from clef_judge._meter import Usage
from clef_judge._verdict import Verdict


class Status(StrEnum):
    """How a run ended. Members compare equal to their strings."""

    RELEASED = "released"
    ABSTAINED = "abstained"
    WITHHELD = "withheld"
    OBSERVED = "observed"
    ERROR = "error"


NOTICES = {
    Status.ABSTAINED: "I can't give you a reliable answer to that from the available sources.",
    Status.WITHHELD: "I can't share an answer to that right now.",
    Status.ERROR: "I couldn't verify an answer because of a technical problem. Please try again later.",
}


@dataclass(frozen=True, slots=True)
class Citation:
    """A passage that backs part of a released answer."""

    number: int
    """Its position in the evidence, from 1."""
    id: str | None
    version: str | None
    sha256: str
    spans: tuple[tuple[int, int], ...]
    """The start and end, in the answer, of each block that it backs."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """The end of a run, safe to show to an end user."""

    status: Status
    reason: Reason
    text: str
    """The answer, or a notice."""
    run_id: str
    answer: str | None = None
    """Set only when the status is `released` or `observed`."""
    citations: tuple[Citation, ...] = ()
    repaired: bool = False
    """Whether the run's last draft came from the repair."""
    qualified: bool = False
    """Whether a policy's guarantee covers this answer."""
    usage: Usage = Usage()  # noqa: RUF009 (frozen)

    def to_dict(self) -> dict[str, Any]:
        """The same fields as plain JSON values."""
        usage = self.usage
        return {
            "status": self.status.value,
            "reason": self.reason.value,
            "text": self.text,
            "run_id": self.run_id,
            "answer": self.answer,
            "citations": [
                {
                    "number": citation.number,
                    "id": citation.id,
                    "version": citation.version,
                    "sha256": citation.sha256,
                    "spans": [list(span) for span in citation.spans],
                }
                for citation in self.citations
            ],
            "repaired": self.repaired,
            "qualified": self.qualified,
            "usage": {"requests": usage.requests, "input_tokens": usage.input_tokens, "usd": usage.usd},
        }


def citations_of(verdict: Verdict, pack: Pack) -> tuple[Citation, ...]:
    spans: dict[int, list[tuple[int, int]]] = {}
    for check in verdict.checks:
        for number in check.sources:
            spans.setdefault(number, []).append((check.start or 0, check.end or 0))
    cited = ((number, pack.passages[number - 1]) for number in sorted(spans))
    return tuple(
        Citation(n, passage.id, passage.version, passage.sha256, tuple(spans[n])) for n, passage in cited
    )
