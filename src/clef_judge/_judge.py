"""The interface between the gate and a judge."""

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from clef_judge._budget import RateLimit
from clef_judge._case import Assessment, Case
from clef_judge._errors import ClefError, JudgeError, Reason
from clef_judge._evidence import Pack
from clef_judge._flow import Flow
from clef_judge._limits import MAX_QUESTIONS
from clef_judge._meter import Meter
from clef_judge._verdict import MIN_THRESHOLD, Verdict, validate


class Judge(ABC):
    """Answers a case's questions with probabilities. It never decides what is released."""

    threshold: float = MIN_THRESHOLD
    """The least probability at which a check passes. A value under 0.5 counts as 0.5."""
    usd_per_million_tokens: float | None = 0.0
    """`None` if the price is unknown."""
    rate_limit: RateLimit | None = None

    @property
    @abstractmethod
    def identity(self) -> Mapping[str, Any]:
        """JSON values for everything about this judge that affects a verdict, and no secret."""

    @abstractmethod
    def assess(self, case: Case, meter: Meter) -> Flow[Assessment]:
        """Answer `case.questions` or raise `JudgeError`. Each attempt goes through `meter.spend`."""

    def estimate_tokens(self, case: Case) -> int:
        """About how many tokens `case` is billed for."""
        return 0


def consult(judge: Judge, case: Case, meter: Meter) -> Flow[Verdict]:
    """Ask `judge` and validate its answers. Whatever goes wrong becomes a `ClefError`."""
    try:
        meter.check_deadline()
        assessment = yield from judge.assess(case, meter)
        return validate(case, assessment, max(MIN_THRESHOLD, judge.threshold))
    except ClefError:
        raise
    except Exception as error:
        # Only the type is kept, and the cause is dropped, since a foreign message may quote the draft.
        late = isinstance(error, TimeoutError) and meter.remaining <= 0
        reason = Reason.DEADLINE if late else Reason.JUDGE_UNAVAILABLE
        failure = JudgeError(f"{type(judge).__name__} failed with {type(error).__name__}.", reason)
    raise failure


def screen(judge: Judge, pack: Pack, *, deadline: float = 30) -> Flow[list[bool]]:
    """For each passage, whether to keep it. One judge call covers up to 64; `JudgeError` if any fails."""
    meter = Meter(time.monotonic() + deadline, judge.usd_per_million_tokens, judge.rate_limit)
    keep: list[bool] = []
    for first in range(0, len(pack.passages), MAX_QUESTIONS):
        part = replace(pack, passages=pack.passages[first : first + MAX_QUESTIONS])
        verdict = yield from consult(judge, Case("screen", part, uuid.uuid4().hex), meter)
        keep += [check.label == "relevant" or check.probability >= 0.5 for check in verdict.checks]
    return keep
