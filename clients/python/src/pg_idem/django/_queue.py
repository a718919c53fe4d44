from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Unpack

from django.db import DEFAULT_DB_ALIAS, Error, close_old_connections, connections

from .._database import Database
from .._queue import EnqueueOptions, Queue, enqueue_message
from .._queue_worker import QueueWorker, QueueWorkerOptions
from .._tasks import ThreadRuntime
from ._database import DjangoDatabase


class _DjangoRuntime(ThreadRuntime):
    def __init__(self, using: str) -> None:
        self.using = using

    @contextmanager
    def open_database(self) -> Iterator[Database]:
        try:
            yield DjangoDatabase(self.using)
        finally:
            connections.close_all()

    @contextmanager
    def autocommit(self, db: Database) -> Iterator[None]:
        try:
            yield
        except Error:
            if not connections[self.using].in_atomic_block:
                connections[self.using].close_if_unusable_or_obsolete()
            raise

    def discard_broken_connections(self) -> None:
        close_old_connections()


def enqueue(
    queue: str, key: str, payload: Any, using: str = DEFAULT_DB_ALIAS, **options: Unpack[EnqueueOptions]
) -> bool:
    """Queues a message, if the current transaction commits. False if the queue has that key already."""
    return enqueue_message(DjangoDatabase(using), queue, key, payload, options)


def work(queue: Queue, using: str = DEFAULT_DB_ALIAS, **options: Unpack[QueueWorkerOptions]) -> None:
    """Handles the queue's messages, until SIGTERM or SIGINT."""
    QueueWorker(DjangoDatabase(using), _DjangoRuntime(using), queue, **options).run()
