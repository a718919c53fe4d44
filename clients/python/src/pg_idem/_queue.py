"""A queue's definition, and the calls that put messages on it."""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypedDict

from ._database import Database


@dataclass(frozen=True)
class Message:
    key: str
    payload: Any
    lane: str | None
    tries: int
    in_doubt: bool
    """An earlier try may have had its effect."""

    error: str | None = None
    """For on_dead: the last failure."""

    @property
    def aborted(self) -> threading.Event:
        """Is set when the lease is lost or the timeout has passed."""
        # Created on first use, because it costs as much as the rest of a delivery.
        event: threading.Event = vars(self).get("_aborted") or vars(self).setdefault(
            "_aborted", threading.Event()
        )
        return event


class Postpone(Exception):
    """Delays the message before anything was sent, and uses no try."""

    def __init__(self, delay: timedelta) -> None:
        super().__init__(delay)
        self.delay = delay


@dataclass(frozen=True, kw_only=True)
class Queue:
    name: str

    send: Callable[[Message], Any] | None = None
    """Makes the external call, outside any transaction, and returns a receipt."""

    finish: Callable[..., Any] | None = None
    """Given the message and the receipt, writes in the transaction of the ack, and returns the result."""

    on_dead: Callable[..., Any] | None = None
    """Given a dead message, compensates for it. Its writes commit once. If it raises, it is retried."""

    lease: timedelta = timedelta(minutes=1)
    """How long the message of a worker that has crashed waits."""

    timeout: timedelta = timedelta(minutes=10)
    """How long a delivery's lease is extended."""

    def __post_init__(self) -> None:
        if not (self.send or self.finish):
            raise ValueError("a queue needs send or finish, or its messages would be dropped")
        if min(self.lease, self.timeout) <= timedelta(0):
            raise ValueError(f"lease and timeout must be positive, not {self.lease} and {self.timeout}")


class EnqueueOptions(TypedDict, total=False):
    """The options of idem.enqueue() in SQL, with the same defaults."""

    lane: str | None
    delay: timedelta
    run_at: datetime | None
    max_tries: int
    ttl: timedelta | None


def enqueue_message(db: Database, queue: str, key: str, payload: Any, options: EnqueueOptions) -> bool:
    if (run_at := options.get("run_at")) and run_at.utcoffset() is None:
        raise ValueError(f"run_at must have a time zone, and {run_at} has none")
    outcome: str = db.call("enqueue", queue, key, json.dumps(payload), **options).outcome
    return outcome == "new"
