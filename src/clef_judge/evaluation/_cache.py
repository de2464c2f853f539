"""Keeps the judge's answers on disk, so that no draft is paid for twice."""

import json
import os
import sqlite3
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from clef_judge._case import Case, Ruling
from clef_judge._errors import StoreError
from clef_judge._evidence import digest


@dataclass(frozen=True, slots=True)
class Cost:
    """What judging took when it was really done."""

    requests: int = 0
    tokens: int = 0
    seconds: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.requests + other.requests, self.tokens + other.tokens, self.seconds + other.seconds)


class RulingCache:
    """An SQLite file for one fingerprint. It holds hashes and probabilities, and no text."""

    def __init__(self, folder: str | os.PathLike[str] | None, fingerprint: Mapping[str, object]) -> None:
        # The pipeline wrote the drafts, which are in the key; its name changes no verdict on them.
        judging = {name: value for name, value in fingerprint.items() if name != "pipeline_version"}
        folder = Path(folder or os.environ.get("CLEF_JUDGE_CACHE") or user_cache_path("clef-judge"))
        self._path = folder / f"rulings-{digest(json.dumps(judging, sort_keys=True))[:32]}.sqlite"
        self._lock = threading.Lock()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
            self._db = sqlite3.connect(self._path, timeout=60, isolation_level=None, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from None
        # Spares a disk flush for each row. It is only speed, and two first runs at once can race for it.
        with suppress(StoreError):
            self._execute("PRAGMA journal_mode = WAL")
            self._execute("PRAGMA synchronous = NORMAL")
        try:
            self._execute("CREATE TABLE IF NOT EXISTS rulings (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
        except StoreError:
            self.close()
            raise

    def get(self, case: Case) -> tuple[dict[str, Ruling], Cost] | None:
        if not (found := self._execute("SELECT value FROM rulings WHERE key = ?", _key(case))):
            return None
        rulings, cost = json.loads(found[0])
        return {name: Ruling(r[0], r[1], tuple(r[2])) for name, r in rulings.items()}, Cost(**cost)

    def put(self, case: Case, rulings: Mapping[str, Ruling], cost: Cost) -> None:
        """Commit at once, so that a kill loses only the calls in flight."""
        plain = {name: [r.label, dict(r.probabilities), list(r.sources)] for name, r in rulings.items()}
        self._execute(
            "INSERT OR IGNORE INTO rulings VALUES (?, ?)", _key(case), json.dumps([plain, asdict(cost)])
        )

    def clear(self) -> None:
        self._execute("DELETE FROM rulings")

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _execute(self, statement: str, *values: str) -> Any:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def _unusable(self, error: Exception) -> StoreError:
        return StoreError(
            f"Cannot use the cache {self._path}: {error}. Delete it, or choose another --cache."
        )


def _key(case: Case) -> str:
    blocks = json.dumps([asdict(block) for block in case.blocks])
    return digest(case.kind, case.pack.question_sha256, case.pack.evidence_sha256, case.draft, blocks)
