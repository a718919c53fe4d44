"""The queue's worker."""

import contextlib
import json
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any, TypedDict

from ._database import Database
from ._deliveries import (
    BATCH_ARGUMENTS,
    MAX_BATCH,
    Delivery,
    LeaseKeeper,
    find_lost,
    format_batch,
    run_statement,
)
from ._http import logger
from ._queue import Message, Postpone, Queue
from ._run import Declined, NotSent
from ._tasks import Pool, Runtime
from ._worker import _signals

_FALLBACK_POLL = 0.2
"""Seconds between dequeues if the session's settings allow no wait in the server."""

_ISOLATION = 5
"""Seconds for which a message that may be crashing its workers runs before any other is dequeued."""

_MIN_SPLIT_BATCH = 64
"""A smaller batch costs more in round trips than it gains by overlapping with another."""

_MAX_DEATHS_PER_CHECK = 100

_ACK = f"SELECT key, attempt FROM idem.try_ack_all({BATCH_ARGUMENTS})"

_DEQUEUE = (
    "SELECT key, payload, lane, tries, in_doubt, attempt "
    "FROM idem.dequeue({queue}, {lease}, {count}, idem._limit_wait({wait}), {in_transaction})"
)

_ACK_AND_DEQUEUE = (
    "SELECT key, NULL AS payload, NULL AS lane, NULL AS tries, NULL AS in_doubt, attempt "
    f"FROM idem.try_ack_all({BATCH_ARGUMENTS}) UNION ALL {_DEQUEUE}"
)
"""A worker that has pending acks saves a round trip and a commit with this. A lost message has no tries."""


class QueueWorkerOptions(TypedDict, total=False):
    concurrency: int
    """How many messages are in flight at once. The default is 1, in the calling thread."""

    max_transactions: int
    """How many transactions of finish and on_dead are open at once. The default is 4."""

    stop: Callable[[], bool]
    """Return once this is true, and leave signals alone, as a thread or a task in a server must."""

    drain: bool
    """Return as soon as no message is due, as a test needs."""

    poll: float
    """The longest wait in the server, in seconds, after which the worker notices a stop. The default is 1."""


class QueueWorker:
    def __init__(
        self,
        db: Database,
        runtime: Runtime,
        queue: Queue,
        *,
        concurrency: int = 1,
        max_transactions: int = 4,
        stop: Callable[[], bool] | None = None,
        drain: bool = False,
        poll: float = 1,
    ) -> None:
        for name, count in ("concurrency", concurrency), ("max_transactions", max_transactions):
            if type(count) is not int or count < 1:
                raise ValueError(f"{name} must be a positive integer, not {count!r}")
        self._db = db
        self._runtime = runtime
        self._queue = queue
        self._stop = stop
        self._drain = drain
        self._poll = poll

        # Inside a test's transaction, no other connection could see the messages.
        self._owns_commit = db.owns_commit()
        self._concurrency = concurrency if self._owns_commit else 1
        is_inline = self._concurrency == 1
        self._senders = Pool(runtime, 0 if is_inline else concurrency)
        self._transactions = Pool(runtime, 0 if is_inline else max_transactions)
        self._acks = Pool(runtime, 1)
        self._leases = LeaseKeeper(runtime, queue)

        self._lock = threading.Lock()
        self._in_flight_count = 0
        self._pending_acks: list[Delivery] = []
        self._is_awaiting_release = False
        self._is_awaiting_ack = False
        self._releases = runtime.create_wakeups()
        self._next_death_check_at = 0.0

    def run(self) -> None:
        with contextlib.nullcontext(self._stop) if self._stop else _signals() as is_stopped:
            self._leases.start(extends_leases=self._owns_commit)
            try:
                self._dequeue_until_stopped(is_stopped)
            finally:
                self._flush_acks(self._db)
                while self._concurrency > 1 and self._in_flight_count > 0:
                    self._wait_for_release(self._in_flight_count)
                for pool in self._senders, self._acks, self._transactions:
                    pool.close()
                self._leases.stop()

    def _dequeue_until_stopped(self, is_stopped: Callable[[], bool]) -> None:
        is_drained = False
        while not (is_drained or is_stopped()):
            try:
                is_drained = self._fill_capacity(is_stopped)
            except Exception:
                if self._drain:
                    raise
                logger.exception("The worker of queue %r failed, and will try again", self._queue.name)
                self._db.sleep(self._poll)

    def _fill_capacity(self, is_stopped: Callable[[], bool]) -> bool:
        """Dequeues and starts one batch. Returns True if drain is set and the queue is drained."""
        if time.monotonic() >= self._next_death_check_at:
            self._flush_acks(self._db)
            self._handle_deaths(self._db)

        # A large capacity is split in half, so that the server dequeues one batch while it acks another.
        batch_size = min(max(self._concurrency // 2, _MIN_SPLIT_BATCH), MAX_BATCH)
        sends_acks = batch_size >= self._concurrency
        self._wait_for_release(self._concurrency, or_ack=sends_acks)
        acks = self._take_pending_acks() if sends_acks else []
        in_flight_count = self._in_flight_count
        capacity = self._concurrency - in_flight_count + len(acks)
        if capacity <= 0 or is_stopped():
            self._ack_batch(self._db, acks)
            return False

        batch = self._dequeue(min(capacity, batch_size), acks)
        if is_stopped():
            for delivery in batch:
                self._postpone(self._db, delivery, timedelta(0))
        elif batch:
            self._start(batch)
        elif self._drain and in_flight_count > 0:
            self._wait_for_release(in_flight_count)
        elif self._drain:
            self._handle_deaths(self._db)
            return True
        return False

    def _dequeue(self, count: int, acks: list[Delivery]) -> list[Delivery]:
        """With acks it does not wait for a message, which would delay their commit."""
        started_at = time.monotonic()
        may_wait = not (acks or self._drain)
        parameters = {
            "queue": self._queue.name,
            "lease": self._queue.lease,
            "count": count,
            "wait": timedelta(seconds=self._poll if may_wait else 0),
            "in_transaction": self._owns_commit,
            **(format_batch(acks) if acks else {}),
        }
        lost = set(acks)
        try:
            rows = run_statement(
                self._runtime, self._db, _ACK_AND_DEQUEUE if acks else _DEQUEUE, **parameters
            )
            lost = find_lost(acks, [row for row in rows if row[3] is None])
        finally:
            self._end_acks(self._db, acks, lost)

        now = time.monotonic()
        if may_wait and not rows:
            self._db.sleep(max(min(self._poll, _FALLBACK_POLL) - (now - started_at), 0))
        return [Delivery(Message(*row[:5]), row[5], now) for row in rows if row[3] is not None]

    def _start(self, batch: list[Delivery]) -> None:
        with self._lock:
            self._in_flight_count += len(batch)
        self._leases.deliveries.update(batch)
        self._senders.submit(self._db, [partial(self._send, delivery) for delivery in batch])

        # The server delivers a message alone after its lease has expired. If it crashes each worker that
        # runs it, the messages that were in flight with it must not lose their tries too.
        delivery = batch[0]
        if self._concurrency > len(batch) == 1 and delivery.message.in_doubt and delivery.message.tries > 2:
            while delivery in self._leases.deliveries and time.monotonic() < delivery.started_at + _ISOLATION:
                self._wait_for_release(self._in_flight_count)

    def _send(self, delivery: Delivery, db: Database) -> None:
        try:
            receipt = db.resolve(self._queue.send(delivery.message)) if self._queue.send else None
        except BaseException as error:
            if self._concurrency > 1:
                self._runtime.discard_broken_connections()
            self._transactions.submit(db, [partial(self._fail, delivery, error, False)])
            return

        if self._queue.finish:
            self._transactions.submit(db, [partial(self._finish, delivery, receipt)])
            return
        with self._lock:
            self._pending_acks.append(delivery)
            is_first, is_awaited = len(self._pending_acks) == 1, self._is_awaiting_ack
        if is_first and is_awaited:
            self._release([])  # Wakes the dequeuing task, which sends the acks.
        elif is_first and self._concurrency > 1:
            self._acks.submit(db, [self._flush_acks])

    def _take_pending_acks(self) -> list[Delivery]:
        with self._lock:
            batch, self._pending_acks = self._pending_acks, []
            self._is_awaiting_ack = False
        return batch

    def _flush_acks(self, db: Database) -> None:
        self._ack_batch(db, self._take_pending_acks())

    def _ack_batch(self, db: Database, batch: list[Delivery]) -> None:
        if not batch:
            return
        try:
            rows = run_statement(self._runtime, db, _ACK, queue=self._queue.name, **format_batch(batch))
            lost = find_lost(batch, rows)
        except Exception:
            lost = set(batch)
        self._end_acks(db, batch, lost)

    def _end_acks(self, db: Database, batch: list[Delivery], lost: set[Delivery]) -> None:
        self._release([delivery for delivery in batch if delivery not in lost])
        # An ack of its own finds the cause.
        self._transactions.submit(db, [partial(self._finish, delivery, None) for delivery in lost])

    def _finish(self, delivery: Delivery, receipt: Any, db: Database) -> None:
        finish = self._queue.finish
        try:
            with db.transaction():
                result = db.write(finish, delivery.message, receipt) if finish else None
                text = None if result is None else json.dumps(result, default=str)
                db.call("ack", *self._get_id(delivery), text)
        except BaseException as error:
            self._fail(delivery, error, self._queue.send is not None, db)
        else:
            self._release([delivery])

    def _fail(self, delivery: Delivery, error: BaseException, is_sent: bool, db: Database) -> None:
        """Once send has returned, no exception can mean that it had no effect."""
        queue, key = self._queue, delivery.message.key
        is_harmless = queue.send is None or (not is_sent and isinstance(error, Declined | NotSent | Postpone))
        try:
            if is_harmless and isinstance(error, Postpone):
                self._postpone(db, delivery, error.delay)
            else:
                logger.error("Message %r of queue %r failed", key, queue.name, exc_info=error)
                options = {"in_doubt": not is_harmless, "dead": isinstance(error, Declined)}
                with db.transaction():
                    db.call("nack", *self._get_id(delivery), ascii(error)[:1000], **options)
                self._handle_deaths(db)
        except Exception:
            logger.exception("Could not record the failure of message %r of queue %r", key, queue.name)
        finally:
            self._release([delivery])
        if self._concurrency == 1 and not isinstance(error, Exception):
            raise error

    def _postpone(self, db: Database, delivery: Delivery, delay: timedelta) -> None:
        with db.transaction():
            db.call("postpone", *self._get_id(delivery), delay)

    def _get_id(self, delivery: Delivery) -> tuple[str, str, int]:
        return self._queue.name, delivery.message.key, delivery.attempt

    def _handle_deaths(self, db: Database) -> None:
        """Runs on_dead for the queue's unhandled deaths, including those of other workers."""
        queue = self._queue
        self._next_death_check_at = time.monotonic() + self._poll
        for _ in range(_MAX_DEATHS_PER_CHECK if queue.on_dead else 0):
            with db.transaction():
                row = db.call("dequeue_dead", queue.name, queue.lease)
            if not (row and queue.on_dead):
                return
            message = Message(row.key, row.payload, row.lane, row.tries, row.in_doubt, row.error)
            try:
                with db.transaction():
                    db.call("ack_dead", queue.name, row.key, row.attempt)
                    db.write(queue.on_dead, message)
                    # If on_dead caught a database error, COMMIT would roll back in silence. This raises.
                    db.rows("SELECT 1 AS alive")
            except Exception:
                logger.exception("on_dead failed for message %r of queue %r", row.key, queue.name)

    def _release(self, batch: list[Delivery]) -> None:
        self._leases.deliveries.difference_update(batch)
        with self._lock:
            self._in_flight_count -= len(batch)
            is_awaited, self._is_awaiting_release = self._is_awaiting_release, False
        if is_awaited:
            self._releases.post()

    def _wait_for_release(self, in_flight_count: int, or_ack: bool = False) -> None:
        """Waits until fewer messages than this are in flight, or for the poll interval.

        With or_ack, a pending ack also ends the wait, and the caller must then take the pending acks.
        """
        with self._lock:
            if self._in_flight_count < in_flight_count or (or_ack and self._pending_acks):
                return
            self._is_awaiting_release, self._is_awaiting_ack = True, or_ack
        self._releases.wait(self._poll)
