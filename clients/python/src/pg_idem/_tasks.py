"""Concurrency for blocking code, on threads or on asyncio tasks in SQLAlchemy's greenlets."""

import contextlib
import contextvars
import queue
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Protocol

from ._database import Database

type Task = Callable[[Database], None]


class Wakeups(Protocol):
    """A counting semaphore that starts at zero."""

    def post(self) -> None: ...

    def wait(self, timeout: float | None = None) -> bool: ...


class Runtime(ABC):
    @abstractmethod
    def spawn(self, task: Task) -> Callable[[], None]:
        """Starts the task with a database of its own. Returns a function that waits for its end."""

    @abstractmethod
    def create_wakeups(self) -> Wakeups: ...

    @abstractmethod
    def autocommit(self, db: Database) -> AbstractContextManager[object]:
        """As db.transaction() for one statement, without the round trips of BEGIN and COMMIT."""

    def discard_broken_connections(self) -> None:  # noqa: B027
        """Is called in a spawned task after a user's function has failed there."""


class _ThreadWakeups:
    def __init__(self) -> None:
        self._tokens: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def post(self) -> None:
        self._tokens.put(True)

    def wait(self, timeout: float | None = None) -> bool:
        with contextlib.suppress(queue.Empty):
            return self._tokens.get(timeout=timeout)
        return False


class ThreadRuntime(Runtime):
    @abstractmethod
    def open_database(self) -> AbstractContextManager[Database]:
        """Is called in the new thread."""

    def spawn(self, task: Task) -> Callable[[], None]:
        def run_task() -> None:
            with self.open_database() as db:
                task(db)

        thread = threading.Thread(target=contextvars.copy_context().run, args=[run_task], name="pg_idem")
        thread.start()
        return thread.join

    def create_wakeups(self) -> Wakeups:
        return _ThreadWakeups()


class Pool:
    """Runs tasks, which must not raise, up to `size` at once. With size 0 the caller runs them.

    Only one runner is woken at a time, and it wakes the next if tasks remain. So tasks that do not block
    share one runner, where a wakeup for each would cost more than the task.
    """

    def __init__(self, runtime: Runtime, size: int) -> None:
        self._runtime = runtime
        self._size = size
        self._tasks: deque[Task] = deque()
        self._wakeups = runtime.create_wakeups()
        self._joins: list[Callable[[], None]] = []
        self._lock = threading.Lock()
        self._runner_count = 0
        self._idle_count = 0
        self._is_waking = False
        self._is_closed = False

    def submit(self, db: Database, tasks: Iterable[Task]) -> None:
        if self._size == 0:
            for task in tasks:
                task(db)
        else:
            self._tasks.extend(tasks)
            self._wake_runner()

    def close(self) -> None:
        """Waits for the runners to end. No task may be submitted meanwhile."""
        self._is_closed = True
        for _ in range(self._runner_count):
            self._wakeups.post()
        for join in self._joins:
            join()

    def _wake_runner(self) -> None:
        with self._lock:
            if self._is_waking or not self._tasks:
                return
            if self._idle_count > 0:
                self._is_waking = True
                self._idle_count -= 1
                self._wakeups.post()
            elif self._runner_count < self._size:
                self._joins.append(self._runtime.spawn(self._run_tasks))
                self._is_waking = True
                self._runner_count += 1

    def _take_task(self) -> Task | None:
        with self._lock:
            if self._tasks:
                return self._tasks.popleft()
            self._idle_count += 1
            return None

    def _run_tasks(self, db: Database) -> None:
        while not self._is_closed:
            with self._lock:
                self._is_waking = False
            while task := self._take_task():
                if not self._is_waking:
                    self._wake_runner()
                task(db)
            self._wakeups.wait()
