"""The bounded background queue that judges answers in `"observe"` mode."""

import atexit
import logging
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable

from clef_judge._trace import harmless

logger = logging.getLogger("clef_judge")

_WORKERS = 8
_EXIT_WAIT = 30.0
_observers: "weakref.WeakSet[Observer]" = weakref.WeakSet()


class Observer:
    """Workers start on demand and end when the queue is empty, so an idle gate holds no thread."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._reset()
        _observers.add(self)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._jobs: deque[Callable[[], object]] = deque()
        self._workers = self._unfinished = self.dropped = 0

    def submit(self, job: Callable[[], object]) -> None:
        with self._changed:
            if self._unfinished >= self._capacity:
                self.dropped += 1
                if self.dropped.bit_count() == 1:  # Ever more rarely, so as not to flood the log.
                    logger.warning("The observe queue is full; %d runs dropped so far.", self.dropped)
                return
            self._jobs.append(job)
            self._unfinished += 1
            if self._workers < _WORKERS:
                with harmless("Starting an observer thread"):
                    threading.Thread(target=self._work, name="clef-judge-observer", daemon=True).start()
                    self._workers += 1

    def flush(self, timeout: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._unfinished, timeout)

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._jobs:
                    self._workers -= 1
                    return
                job = self._jobs.popleft()
            with harmless("An observed run"):
                job()
            with self._changed:
                self._unfinished -= 1
                self._changed.notify_all()


@atexit.register
def _flush_at_exit() -> None:
    for observer in list(_observers):
        if not observer.flush(_EXIT_WAIT):
            logger.warning("Exiting with %d observed runs not recorded.", observer._unfinished)


def _forget_the_parents_work() -> None:
    for observer in _observers:
        observer._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_work)
