"""PostgreSQL: one store for many hosts."""

import hashlib
import math
import os
import time
import weakref
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, text

from clef_judge.store._backend import Backend

# Set for each transaction, not each session, so that they hold behind a pooler such as PgBouncer.
# The second frees the locks of a client that froze while holding them.
_BOUND_WAITS = text(
    "SELECT set_config('statement_timeout', :ms, true),"
    " set_config('idle_in_transaction_session_timeout', :ms, true)"
)
_LOCK = text("SELECT pg_advisory_xact_lock(:key)")
_NOW = text("SELECT CAST(extract(epoch FROM clock_timestamp()) AS double precision)")

# The client waits this much longer than the server, so that a server that can still cancel does so first.
_GRACE = 1.0
_CONNECTIONS = 8

_engines: "weakref.WeakSet[Engine]" = weakref.WeakSet()


class _ImpatientConnection(psycopg.Connection[Any]):
    """Gives up on a server that keeps its socket open and says nothing, which no libpq setting does."""

    patience: float

    def wait(self, gen: Generator[Any, Any, Any], *args: Any, **kwargs: Any) -> Any:
        return super().wait(self._timed(gen), *args, **kwargs)

    def _timed(self, operation: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        # psycopg resumes a waiting operation several times a second, with nothing ready.
        heard, ready = time.monotonic(), None
        while True:
            try:
                wanted = operation.send(ready)
            except StopIteration as finished:
                return finished.value
            if ready := (yield wanted):
                heard = time.monotonic()
            elif time.monotonic() - heard > self.patience:
                self.pgconn.finish()
                raise psycopg.OperationalError("the server stopped answering")


class PostgreSQL(Backend):
    def __init__(self, url: URL, *, timeout: float) -> None:
        self.name = url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)
        self._milliseconds = str(math.ceil(timeout * 1000))
        defaults = {"connect_timeout": str(math.ceil(timeout)), "fallback_application_name": "clef-judge"}
        self._engine = create_engine(
            url.set(drivername="postgresql+psycopg", query={**defaults, **url.query}),
            isolation_level="READ COMMITTED",  # What is read after taking a lock must be current.
            pool_pre_ping=True,
            pool_size=_CONNECTIONS,
            max_overflow=0,
            pool_timeout=timeout,
            hide_parameters=True,
        )

        @event.listens_for(self._engine, "do_connect")
        def connect(dialect: object, record: object, args: Any, options: Any) -> _ImpatientConnection:
            # Whatever the URL says, locks need transactions, and not every pooler keeps prepared statements.
            fixed = {"autocommit": False, "prepare_threshold": None}
            connection = _ImpatientConnection.connect(*args, **options | fixed)
            connection.patience = timeout + _GRACE
            return connection

        _engines.add(self._engine)
        # Not at exit, when observed runs may still be on their way here.
        weakref.finalize(self, self._engine.dispose).atexit = False

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            connection.execute(_BOUND_WAITS, {"ms": self._milliseconds})
            yield connection

    def lock(self, connection: Connection, name: str) -> None:
        key = hashlib.sha256(f"clef-judge/{name}".encode()).digest()[:8]
        connection.execute(_LOCK, {"key": int.from_bytes(key, signed=True)})

    def now(self, connection: Connection) -> float:
        return float(connection.execute(_NOW).scalar_one())

    def explain(self, error: BaseException) -> str:
        if isinstance(error, exc.TimeoutError):
            return "every connection stayed busy"
        if isinstance(error, psycopg.errors.QueryCanceled):
            return "it stayed locked or busy for too long"
        if not isinstance(error, psycopg.Error):
            return type(error).__name__
        if error.sqlstate:  # The server's words about a statement can quote a row.
            return f"{type(error).__name__} (SQLSTATE {error.sqlstate})"
        # The client's words about a connection name its host, user and options, but not its password.
        about_connection = isinstance(error, psycopg.OperationalError | psycopg.ProgrammingError)
        return " ".join(str(error).partition("\n")[0].split()) if about_connection else type(error).__name__

    def forget_deleted(self) -> None:
        """Left to the server's autovacuum."""

    def close(self) -> None:
        self._engine.dispose()


def _leave_the_parents_connections() -> None:
    for engine in _engines:
        engine.dispose(close=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_parents_connections)
