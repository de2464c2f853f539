"""Keeps run records, budgets and rate limits in SQLite or PostgreSQL."""

from clef_judge._extras import require

require("store", "sqlalchemy")

from clef_judge.store._store import Store  # noqa: E402

__all__ = ["Store"]
