"""What differs between databases. Everything else in the store is the same code for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

from sqlalchemy import Connection

from clef_judge._errors import StoreError

T = TypeVar("T")


class Backend(ABC):
    name: str
    """The store's URL without its secrets."""

    def read(self, action: Callable[[Connection], T]) -> T:
        return self._transact(action, write=False)

    def write(self, action: Callable[[Connection], T]) -> T:
        return self._transact(action, write=True)

    def _transact(self, action: Callable[[Connection], T], *, write: bool) -> T:
        def work() -> T:
            with self.transaction(write=write) as connection:
                return action(connection)

        return self.guarded(work, "write to" if write else "read")

    def guarded(self, work: Callable[[], T], verb: str) -> T:
        """Do `work`, and turn whatever goes wrong into a `StoreError` that is safe to log."""
        try:
            return work()
        except StoreError:
            raise
        except Exception as error:
            cause = self.explain(getattr(error, "orig", None) or error)
        # Raised out here so that the driver's error, which can quote a row, is not even its context.
        raise StoreError(f"Cannot {verb} the store {self.name}: {cause.rstrip('.')}.")

    @abstractmethod
    def transaction(self, *, write: bool) -> AbstractContextManager[Connection]:
        """Commits if it is left normally. Every wait in it is bounded."""

    @abstractmethod
    def lock(self, connection: Connection, name: str) -> None:
        """Keep out every other writer that locks `name`, until this transaction ends."""

    @abstractmethod
    def now(self, connection: Connection) -> float:
        """Unix time, on a clock that all users of the store share."""

    @abstractmethod
    def explain(self, error: BaseException) -> str:
        """The cause of `error`, with no password and no stored text."""

    @abstractmethod
    def forget_deleted(self) -> None:
        """Clear deleted rows out of the database's files, as far as that is ours to do."""

    @abstractmethod
    def close(self) -> None:
        """Close idle connections. The next transaction opens a new one."""
