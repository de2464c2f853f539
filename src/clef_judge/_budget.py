"""Limits on what judging may spend, and the ledger that keeps count of them."""

import math
import os
import threading
import time
from bisect import insort
from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple, Protocol, Self

from clef_judge._errors import ConfigError

NANO = 1_000_000_000
RATE_WINDOW = 60.0
_PERIODS = {"minute": 60, "hour": 3600, "day": 86_400}
_UNLIMITED = 2**62

# One lock for all memory ledgers, held across a fork so that no child inherits it locked.
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Amount(NamedTuple):
    """Money is in whole billionths of a dollar, so that sums are exact."""

    tokens: int
    nano_usd: int

    def fits(self, limit: "Amount") -> bool:
        return self.tokens <= limit.tokens and self.nano_usd <= limit.nano_usd


class RateLimit(NamedTuple):
    key: str
    """Calls with the same key share the limit."""
    per_minute: int


class Ledger(Protocol):
    """Atomic counters. Each method is one transaction."""

    def charge(self, key: str, amount: Amount, limit: Amount) -> bool:
        """Add `amount` to the account `key`, unless that would take either total past `limit`."""

    def adjust(self, key: str, change: Amount) -> None:
        """Add `change`, which may be negative, whatever the limit."""

    def book(self, rate: RateLimit, max_wait: float) -> float | None:
        """Book a request and return the seconds until its slot; book nothing if that is past `max_wait`."""


class MemoryLedger:
    def __init__(self) -> None:
        self._spent: dict[str, Amount] = {}
        self._starts: defaultdict[str, deque[float]] = defaultdict(deque)

    def charge(self, key: str, amount: Amount, limit: Amount) -> bool:
        with _lock:
            total = self._plus(key, amount)
            if not total.fits(limit):
                return False
            self._spent[key] = total
            if len(self._spent) > 8:  # Keys name periods, and only the latest are still charged.
                del self._spent[next(iter(self._spent))]
            return True

    def adjust(self, key: str, change: Amount) -> None:
        with _lock:
            if key in self._spent:
                self._spent[key] = self._plus(key, change)

    def _plus(self, key: str, amount: Amount) -> Amount:
        spent = self._spent.get(key, Amount(0, 0))
        return Amount(spent.tokens + amount.tokens, spent.nano_usd + amount.nano_usd)

    def book(self, rate: RateLimit, max_wait: float) -> float | None:
        with _lock:
            now, starts = time.monotonic(), self._starts[rate.key]
            while starts and starts[0] <= now - RATE_WINDOW:
                starts.popleft()
            wait = 0.0 if len(starts) < rate.per_minute else starts[-rate.per_minute] + RATE_WINDOW - now
            if wait > max_wait:
                return None
            insort(starts, now + wait)  # Clients of one key may have different limits.
            return wait


def is_positive(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The most that judging may spend. Gates share it by holding the same object or the same store."""

    tokens: int | None = None
    usd: float | None = None
    per: Literal["minute", "hour", "day", "month"] | timedelta | None = None
    """Resets at each UTC boundary of this period. Without it, the budget never resets."""
    name: str = "default"
    """On one store, budgets with the same name and period are one budget."""
    ledger: MemoryLedger = field(default_factory=MemoryLedger, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        limits = [limit for limit in (self.tokens, self.usd) if limit is not None]
        if not limits or not all(map(is_positive, limits)):
            raise ConfigError("A Budget needs tokens=, usd= or both, each a positive number.")
        if isinstance(self.per, timedelta):
            if self.per < timedelta(seconds=1):
                raise ConfigError("A Budget's period must be at least one second.")
        elif self.per not in (None, "month", *_PERIODS):
            raise ConfigError("per must be 'minute', 'hour', 'day', 'month', a timedelta or None.")
        if not isinstance(self.name, str) or not self.name.isprintable() or not 0 < len(self.name) <= 200:
            raise ConfigError("A Budget's name must be 1 to 200 printable characters.")

    def __deepcopy__(self, memo: object) -> Self:
        return self  # A copy of the ledger would double the budget.

    @property
    def limit(self) -> Amount:
        return Amount(
            int(min(self.tokens, _UNLIMITED)) if self.tokens else _UNLIMITED,
            round(min(self.usd * NANO, _UNLIMITED)) if self.usd else _UNLIMITED,
        )

    def account(self, now: float) -> str:
        """The ledger key of the period that holds the Unix time `now`. Stores keep these keys."""
        if self.per is None:
            return f"{self.name}/total"
        if self.per == "month":
            return f"{self.name}/month/{datetime.fromtimestamp(now, UTC):%Y-%m}"
        seconds = self.per.total_seconds() if isinstance(self.per, timedelta) else _PERIODS[self.per]
        return f"{self.name}/{seconds:.15g}s/{int(now // seconds)}"
