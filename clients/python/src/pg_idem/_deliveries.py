"""The messages that a worker has in flight, and their leases."""

import time
from collections.abc import Callable
from typing import Any

from ._database import Database
from ._http import logger
from ._queue import Message, Queue
from ._tasks import Runtime

MAX_BATCH = 10_000
"""The most messages that one call of the server takes."""


class Delivery:
    """One delivery of a message. Its times are those of time.monotonic()."""

    __slots__ = ("attempt", "extended_at", "message", "started_at")

    def __init__(self, message: Message, attempt: int, started_at: float) -> None:
        self.message = message
        self.attempt = attempt
        self.started_at = self.extended_at = started_at


BATCH_ARGUMENTS = "{queue}, CAST(CAST({keys} AS text) AS text[]), CAST(CAST({attempts} AS text) AS bigint[])"
"""The first arguments of try_ack_all and try_extend_all."""

_EXTEND = f"SELECT key, attempt FROM idem.try_extend_all({BATCH_ARGUMENTS}, {{lease}})"


def format_batch(batch: list[Delivery]) -> dict[str, str]:
    """Returns array literals, because a driver takes longer over a list than the server takes to ack it."""
    keys = '","'.join([d.message.key.replace("\\", "\\\\").replace('"', '\\"') for d in batch])
    return {"keys": f'{{"{keys}"}}', "attempts": f"{{{','.join([str(d.attempt) for d in batch])}}}"}


def run_statement(runtime: Runtime, db: Database, template: str, **parameters: Any) -> list[Any]:
    """Runs a statement in autocommit. The template has the name of each parameter in braces."""
    with runtime.autocommit(db):
        return db.rows(template.format_map({name: db.marker.format(name) for name in parameters}), parameters)


def find_lost(batch: list[Delivery], rows: list[Any]) -> set[Delivery]:
    """The deliveries that try_ack_all or try_extend_all has returned."""
    lost_ids = {(row.key, row.attempt) for row in rows}
    return {d for d in batch if (d.message.key, d.attempt) in lost_ids} if rows else set()


class LeaseKeeper:
    """Extends the leases of running deliveries, and aborts those that are lost or have timed out.

    An extension can block on the network, so another task watches the clock.
    """

    def __init__(self, runtime: Runtime, queue: Queue) -> None:
        self.deliveries: set[Delivery] = set()
        self._runtime = runtime
        self._queue = queue
        self._lease = queue.lease.total_seconds()
        self._timeout = queue.timeout.total_seconds()
        self._interval = min(self._lease / 8, self._timeout / 8, 1)
        self._stop_requests = runtime.create_wakeups()
        self._joins: list[Callable[[], None]] = []

    def start(self, extends_leases: bool) -> None:
        tasks = [self._watch_deadlines, self._extend_leases] if extends_leases else [self._watch_deadlines]
        self._joins = [self._runtime.spawn(task) for task in tasks]

    def stop(self) -> None:
        for _ in self._joins:
            self._stop_requests.post()
        for join in self._joins:
            join()

    def _abort(self, delivery: Delivery) -> None:
        self.deliveries.discard(delivery)
        delivery.message.aborted.set()

    def _watch_deadlines(self, _db: Database) -> None:
        while not self._stop_requests.wait(self._interval):
            now = time.monotonic()
            for delivery in self.deliveries.copy():
                if now >= delivery.started_at + self._timeout:
                    self._abort(delivery)
                elif now >= delivery.extended_at + self._lease:
                    # An expired lease can still be extended, until another worker takes the message.
                    delivery.message.aborted.set()

    def _extend_leases(self, db: Database) -> None:
        while not self._stop_requests.wait(self._interval):
            now = time.monotonic()
            batch = [d for d in self.deliveries.copy() if now >= d.extended_at + self._lease / 3][:MAX_BATCH]
            if not batch:
                continue
            try:
                parameters = {"queue": self._queue.name, "lease": self._queue.lease, **format_batch(batch)}
                lost = find_lost(batch, run_statement(self._runtime, db, _EXTEND, **parameters))
            except Exception:
                logger.exception("Could not extend the leases of queue %r", self._queue.name)
                continue
            for delivery in batch:
                delivery.extended_at = now
            for delivery in lost:
                self._abort(delivery)
