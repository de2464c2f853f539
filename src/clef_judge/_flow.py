"""Logic is written once, as a generator that yields its I/O; two small drivers perform it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Generator
from typing import Any, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")


class Step(NamedTuple):
    """One piece of I/O. Without `acall`, the async driver runs `call` in a thread."""

    call: Callable[[], Any]
    acall: Callable[[], Awaitable[Any]] | None = None


Flow: TypeAlias = Generator[Step, Any, T]
"""Yields steps, is sent each step's result (or thrown its exception), and returns a `T`."""


def pause(seconds: float) -> Step:
    return Step(lambda: time.sleep(seconds), lambda: asyncio.sleep(seconds))


def drive(flow: Flow[T]) -> T:
    """Run `flow` to its end on this thread."""
    resume: Callable[[Any], Step] = flow.send
    value: Any = None
    while True:
        try:
            step = resume(value)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        finally:
            value = None  # A thrown exception would otherwise form a cycle with this frame.
        try:
            resume, value = flow.send, step.call()
        except BaseException as error:
            resume, value = flow.throw, error


async def adrive(flow: Flow[T]) -> T:
    """Run `flow` to its end without blocking the event loop."""
    resume: Callable[[Any], Step] = flow.send
    value: Any = None
    while True:
        try:
            step = resume(value)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        finally:
            value = None
        try:
            resume, value = flow.send, await (step.acall() if step.acall else asyncio.to_thread(step.call))
        except BaseException as error:  # Cancellation too, so that the flow's `with` blocks end in this task.
            resume, value = flow.throw, error


def within(deadline: float, step: Step) -> Step:
    """Give `step` until `deadline` (monotonic), then `TimeoutError`. A sync call cannot be interrupted."""

    async def acall() -> Any:
        async with asyncio.timeout(deadline - time.monotonic()):
            return await (step.acall() if step.acall else asyncio.to_thread(step.call))

    return Step(step.call, acall)


def bounded(deadline: float, flow: Flow[T]) -> Flow[T]:
    """Run `flow` with every one of its steps `within` the deadline."""
    resume: Callable[[Any], Step] = flow.send
    value: Any = None
    while True:
        try:
            step = resume(value)
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        try:
            resume, value = flow.send, (yield within(deadline, step))
        except BaseException as error:
            resume, value = flow.throw, error
