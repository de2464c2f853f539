"""One run's account of time and usage. Every judge attempt passes through it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from clef_judge._budget import NANO, Amount, Budget, Ledger, MemoryLedger, RateLimit
from clef_judge._errors import JudgeError, Reason
from clef_judge._flow import Flow, Step, pause, within

T = TypeVar("T")

# A rate limit belongs to an account, so every client in the process counts against the same one.
_PROCESS_LEDGER = MemoryLedger()


@dataclass(frozen=True, slots=True)
class Usage:
    """What a run's judge calls used. An attempt of unknown usage counts at its worst case."""

    requests: int = 0
    input_tokens: int = 0
    usd: float | None = 0.0
    """`None` if the judge's price is unknown."""


class Meter:
    def __init__(
        self,
        deadline: float,
        usd_per_million_tokens: float | None = None,
        rate_limit: RateLimit | None = None,
        budget: Budget | None = None,
        shared: Ledger | None = None,
    ) -> None:
        self.deadline = deadline
        """On the clock of `time.monotonic`."""
        self._price = usd_per_million_tokens
        self._rate_limit = rate_limit
        self._budget = budget
        self._shared = shared
        self._requests = self._tokens = 0

    @property
    def remaining(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def usage(self) -> Usage:
        usd = None if self._price is None else self._tokens * self._price / 1e6
        return Usage(self._requests, self._tokens, usd)

    def check_deadline(self) -> None:
        if self.remaining <= 0:
            raise JudgeError("The run's deadline passed. Raise deadline= if this is common.", Reason.DEADLINE)

    def spend(self, worst_tokens: int, step: Step, used: Callable[[Any], int | None]) -> Flow[Any]:
        """Reserve `worst_tokens`, perform `step` within the deadline, and settle at `used(result)`.

        If `step` raises, or `used` gives `None`, the usage is unknown and the reservation stays charged.
        """
        yield from self._wait_for_rate_limit()
        self.check_deadline()
        account = yield from self._reserve(worst_tokens)
        self._requests += 1
        self._tokens += worst_tokens
        result = yield within(self.deadline, step)
        if (tokens := used(result)) is not None and tokens != worst_tokens:
            self._tokens += tokens - worst_tokens
            if self._budget:
                change = Amount(tokens - worst_tokens, self._cost(tokens) - self._cost(worst_tokens))
                yield from self._transact(self._budget.ledger, lambda ledger: ledger.adjust(account, change))
        return result

    def _wait_for_rate_limit(self) -> Flow[None]:
        if (rate := self._rate_limit) is None:
            return
        wait = yield from self._transact(_PROCESS_LEDGER, lambda ledger: ledger.book(rate, self.remaining))
        if wait is None:
            raise JudgeError(
                f"The limit of {rate.per_minute} requests a minute leaves no slot before the deadline. "
                "Send fewer, or raise requests_per_minute= if the account allows more.",
                Reason.RATE_LIMITED,
            )
        if wait > 0:
            yield pause(wait)

    def _reserve(self, tokens: int) -> Flow[str]:
        if (budget := self._budget) is None:
            return ""
        account, amount = budget.account(time.time()), Amount(tokens, self._cost(tokens))
        if not (
            yield from self._transact(budget.ledger, lambda to: to.charge(account, amount, budget.limit))
        ):
            raise JudgeError(
                f"Budget {budget.name!r} cannot cover a call of up to {tokens:,} tokens. "
                "Raise it, or wait for its next period.",
                Reason.BUDGET_EXHAUSTED,
            )
        return account

    def _cost(self, tokens: int) -> int:
        return math.ceil(tokens * (self._price or 0) * NANO / 1e6)

    def _transact(self, own: Ledger, action: Callable[[Ledger], T]) -> Flow[T]:
        if (shared := self._shared) is None:
            return action(own)
        result: T = yield within(self.deadline, Step(lambda: action(shared)))
        return result
