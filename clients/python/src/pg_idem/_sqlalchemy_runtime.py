"""Gives each concurrent task of a worker a session of its own."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from sqlalchemy.ext.asyncio import AsyncSession, async_session
from sqlalchemy.orm import Session
from sqlalchemy.util import await_

from ._database import Database
from ._tasks import Runtime, Task, ThreadRuntime, Wakeups

type _Wrap = Callable[[Session], Database]


def _get_settings(session: Session) -> dict[str, Any]:
    names = "autoflush", "expire_on_commit", "info"
    return {name: getattr(session, name) for name in names}


class _AutocommitMixin:
    @contextlib.contextmanager
    def autocommit(self, db: Any) -> Iterator[None]:
        with db.transaction():
            if db.owns_commit() and not db.session.in_transaction():
                db.session.connection(execution_options={"isolation_level": "AUTOCOMMIT"})
            yield


class _SessionRuntime(_AutocommitMixin, ThreadRuntime):
    def __init__(self, session: Session, session_class: type[Session], wrap: _Wrap) -> None:
        self._create_session = partial(session_class, bind=session.get_bind(), **_get_settings(session))
        self._wrap = wrap

    @contextlib.contextmanager
    def open_database(self) -> Iterator[Database]:
        with self._create_session() as session:
            yield self._wrap(session)


class _AsyncWakeups:
    def __init__(self) -> None:
        self._semaphore = asyncio.Semaphore(0)

    def post(self) -> None:
        self._semaphore.release()

    def wait(self, timeout: float | None = None) -> bool:
        with contextlib.suppress(TimeoutError):
            return await_(asyncio.wait_for(self._semaphore.acquire(), timeout))
        return False


class _AsyncSessionRuntime(_AutocommitMixin, Runtime):
    def __init__(self, session: AsyncSession, session_class: type[Session], wrap: _Wrap) -> None:
        self._create_session = partial(
            AsyncSession,
            session.bind,
            sync_session_class=session_class,
            **_get_settings(session.sync_session),
        )
        self._wrap = wrap

    def spawn(self, task: Task) -> Callable[[], None]:
        async def run_task() -> None:
            async with self._create_session() as session:
                await session.run_sync(lambda sync_session: task(self._wrap(sync_session)))

        running = asyncio.create_task(run_task())
        return lambda: await_(running)

    def create_wakeups(self) -> Wakeups:
        return _AsyncWakeups()


def create_runtime(session: Session, wrap: _Wrap, concurrency: int) -> Runtime:
    """The new sessions have the class of the given one, and so its event listeners, if users get them."""
    session_class = Session if concurrency == 1 else type(session)
    if proxy := async_session(session):
        return _AsyncSessionRuntime(proxy, session_class, wrap)
    return _SessionRuntime(session, session_class, wrap)
