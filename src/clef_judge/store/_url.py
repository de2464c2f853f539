"""From a URL to its backend. No message repeats the URL, which may hold a password."""

from contextlib import suppress

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from clef_judge._errors import ConfigError
from clef_judge._extras import require
from clef_judge.store._backend import Backend
from clef_judge.store._sqlite import SQLite

_EXAMPLES = "'sqlite:///runs.db' or 'postgresql://user:password@host/database'"


def open_backend(url: str | URL, *, timeout: float, create: bool) -> Backend:
    parsed = _parse(url)
    if parsed.drivername in ("sqlite", "sqlite+pysqlite"):
        if not parsed.database or parsed.host or parsed.username or parsed.query:
            raise ConfigError(
                "A SQLite store is 'sqlite:///relative/path.db' or 'sqlite:////absolute/path.db', "
                "with no host and no options."
            )
        return SQLite(parsed.database, timeout=timeout, create=create)
    # Whichever driver an application's own URL names, the store connects with psycopg 3.
    if parsed.get_backend_name() in ("postgresql", "postgres"):
        if isinstance(url, str) and url.count("@") > 1:  # The password's tail would be taken for the host.
            raise ConfigError("The store's URL has more than one '@'. Write those in a password as %40.")
        require("store", "psycopg")
        from clef_judge.store._postgres import PostgreSQL

        with suppress(ArgumentError):
            return PostgreSQL(parsed, timeout=timeout)
        raise ConfigError("The store's URL has a host or port that cannot be read.")
    raise ConfigError(f"The store must be SQLite or PostgreSQL, such as {_EXAMPLES}.")


def _parse(url: str | URL) -> URL:
    with suppress(ArgumentError, ValueError):
        return make_url(url)
    raise ConfigError(f"The store must be a URL, such as {_EXAMPLES}.")
