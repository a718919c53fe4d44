"""idem for Django and Django REST Framework. See also the modules models, operations and testing."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, Unpack

from django.db import DEFAULT_DB_ALIAS

from .._database import Id
from .._webhooks import EventOutcome, Webhook
from .._worker import WorkerOptions, run_worker
from .._workflow import Recoverable, Workflow
from ._database import DjangoDatabase
from ._queue import enqueue, work
from ._views import ErrorMiddleware, idempotent
from ._workflows import calls_outside, idempotent_workflow

__all__ = [
    "ErrorMiddleware",
    "apply_event",
    "call",
    "calls_outside",
    "enqueue",
    "idempotent",
    "idempotent_workflow",
    "once",
    "recover",
    "run_workflow",
    "work",
]


def call(function: str, /, *positional: Any, using: str = DEFAULT_DB_ALIAS, **named: Any) -> Any:
    """Calls one of idem's functions, and returns its row. A dict is passed as JSON."""
    return DjangoDatabase(using).call(function, *positional, **named)


def apply_event(
    webhook: Webhook, key: Id, subject: Id, sequence: int, state: str, using: str = DEFAULT_DB_ALIAS
) -> EventOutcome:
    """Applies an event in a transaction. Raises IllegalTransition if it is early, and must be redelivered."""
    return webhook.apply(DjangoDatabase(using), key, subject, sequence, state)


def once(
    scope: str,
    key: Id,
    handle: Callable[[], object],
    ttl: timedelta | None = None,
    using: str = DEFAULT_DB_ALIAS,
) -> bool:
    """Calls handle() in a transaction, unless this key has been handled. Says whether it did."""
    return DjangoDatabase(using).once(scope, key, handle, ttl)


def run_workflow(
    workflow: Workflow,
    key: Id,
    workflow_input: Any = None,
    caller: Id | None = None,
    using: str = DEFAULT_DB_ALIAS,
) -> Any:
    """Runs a workflow once for key, and returns its result, which is the same for every duplicate."""
    return workflow.run(DjangoDatabase(using), key, workflow_input, caller)


def recover(workflow: Recoverable, using: str = DEFAULT_DB_ALIAS, **options: Unpack[WorkerOptions]) -> None:
    """Finishes the runs of a workflow or an OutsideCall that are due, until SIGTERM or SIGINT."""
    run_worker(DjangoDatabase(using), workflow.recover_one, **options)
