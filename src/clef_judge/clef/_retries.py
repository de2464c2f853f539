"""Retry transient failures, with jitter, within a deadline."""

from collections.abc import Callable
from typing import TypeVar

import tenacity

from clef_judge._errors import JudgeError
from clef_judge._flow import Flow, pause

T = TypeVar("T")

_BACKOFF = tenacity.wait_random_exponential(multiplier=0.5, max=5)
_TRANSIENT = tenacity.retry_if_exception(lambda error: isinstance(error, JudgeError) and error.retryable)


def _wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return (getattr(error, "retry_after", None) or 0.0) + _BACKOFF(state)


def with_retries(attempt: Callable[[], Flow[T]], retries: int, seconds: float) -> Flow[T]:
    """Gives up at once, with the last error, if the next wait would end after `seconds`."""
    waits: list[float] = []  # tenacity picks the waits, and the flow's driver sleeps them.
    stop = tenacity.stop_after_attempt(retries + 1) | tenacity.stop_before_delay(seconds)
    for trial in tenacity.Retrying(sleep=waits.append, stop=stop, wait=_wait, retry=_TRANSIENT, reraise=True):
        if waits:
            yield pause(waits.pop())
        with trial:
            return (yield from attempt())
    raise AssertionError("tenacity raises when it stops")
