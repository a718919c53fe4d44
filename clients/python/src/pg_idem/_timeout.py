"""Interrupts a provider's callback, so that one that never returns does not block a recovery worker."""

import asyncio
import inspect
import signal
import threading
from collections.abc import Callable
from typing import Any


class _Interrupt(BaseException):
    """Not an Exception, which the callback could catch and convert to NotSent."""


def _raise_interrupt(_number: int, _frame: object) -> None:
    raise _Interrupt


def call_with_timeout(callback: Callable[[], Any], seconds: float) -> Any:
    """Returns the result of callback, which may be awaitable. Raises TimeoutError after seconds."""
    try:
        result = _call_with_alarm(callback, seconds)
    except _Interrupt:
        raise TimeoutError(f"the step timed out after {seconds} seconds") from None
    return asyncio.wait_for(result, seconds) if inspect.isawaitable(result) else result


def _call_with_alarm(callback: Callable[[], Any], seconds: float) -> Any:
    # Only a signal interrupts blocking code, and only on the main thread. Windows has no such signal.
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "SIGALRM"):
        return callback()
    previous_handler = signal.signal(signal.SIGALRM, _raise_interrupt)
    previous_timer = (0.0, 0.0)
    try:
        previous_timer = signal.setitimer(signal.ITIMER_REAL, seconds)
        return callback()
    finally:
        signal.setitimer(signal.ITIMER_REAL, *previous_timer)
        signal.signal(signal.SIGALRM, previous_handler)
