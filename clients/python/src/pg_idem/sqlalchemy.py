"""idem for SQLAlchemy.

A function that takes a session takes an AsyncSession too, and must then be awaited. A function of yours that
writes is given the session as its first argument.
"""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Concatenate, Protocol, Unpack, overload
from weakref import WeakKeyDictionary, ref

from sqlalchemy import Connection, Engine, MetaData, event, inspect, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import InvalidRequestError
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, async_session
from sqlalchemy.orm import Mapped, Mapper, Session, SessionTransaction, declared_attr, mapped_column
from sqlalchemy.orm.attributes import flag_modified
from sqlalchemy.util import await_, greenlet_spawn

from . import _testing
from ._database import Database, Id, as_idem_error
from ._queue import EnqueueOptions, Queue, enqueue_message
from ._queue_worker import QueueWorker, QueueWorkerOptions
from ._sqlalchemy_runtime import create_runtime
from ._statements import reject_transaction_end
from ._webhooks import EventOutcome, Webhook
from ._worker import WorkerOptions, run_worker
from ._workflow import Recoverable, Workflow

__all__ = [
    "Versioned",
    "apply_event",
    "call",
    "enqueue",
    "install",
    "load_fixtures",
    "once",
    "recover",
    "reset",
    "run_workflow",
    "work",
]

_text = functools.lru_cache(256)(text)


_guarded_sessions: WeakKeyDictionary[Connection, ref[Session]] = WeakKeyDictionary()


def _is_held(session: Session | None) -> bool:
    """Says whether the session is inside holding_commits()."""
    return session is not None and "commit" in vars(session)


@event.listens_for(Session, "after_begin")
def _guard_connection(session: Session, _transaction: object, connection: Connection) -> None:
    """Makes the connection reject the end of its transaction whenever the session is held."""
    if _is_held(session):
        _guarded_sessions[connection] = ref(session)


# On the class, because adding a listener to each connection would cost almost as much as a statement.
@event.listens_for(Engine, "before_cursor_execute", retval=True)
def _check_statement(
    connection: Connection, _cursor: object, sql: str, parameters: object, _context: object, _many: bool
) -> tuple[str, object]:
    if (get_session := _guarded_sessions.get(connection)) and _is_held(get_session()):
        reject_transaction_end(sql, InvalidRequestError)
    return sql, parameters


@event.listens_for(Engine, "commit")
def _check_commit(connection: Connection) -> None:
    _check_statement(connection, None, "COMMIT", None, None, False)


class SessionDatabase(Database):
    marker = ":{}"

    def __init__(self, session: Session) -> None:
        self.session = session

    def rows(self, sql: str, parameters: dict[str, Any] | None = None) -> list[Any]:
        self.session.flush()
        result = self.session.connection().execute(_text(sql), parameters)
        return list(result.all()) if result.returns_rows else []

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if _is_held(self.session):
            with self.session.begin_nested():
                yield
            return
        try:
            yield
            self.session.commit()
        except BaseException:
            self.session.rollback()
            raise

    @contextmanager
    def holding_commits(self) -> Iterator[None]:
        """Prevents a user's function from committing: commit() only flushes, and begin() is a savepoint.

        rollback() is allowed, because a failed flush needs it. Nothing can be committed after it.
        """
        session = self.session
        if _is_held(session):
            yield
            return
        connection = session.connection()
        vars(session).update(commit=session.flush, begin=lambda nested=True: Session.begin(session, True))
        try:
            _guard_connection(session, None, connection)
            yield
        finally:
            del vars(session)["commit"], vars(session)["begin"]

    def binds_on_server(self) -> bool:
        return self.session.get_bind().dialect.driver != "psycopg2"

    def reject_autocommit(self) -> None:
        if getattr(self.session.connection().connection.dbapi_connection, "autocommit", False):
            raise InvalidRequestError("a transaction step cannot run with the isolation level AUTOCOMMIT")

    def owns_commit(self) -> bool:
        # A session that is bound to a connection may have joined that connection's transaction.
        return not _is_held(self.session) and not isinstance(self.session.get_bind(), Connection)

    def wait(self, awaitable: Awaitable[Any]) -> Any:
        return await_(awaitable)

    def run_blocking(self, function: Callable[[], Any]) -> Awaitable[Any]:
        return greenlet_spawn(function)

    @contextmanager
    def open_another(self) -> Iterator[Database]:
        with Session(self.session.get_bind().engine) as session:
            yield SessionDatabase(session)

    @contextmanager
    def repeat_in_background(self, seconds: float, action: Callable[[Database], bool]) -> Iterator[None]:
        if not async_session(self.session):
            with super().repeat_in_background(seconds, action):
                yield
            return

        async def repeat() -> None:
            await asyncio.sleep(seconds)
            # The shield keeps the cancellation below from interrupting a statement.
            while await asyncio.shield(greenlet_spawn(self._call_on_another, action)):
                await asyncio.sleep(seconds)

        task = asyncio.create_task(repeat())
        try:
            yield
        finally:
            task.cancel()

    def write(self, callback: Callable[..., Any], *arguments: Any) -> Any:
        transaction = self.session.get_transaction() or self.session.begin()
        with self.holding_commits():
            result = super().write(callback, async_session(self.session) or self.session, *arguments)
        self.require(transaction)
        return result

    def require(self, transaction: SessionTransaction | None) -> None:
        if self.session.get_transaction() is not transaction:
            raise InvalidRequestError(
                "the transaction was rolled back by a function that then reported success"
            )

    def sleep(self, seconds: float) -> None:
        if async_session(self.session):
            self.wait(asyncio.sleep(seconds))
        else:
            super().sleep(seconds)


class _SessionFunction[**P, R](Protocol):
    @overload
    def __call__(self, session: Session, /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def __call__(
        self, session: AsyncSession, /, *args: P.args, **kwargs: P.kwargs
    ) -> Coroutine[Any, Any, R]: ...


def _also_async[**P, R](function: Callable[Concatenate[Session, P], R]) -> _SessionFunction[P, R]:
    @functools.wraps(function)
    def wrapper(session: Session | AsyncSession, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(session, AsyncSession):
            return session.run_sync(function, *args, **kwargs)
        return function(session, *args, **kwargs)

    return wrapper


def install(engine: Engine | AsyncEngine) -> None:
    """Makes the engine raise idem's errors as the exceptions of pg_idem.errors."""
    event.listen(
        engine.sync_engine if isinstance(engine, AsyncEngine) else engine, "handle_error", _translate
    )


def _translate(context: ExceptionContext) -> BaseException | None:
    return as_idem_error(context.original_exception)


@_also_async
def call(session: Session, function: str, /, *positional: Any, **named: Any) -> Any:
    """Calls one of idem's functions, and returns its row. A dict is passed as JSON."""
    return SessionDatabase(session).call(function, *positional, **named)


@_also_async
def apply_event(
    session: Session, /, webhook: Webhook, key: Id, subject: Id, sequence: int, state: str
) -> EventOutcome:
    """Applies an event and commits. Raises IllegalTransition if it is early, and must be redelivered."""
    return webhook.apply(SessionDatabase(session), key, subject, sequence, state)


@_also_async
def once(
    session: Session, /, scope: str, key: Id, handle: Callable[[Any], object], ttl: timedelta | None = None
) -> bool:
    """Calls handle(session) and commits, unless this key has been handled. Says whether it did."""
    return SessionDatabase(session).once(scope, key, handle, ttl)


@_also_async
def run_workflow(
    session: Session, /, workflow: Workflow, key: Id, workflow_input: Any = None, caller: Id | None = None
) -> Any:
    """Runs a workflow once for key, and returns its result, which is the same for every duplicate."""
    return workflow.run(SessionDatabase(session), key, workflow_input, caller)


@_also_async
def recover(session: Session, /, workflow: Recoverable, **options: Unpack[WorkerOptions]) -> None:
    """Finishes the runs of a workflow or an OutsideCall that are due, until SIGTERM or SIGINT."""
    run_worker(SessionDatabase(session), workflow.recover_one, **options)


@_also_async
def enqueue(
    session: Session, /, queue: str, key: str, payload: Any, **options: Unpack[EnqueueOptions]
) -> bool:
    """Queues a message, if the session commits. False if the queue has that key already."""
    return enqueue_message(SessionDatabase(session), queue, key, payload, options)


@_also_async
def work(session: Session, /, queue: Queue, **options: Unpack[QueueWorkerOptions]) -> None:
    """Handles the queue's messages, until SIGTERM or SIGINT."""
    runtime = create_runtime(session, SessionDatabase, options.get("concurrency", 1))
    QueueWorker(SessionDatabase(session), runtime, queue, **options).run()


@_also_async
def reset(session: Session, /, metadata: MetaData) -> None:
    """Empties idem and the metadata's tables, and commits. Only a test database allows it."""
    db = SessionDatabase(session)
    with db.transaction():
        db.call("reset")
        quote = session.get_bind().dialect.identifier_preparer.format_table
        if tables := ", ".join(map(quote, metadata.tables.values())):
            session.connection().exec_driver_sql(f"TRUNCATE {tables} RESTART IDENTITY")
    session.expunge_all()


@_also_async
def load_fixtures(session: Session, /, *objects: object) -> None:
    """Inserts objects in any state, and commits. Only a test database allows it."""
    db = SessionDatabase(session)
    with _testing.any_state(db, lambda: db.rows("SET CONSTRAINTS ALL IMMEDIATE")):
        session.add_all(objects)


class Versioned:
    """A mixin for a model whose table has add_version."""

    version: Mapped[int] = mapped_column(server_default="1")

    @declared_attr.directive
    def __mapper_args__(cls) -> dict[str, Any]:
        return {"version_id_col": cls.version}

    def transition(self, **states: object) -> None:
        """Sets columns, and writes them even if they are unchanged, so that a state machine sees a repeat."""
        for name, state in states.items():
            setattr(self, name, state)
            flag_modified(self, name)


@event.listens_for(Versioned, "after_mapper_constructed", propagate=True)
def _require_version_column(mapper: Mapper[Any], model: type) -> None:
    if mapper.version_id_col is None:
        raise InvalidRequestError(
            f"the __mapper_args__ of {model.__name__} replace those of Versioned: add version_id_col to them"
        )


# SQLAlchemy would fetch a missing version just before the UPDATE, and so accept any write since the load.
@event.listens_for(Versioned, "load", propagate=True)
def _note_missing_version(instance: Versioned, _context: object) -> None:
    inspect(instance, raiseerr=True).info["pg_idem.no_version"] = "version" not in vars(instance)


@event.listens_for(Versioned, "before_update", propagate=True)
def _refuse_missing_version(_mapper: object, _connection: object, instance: Versioned) -> None:
    if inspect(instance, raiseerr=True).info.get("pg_idem.no_version"):
        raise InvalidRequestError(
            f"this {type(instance).__name__} was loaded without its version: add it to load_only()"
        )
