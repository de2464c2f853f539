"""SQLite: one private file, shared by the processes of one host."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from sqlalchemy import Connection, StaticPool, create_engine
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_random

from clef_judge._errors import StoreError
from clef_judge.store._backend import Backend

_MEMORY = ":memory:"

_backends: "weakref.WeakSet[SQLite]" = weakref.WeakSet()
_backends_lock = threading.Lock()
_held_for_fork: list["SQLite"] = []


class SQLite(Backend):
    """Threads take turns on one connection, since SQLite's own queue for writers sleeps and is unfair."""

    def __init__(self, path: str, *, timeout: float, create: bool) -> None:
        # Absolute, so that the store stays put when the process changes directory.
        self._path = path if path == _MEMORY else os.path.realpath(os.path.expanduser(path))
        self.name = f"sqlite:///{self._path}"
        self._timeout = timeout
        self._turn = threading.Lock()
        self._file: tuple[int, int] | None = None
        connect = partial(_connect, self._path, timeout, create)
        self._engine = create_engine("sqlite://", creator=connect, poolclass=StaticPool, hide_parameters=True)
        # Not at exit, when observed runs may still be on their way here.
        weakref.finalize(self, self._engine.dispose).atexit = False
        with _backends_lock:
            if create and path != _MEMORY:
                self.guarded(self._create_file, "create")
            _backends.add(self)

    def _create_file(self) -> None:
        # SQLite gives its -wal and -shm files the mode of this one. An existing file is never opened here,
        # because closing any descriptor of it would drop this process's SQLite locks.
        with suppress(FileExistsError):
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        if not self._turn.acquire(timeout=self._timeout):
            raise StoreError(f"The store {self.name} stayed busy for {self._timeout:g} seconds.")
        try:
            self._follow_file()
            with self._engine.begin() as connection:
                yield connection
        finally:
            self._turn.release()

    def _follow_file(self) -> None:
        """SQLite would go on writing to a file that was deleted or replaced, and report success."""
        if self._path != _MEMORY:
            status = os.stat(self._path)
            if (file := (status.st_dev, status.st_ino)) != self._file:
                self._engine.dispose()
                self._file = file

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        with self._connection() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    def lock(self, connection: Connection, name: str) -> None:
        """A writer already has the whole file."""

    def now(self, connection: Connection) -> float:
        return time.time()

    def explain(self, error: BaseException) -> str:
        if isinstance(error, OSError) and error.strerror:
            return error.strerror
        # SQLite's own messages never quote a value; those of Python's module, which have no code, can.
        return str(error) if hasattr(error, "sqlite_errorcode") else type(error).__name__

    def forget_deleted(self) -> None:
        def empty_the_log() -> None:
            with self._connection() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()

        self.guarded(empty_the_log, "write to")

    def close(self) -> None:
        with self._turn:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._path != _MEMORY:
            self._engine.dispose()


def _connect(path: str, timeout: float, create: bool) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout, isolation_level=None, check_same_thread=False)
    try:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")
        if create and connection.execute("PRAGMA page_count").fetchone() == (0,):
            # Of two processes that switch a new file at once, one is refused without waiting.
            Retrying(
                retry=retry_if_exception(_is_busy),
                stop=stop_after_delay(timeout),
                wait=wait_random(0, 0.05),
                reraise=True,
            )(connection.execute, "PRAGMA journal_mode = WAL").close()
    except BaseException:
        connection.close()
        raise
    return connection


def _is_busy(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _disconnect_before_fork() -> None:
    """A child would inherit SQLite's belief that it holds the parent's locks, and so lose its own writes."""
    _backends_lock.acquire()
    for backend in list(_backends):
        backend._turn.acquire()
        _held_for_fork.append(backend)
        backend._disconnect()


def _resume_after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop()._turn.release()
    _backends_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_disconnect_before_fork, after_in_parent=_resume_after_fork, after_in_child=_resume_after_fork
    )
