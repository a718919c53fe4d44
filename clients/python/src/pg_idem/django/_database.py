import json
from collections import namedtuple
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from asgiref.sync import async_to_sync, sync_to_async
from django.db import Error, connections, transaction

from .._database import Database, await_it
from .._statements import reject_transaction_end

_JSONB = 3802  # The type's OID. Django hands its values over as text.


class _Columns:
    """Makes a statement's rows into named tuples."""

    def __init__(self, description: Sequence[Any]) -> None:
        self.row: Any = namedtuple("Row", [column.name for column in description], rename=True)  # type: ignore[misc]
        self.is_json = [column.type_code == _JSONB for column in description]

    def read(self, values: Sequence[Any]) -> Any:
        pairs = zip(values, self.is_json, strict=True)
        return self.row._make([json.loads(value) if is_json and value else value for value, is_json in pairs])


# By statement, because a cursor is slow to describe its columns. The statements are few.
_columns: dict[str, _Columns] = {}


def _check_statement(execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: Any) -> Any:
    text = sql.as_string(context["connection"].connection) if hasattr(sql, "as_string") else sql
    reject_transaction_end(
        text.decode("latin-1") if isinstance(text, bytes) else text, transaction.TransactionManagementError
    )
    return execute(sql, params, many, context)


class DjangoDatabase(Database):
    marker = "%({})s"

    def __init__(self, using: str) -> None:
        self.using = using
        self.connection = connections[using]

    def rows(self, sql: str, parameters: dict[str, Any] | None = None) -> list[Any]:
        with self.connection.cursor() as cursor:
            if self.binds_on_server():
                # Django's default cursor would put tokens and request bodies into the statement's text.
                cursor.cursor.close()
                cursor.cursor = self.connection.Database.Cursor(self.connection.connection)
            cursor.execute(sql, parameters)
            if sql not in _columns:
                if cursor.description is None:
                    return []
                _columns[sql] = _Columns(cursor.description)
            return list(map(_columns[sql].read, cursor.fetchall()))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with transaction.atomic(self.using):
                yield
        except Error:
            # Django replaces a broken connection only between requests, and a worker has none.
            if not self.connection.in_atomic_block:
                self.connection.close_if_unusable_or_obsolete()
            raise

    def write(self, callback: Callable[..., Any], *arguments: Any) -> Any:
        # atomic() blocks the connection's commit() and rollback(), but not SQL that ends the transaction.
        with self.connection.execute_wrapper(_check_statement):
            return super().write(callback, *arguments)

    def binds_on_server(self) -> bool:
        return bool(self.connection.Database.__name__ == "psycopg")

    def owns_commit(self) -> bool:
        return bool(self.connection.get_autocommit())

    def wait(self, awaitable: Awaitable[Any]) -> Any:
        return async_to_sync(await_it)(awaitable)

    def run_blocking(self, function: Callable[[], Any]) -> Awaitable[Any]:
        return sync_to_async(function)()

    @contextmanager
    def open_another(self) -> Iterator[Database]:
        other = DjangoDatabase(self.using)
        try:
            yield other
        finally:
            other.connection.close()

    def release_connection(self) -> None:
        # Without a pool the connection belongs to this thread, and nobody else could use it.
        if self.connection.settings_dict["OPTIONS"].get("pool") and not self.connection.in_atomic_block:
            self.connection.close()
