"""The operator's record of one run. Unlike an outcome, it holds rejected drafts."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from clef_judge._draft import CitedAnswer
from clef_judge._evidence import Pack
from clef_judge._meter import Usage
from clef_judge._outcome import Outcome
from clef_judge._verdict import Verdict


@dataclass(frozen=True, slots=True)
class Round:
    """One draft and its verdict at the judge's own threshold, or `None` if it could not be judged."""

    draft: str
    verdict: Verdict | None = None
    structured: CitedAnswer | None = None
    """What the draft was rendered from, if it was not prose."""


@dataclass(frozen=True, slots=True)
class RunRecord:
    started_at: datetime
    mode: str
    """`policy`, `unqualified`, `shadow` or `observe`."""
    repair: str
    fingerprint: Mapping[str, object]
    pack: Pack | None
    """`None` if the input was refused."""
    rounds: tuple[Round, ...]
    """The first draft, then the repaired one if there was a repair."""
    outcome: Outcome
    usage: Usage
    timings: Mapping[str, float]
    """Seconds spent in each stage, and in all under `total`."""
    error: str | None = None
    conversational: bool = False
    """Whether a turn that claims nothing could pass."""
