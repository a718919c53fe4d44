"""What the package needs of an ORM.

All logic is written once, as blocking code. With an AsyncSession it runs in SQLAlchemy's greenlet, where a
blocking call gives way to the event loop.
"""

import functools
import inspect
import json
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta
from typing import Any
from uuid import UUID

from .errors import IdemError

type Id = str | int | UUID

# The functions that take a live token, which must not appear in the text of a statement.
_TOKEN_FUNCTIONS = frozenset(["check_token", "consume_token"])

_ERRORS = {error.sqlstate: error for error in IdemError.__subclasses__()}


def sqlstate_of(error: BaseException) -> str:
    """Reads a driver's error, or an ORM's wrapper of one. An error that it merely caused has no SQLSTATE."""
    cause = error.__cause__
    django_wraps = cause is not None and cause.args == error.args
    for link in error, cause if django_wraps else getattr(error, "orig", None):
        if sqlstate := getattr(link, "sqlstate", None) or getattr(link, "pgcode", None):
            return str(sqlstate)
    return ""


def as_idem_error(error: BaseException) -> IdemError | None:
    kind = _ERRORS.get(sqlstate_of(error))
    return kind(str(error)) if kind else None


def id_text(value: Id, what: str) -> str:
    """Refuses other types, whose str() may be the same for strangers, or differ between retries."""
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        raise TypeError(f"{what} must be a str, an int or a UUID, not {type(value).__name__}")
    return str(value)


async def await_it(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


@functools.lru_cache(256)
def _call_sql(marker: str, function: str, count: int, names: tuple[str, ...]) -> str:
    if not all(name.isidentifier() for name in (function, *names)):
        raise ValueError(f"idem has no function {function!r} with arguments {names}")
    labels = [""] * count + [f'"{name}" => ' for name in names]
    arguments = ", ".join(label + marker.format(f"p{n}") for n, label in enumerate(labels))
    return f"SELECT * FROM idem.{function}({arguments})"


class Database(ABC):
    marker: str  # How a statement names a parameter, as a format.

    @abstractmethod
    def rows(self, sql: str, parameters: dict[str, Any] | None = None) -> list[Any]:
        """Returns named tuples, with jsonb decoded."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]:
        """Commits at the end, or rolls back after an exception."""

    @abstractmethod
    def owns_commit(self) -> bool:
        """Says whether a transaction() that began now would end in a real COMMIT."""

    @abstractmethod
    def binds_on_server(self) -> bool:
        """Says whether rows() sends parameters separately from the statement, which psycopg2 cannot."""

    @abstractmethod
    def wait(self, awaitable: Awaitable[Any]) -> Any: ...

    @abstractmethod
    def run_blocking(self, function: Callable[[], Any]) -> Awaitable[Any]:
        """The inverse of wait(): lets the awaitable call blocking code that uses this database."""

    @abstractmethod
    def open_another(self) -> AbstractContextManager["Database"]:
        """Gives the calling thread or task a connection of its own."""

    def reject_autocommit(self) -> None:  # noqa: B027
        """Raises if each statement inside transaction() would commit by itself."""

    def release_connection(self) -> None:  # noqa: B027
        """Returns the connection to its pool, unless the end of a transaction has done so."""

    @contextmanager
    def repeat_in_background(self, seconds: float, action: Callable[["Database"], bool]) -> Iterator[None]:
        """During the block, calls action at that interval on another connection, until it returns false."""
        ended = threading.Event()

        def repeat() -> None:
            while not ended.wait(seconds) and self._call_on_another(action):
                pass

        threading.Thread(target=repeat, daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def _call_on_another(self, action: Callable[["Database"], bool]) -> bool:
        with self.open_another() as other:
            return action(other)

    def write(self, callback: Callable[..., Any], *arguments: Any) -> Any:
        """Runs a user's function that may write in the current transaction."""
        return self.resolve(callback(*arguments))

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def resolve(self, result: Any) -> Any:
        return self.wait(result) if inspect.isawaitable(result) else result

    def call(self, function: str, /, *positional: Any, **named: Any) -> Any:
        if function in _TOKEN_FUNCTIONS and not self.binds_on_server():
            raise NotImplementedError(
                f"idem.{function} needs psycopg 3 or asyncpg: psycopg2 would put the token into the "
                "statement's text, where pg_stat_activity and the server's log show it"
            )
        values = (*positional, *named.values())
        rows = self.rows(
            _call_sql(self.marker, function, len(positional), tuple(named)),
            {f"p{n}": json.dumps(v) if isinstance(v, dict) else v for n, v in enumerate(values)},
        )
        if len(rows) > 1:
            raise ValueError(f"idem.{function} returned several rows: use a query of your own")
        return rows[0] if rows else None

    def once(self, scope: str, key: Id, handle: Callable[..., object], ttl: timedelta | None) -> bool:
        options = {} if ttl is None else {"ttl": ttl}
        with self.transaction():
            new: bool = self.call("once", scope, id_text(key, "the key"), **options).once
            if new:
                self.write(handle)
                # If the handler caught a database error, COMMIT would roll back in silence. This raises.
                self.rows("SELECT 1 AS alive")
        return new
