"""The bounded background queue that judges answers in `"observe"` mode."""

import atexit
import logging
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from functools import cache

from clef_judge._trace import harmless

logger = logging.getLogger("clef_judge")

_WORKERS = 8
_EXIT_WAIT = 30.0
_observers: "weakref.WeakSet[Observer]" = weakref.WeakSet()


class Observer:
    """Workers start on demand and end when the queue is empty, so an idle gate holds no thread."""

    def __init__(self, capacity: int, label: str = "observe") -> None:
        self._capacity = capacity
        self._label = label
        self._reset()
        _observers.add(self)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._jobs: deque[Callable[[], object]] = deque()
        self._workers = self._unfinished = self.dropped = 0

    def submit(self, job: Callable[[], object]) -> None:
        _flush_when_this_worker_process_ends(os.getpid())
        with self._changed:
            if self._unfinished < self._capacity and self._ensure_worker():
                self._jobs.append(job)
                self._unfinished += 1
                return
            self.dropped = dropped = self.dropped + 1
        if dropped.bit_count() == 1:  # Ever more rarely, so as not to flood the log.
            logger.warning("The %s queue is full; %d runs dropped so far.", self._label, dropped)

    def flush(self, timeout: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._unfinished, timeout)

    def _ensure_worker(self) -> bool:
        """False if no thread runs and none can start. A job queued then would keep `flush` waiting."""
        if self._workers < _WORKERS:
            with harmless(f"Starting a thread for the {self._label} queue"):
                threading.Thread(target=self._work, name="clef-judge-observer", daemon=True).start()
                self._workers += 1
        return self._workers > 0

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._jobs:
                    self._workers -= 1
                    return
                job = self._jobs.popleft()
            try:
                job()
            except BaseException as error:  # Even a hook's SystemExit must not leave the counts wrong.
                logger.warning("A run in the %s queue raised %s.", self._label, type(error).__name__)
            with self._changed:
                self._unfinished -= 1
                self._changed.notify_all()


@atexit.register
def _flush_at_exit() -> None:
    deadline = time.monotonic() + _EXIT_WAIT
    # Again and again, since a run in one queue may add work to another.
    while busy := [observer for observer in list(_observers) if observer._unfinished]:
        if not busy[0].flush(deadline - time.monotonic()):
            for observer in busy:
                logger.warning("Exiting with %d runs in the %s queue.", observer._unfinished, observer._label)
            return


@cache
def _flush_when_this_worker_process_ends(pid: int) -> None:
    """`multiprocessing` ends a forked worker without running `atexit`."""
    if (multiprocessing := sys.modules.get("multiprocessing")) and multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, _flush_at_exit, exitpriority=0)


def _forget_the_parents_work() -> None:
    for observer in _observers:
        observer._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_work)
