"""The store's tables and their version.

Every later release must open these. To change them, raise `VERSION`, upgrade older stores in `ensure_schema`,
and add a fixture beside tests/store/version_1.sql.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    DateTime,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    inspect,
    select,
)

from clef_judge._errors import StoreError
from clef_judge.store._backend import Backend

VERSION = 1

_metadata = MetaData()

_versions = Table("clef_schema", _metadata, Column("version", Integer, primary_key=True, autoincrement=False))

runs = Table(
    "clef_runs",
    _metadata,
    Column("id", Text, primary_key=True),
    Column("started_at", DateTime(timezone=True), nullable=False, index=True),
    Column("mode", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("has_draft", Boolean, nullable=False),
    Column("passed", Boolean),
    Column("score", Double),
    Column("record", Text, nullable=False),  # Last, so that SQLite reads the others without loading it.
)

Table(
    "clef_budgets",
    _metadata,
    Column("account", Text, primary_key=True),
    Column("tokens", BigInteger, nullable=False),
    Column("nano_usd", BigInteger, nullable=False),
)

Table(
    "clef_requests",
    _metadata,
    Column("rate_key", Text, nullable=False),
    Column("starts_at", Double, nullable=False),
    Index("ix_clef_requests_rate_key_starts_at", "rate_key", "starts_at"),
)


def ensure_schema(backend: Backend, *, create: bool) -> None:
    """Raise `StoreError` unless the store has tables that this release can use, or can be given them."""

    def create_once(connection: Connection) -> int:
        backend.lock(connection, "schema")
        if (made_meanwhile := _version(connection)) is not None:
            return made_meanwhile
        _metadata.create_all(connection, checkfirst=False)
        connection.execute(_versions.insert(), {"version": VERSION})
        return VERSION

    # Read first, so that a role with no right to create tables can use those that exist.
    if (version := backend.read(_version)) is None:
        if not create:
            raise StoreError(f"{backend.name} is not a clef-judge store: no gate has used it. Check the URL.")
        version = backend.write(create_once)
    if version > VERSION:
        raise StoreError(
            f"The store {backend.name} has schema version {version}, and this release reads up to {VERSION}. "
            "Upgrade clef-judge."
        )


def _version(connection: Connection) -> int | None:
    if not inspect(connection).has_table(_versions.name):
        return None
    return int(connection.execute(select(_versions.c.version)).scalar_one())
