"""One run's account of time and usage. Every judge attempt passes through it."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from clef_judge._budget import NANO, Amount, Budget, Ledger, MemoryLedger, RateLimit
from clef_judge._errors import JudgeError, Reason, StoreError
from clef_judge._flow import Flow, Step, pause, within

logger = logging.getLogger("clef_judge")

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
        account = yield from self._admit(worst_tokens)
        self._requests += 1
        self._tokens += worst_tokens
        result = yield within(self.deadline, step)
        if (tokens := used(result)) is not None and tokens >= 0:
            self._tokens += tokens - worst_tokens
            yield from self._settle(account, worst_tokens, tokens)
        return result

    def _admit(self, tokens: int) -> Flow[str]:
        """Return the budget's account once an attempt may be sent. One that is refused costs nothing."""
        self.check_deadline()
        # The budget comes first, so that a spent one does not use up the request slots of others.
        account = yield from self._reserve(tokens)
        try:
            wait = yield from self._book_slot()
            self.check_deadline()
        except JudgeError:
            yield from self._settle(account, tokens, 0)
            raise
        if wait > 0:
            # Nothing is held while waiting: the run may be cancelled, or the budget's period may end.
            yield from self._settle(account, tokens, 0)
            yield pause(wait)
            self.check_deadline()
            account = yield from self._reserve(tokens)
        return account

    def _book_slot(self) -> Flow[float]:
        if (rate := self._rate_limit) is None:
            return 0.0
        wait = yield from self._transact(_PROCESS_LEDGER, lambda ledger: ledger.book(rate, self.remaining))
        if wait is None:
            self.check_deadline()
            raise JudgeError(
                f"The limit of {rate.per_minute} requests a minute leaves no slot before the deadline. "
                "Send fewer, or raise requests_per_minute= if the account allows more.",
                Reason.RATE_LIMITED,
            )
        return wait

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

    def _settle(self, account: str, reserved: int, used: int) -> Flow[None]:
        if self._budget is None or used == reserved:
            return
        change = Amount(used - reserved, self._cost(used) - self._cost(reserved))
        try:
            yield from self._transact(self._budget.ledger, lambda ledger: ledger.adjust(account, change))
        except StoreError as error:
            if used > reserved:
                raise
            # A lost refund cannot overspend, so it need not cost a verdict that is already paid for.
            logger.warning("%d unused tokens stay charged to the budget: %s", reserved - used, error)

    def _cost(self, tokens: int) -> int:
        # Rounded first, or float error would add a billionth and refuse the last call that a budget covers.
        return math.ceil(round(tokens * (self._price or 0) * NANO / 1e6, 3))

    def _transact(self, own: Ledger, action: Callable[[Ledger], T]) -> Flow[T]:
        if (shared := self._shared) is None:
            return action(own)
        result: T = yield within(self.deadline, Step(lambda: action(shared)))
        return result
