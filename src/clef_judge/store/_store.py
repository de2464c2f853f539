"""The store that gates write to and operators read."""

import heapq
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Self

from sqlalchemy import URL, ColumnElement, Row, Select, func, select

from clef_judge._budget import Ledger, is_positive
from clef_judge._errors import ConfigError, InputError, StoreError
from clef_judge._evidence import digest
from clef_judge._record import RunRecord
from clef_judge.store._document import FORMAT, from_document, to_document
from clef_judge.store._ledger import SharedLedger
from clef_judge.store._schema import ensure_schema, runs
from clef_judge.store._url import open_backend

# Long jobs work in short transactions, so that gates are never kept waiting behind one.
_IDS_AT_ONCE = 5000
_RECORDS_AT_ONCE = 200

_INSERT = runs.insert()
_RECORDS = select(runs.c.id, runs.c.record)


class Store:
    """Run records, budgets and rate limits in one database. Safe to share among threads, and across a fork.

    Args:
        url: `sqlite:///runs.db` or `postgresql://user:password@host/database`.
        timeout: Seconds to wait for a connection, a lock or a reply before raising `StoreError`.
        create: Make the SQLite file and the tables if they are absent.

    Raises:
        ConfigError: The URL is not one for SQLite or PostgreSQL.
        StoreError: The database cannot be opened, or a later release has upgraded it.
    """

    def __init__(self, url: str | URL, *, timeout: float = 10, create: bool = True) -> None:
        if not is_positive(timeout) or timeout > 86_400:
            raise ConfigError("timeout must be a positive number of seconds, up to a day.")
        self._backend = open_backend(url, timeout=timeout, create=create)
        self.ledger: Ledger = SharedLedger(self._backend)
        try:
            ensure_schema(self._backend, create=create)
        except StoreError:
            self.close()
            raise

    def save(self, record: RunRecord) -> None:
        """Return once `record` is committed, or raise `StoreError`."""
        row = self._backend.guarded(lambda: _to_row(record), "encode a run for")
        self._backend.write(lambda connection: connection.execute(_INSERT, row).close())

    def get(self, run_id: str) -> RunRecord | None:
        """The run with this id, or the only one whose id starts so. `InputError` if several do."""
        if not re.fullmatch(r"[0-9a-f]+", run_id):
            return None
        rows = self._rows(_RECORDS.where(runs.c.id == run_id))
        rows = rows or self._rows(_RECORDS.where(runs.c.id.startswith(run_id)).limit(2))
        if len(rows) > 1:
            raise InputError(f"Several runs have an id that starts with {run_id}. Give more of it.")
        return _from_row(rows[0]) if rows else None

    def latest(
        self,
        limit: int = 20,
        *,
        since: datetime | None = None,
        mode: str | None = None,
        status: str | None = None,
        passed: bool | None = None,
    ) -> list[RunRecord]:
        """Runs, newest first. `passed` is the verdict on a run's last draft, at the judge's threshold."""
        query = _RECORDS.where(*_matching(since, mode=mode, status=status, passed=passed))
        newest = query.order_by(runs.c.started_at.desc(), runs.c.id).limit(limit)
        return [_from_row(row) for row in self._rows(newest)]

    def sample(
        self, size: int, *, seed: int = 0, since: datetime | None = None, mode: str | None = None
    ) -> Iterator[RunRecord]:
        """Up to `size` runs, uniformly at random from those that had a draft, whatever their verdicts.

        Runs are ranked by a hash of seed and id, so a larger sample begins with the smaller one.
        """
        ids = self._ids(_matching(since, mode=mode, has_draft=True))
        chosen = heapq.nsmallest(size, ids, key=lambda run_id: digest(str(seed), run_id))
        for first in range(0, len(chosen), _RECORDS_AT_ONCE):
            batch = chosen[first : first + _RECORDS_AT_ONCE]
            found = {row.id: row for row in self._rows(_RECORDS.where(runs.c.id.in_(batch)))}
            yield from (_from_row(found[run_id]) for run_id in batch if run_id in found)

    def count(self, *, before: datetime | None = None) -> int:
        """How many runs there are, or how many `prune` would delete."""
        older = [runs.c.started_at < _utc(before)] if before else []
        return int(self._rows(select(func.count()).select_from(runs).where(*older))[0][0])

    def prune(self, *, before: datetime) -> int:
        """Delete the runs that started before `before`, and return how many. Budgets stay spent."""
        batch = select(runs.c.id).where(runs.c.started_at < _utc(before)).limit(_RECORDS_AT_ONCE)
        delete, total = runs.delete().where(runs.c.id.in_(batch)), 0
        while deleted := self._backend.write(lambda connection: connection.execute(delete).rowcount):
            total += deleted
        self._backend.forget_deleted()
        return total

    def close(self) -> None:
        """Close idle connections. Using the store again reopens them."""
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Store({self._backend.name!r})"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _rows(self, query: Select[Any]) -> Sequence[Row[Any]]:
        return self._backend.read(lambda connection: connection.execute(query).all())

    def _ids(self, conditions: list[ColumnElement[bool]]) -> Iterator[str]:
        query, last = select(runs.c.id).where(*conditions).order_by(runs.c.id).limit(_IDS_AT_ONCE), ""
        while page := self._rows(query.where(runs.c.id > last)):
            yield from (row.id for row in page)
            last = page[-1].id


def _utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC)  # SQLite drops the zone.


def _matching(since: datetime | None, **columns: object) -> list[ColumnElement[bool]]:
    conditions = [runs.c[name] == value for name, value in columns.items() if value is not None]
    return [*conditions, runs.c.started_at >= _utc(since)] if since else conditions


def _to_row(record: RunRecord) -> dict[str, object]:
    verdict = record.rounds[-1].verdict if record.rounds else None
    return {
        "id": record.outcome.run_id,
        "started_at": _utc(record.started_at),
        "mode": record.mode,
        "status": record.outcome.status.value,
        "reason": record.outcome.reason.value,
        "has_draft": record.pack is not None and bool(record.rounds),
        "passed": verdict and verdict.passed,
        "score": verdict and verdict.score,
        # ASCII, so that NULs, lone surrogates and the database's encoding do not matter.
        "record": json.dumps(to_document(record), separators=(",", ":")),
    }


def _from_row(row: Row[Any]) -> RunRecord:
    with suppress(ValueError, LookupError, TypeError):
        if (document := json.loads(row.record))["format"] <= FORMAT:
            return from_document(document)
    raise StoreError(f"Run {row.id} is damaged, or a later release wrote it. Try upgrading clef-judge.")
