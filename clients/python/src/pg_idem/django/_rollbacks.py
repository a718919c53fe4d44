"""Django has on_commit, but nothing for a rollback."""

from collections.abc import Callable
from typing import Any

_IN_ERROR = 3  # libpq's status of a transaction that has failed.


class _Watcher:
    """Stands in front of the methods that end one connection's transactions and savepoints."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self.callbacks: list[Callable[[], None]] = []
        self.marks: dict[str, int] = {}  # How many callbacks came before each savepoint.
        self.original = {}
        for name in "savepoint", "savepoint_rollback", "commit", "rollback", "close":
            self.original[name] = getattr(connection, name)
            setattr(connection, name, getattr(self, name))

    def savepoint(self) -> Any:
        sid = self.original["savepoint"]()
        if self.callbacks:
            self.marks[sid] = len(self.callbacks)
        return sid

    def savepoint_rollback(self, sid: str) -> None:
        self._undo(self.marks.get(sid, 0))
        self.original["savepoint_rollback"](sid)

    def commit(self) -> None:
        # The COMMIT of a transaction that has failed rolls back in silence.
        if self.callbacks and self.connection.connection.info.transaction_status == _IN_ERROR:
            self._undo()
        self.original["commit"]()
        self.callbacks.clear()
        self.marks.clear()

    def rollback(self) -> None:
        self._undo()
        self.original["rollback"]()

    def close(self) -> None:
        self._undo()
        self.original["close"]()

    def _undo(self, mark: int = 0) -> None:
        while len(self.callbacks) > mark:
            self.callbacks.pop()()
        if mark == 0:
            self.marks.clear()


def on_rollback(connection: Any, callback: Callable[[], None]) -> None:
    """Calls back if the statement that the connection has just run is rolled back."""
    if connection.vendor != "postgresql" or connection.get_autocommit():
        return
    if not hasattr(connection, "pg_idem_watcher"):
        connection.pg_idem_watcher = _Watcher(connection)
    connection.pg_idem_watcher.callbacks.append(callback)
