import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypedDict

from ._database import Database
from ._http import logger


class WorkerOptions(TypedDict, total=False):
    poll: float
    """Seconds between looks while there is nothing to do. The default is 1."""

    drain: bool
    """Return as soon as there is nothing to do, as a test or a scheduled job wants."""

    stop: Callable[[], bool]
    """Return once this is true, and leave signals alone, as a thread or a task in a server must."""


@contextmanager
def _signals() -> Iterator[Callable[[], bool]]:
    received: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGTERM, signal.SIGINT)
    }
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def run_worker(
    db: Database,
    turn: Callable[[Database], bool],
    poll: float = 1,
    drain: bool = False,
    stop: Callable[[], bool] | None = None,
) -> None:
    """Repeats a turn, which says whether it found work. A turn is never interrupted."""
    if stop is None:
        with _signals() as signalled:
            return run_worker(db, turn, poll, drain, signalled)
    while not stop():
        try:
            if turn(db):
                continue
        except Exception:
            if drain:
                raise
            logger.exception("The worker failed, and will try again")
        if drain:
            return
        db.sleep(poll)
