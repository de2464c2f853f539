"""Budgets and rate limits that every user of one store shares."""

from sqlalchemy import Connection, text

from clef_judge._budget import RATE_WINDOW, Amount, RateLimit
from clef_judge._evidence import digest
from clef_judge.store._backend import Backend

# The test and the addition are one statement, so no other charge can come between them.
_CHARGE = text("""
    INSERT INTO clef_budgets AS spent (account, tokens, nano_usd) VALUES (:account, :tokens, :nano_usd)
    ON CONFLICT (account) DO UPDATE
    SET tokens = spent.tokens + excluded.tokens, nano_usd = spent.nano_usd + excluded.nano_usd
    WHERE spent.tokens + excluded.tokens <= :max_tokens
      AND spent.nano_usd + excluded.nano_usd <= :max_nano_usd
""")
_ADJUST = text("""
    UPDATE clef_budgets SET tokens = tokens + :tokens, nano_usd = nano_usd + :nano_usd
    WHERE account = :account
""")
_NTH_LATEST = text("""
    SELECT starts_at FROM clef_requests WHERE rate_key = :key ORDER BY starts_at DESC LIMIT 1 OFFSET :later
""")
_EXPIRE = text("DELETE FROM clef_requests WHERE rate_key = :key AND starts_at <= :cutoff")
_BOOK = text("INSERT INTO clef_requests (rate_key, starts_at) VALUES (:key, :starts_at)")


class SharedLedger:
    """The `Ledger` protocol on a database. Each method raises `StoreError` if the database fails."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def charge(self, key: str, amount: Amount, limit: Amount) -> bool:
        if not amount.fits(limit):  # The statement does not test an account's first charge.
            return False
        values = {
            "account": key,
            **amount._asdict(),
            "max_tokens": limit.tokens,
            "max_nano_usd": limit.nano_usd,
        }
        return self._backend.write(lambda connection: connection.execute(_CHARGE, values).rowcount) == 1

    def adjust(self, key: str, change: Amount) -> None:
        values = {"account": key, **change._asdict()}
        self._backend.write(lambda connection: connection.execute(_ADJUST, values).close())

    def book(self, rate: RateLimit, max_wait: float) -> float | None:
        key = digest(rate.key)  # It may name an account or an address.

        def book_next_slot(connection: Connection) -> float | None:
            self._backend.lock(connection, key)
            now = self._backend.now(connection)
            blocking = connection.scalar(_NTH_LATEST, {"key": key, "later": rate.per_minute - 1})
            wait = 0.0 if blocking is None else max(0.0, float(blocking) + RATE_WINDOW - now)
            if wait > max_wait:
                return None
            connection.execute(_EXPIRE, {"key": key, "cutoff": now - RATE_WINDOW})
            connection.execute(_BOOK, {"key": key, "starts_at": now + wait})
            return wait

        return self._backend.write(book_next_slot)
