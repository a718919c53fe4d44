from collections.abc import Callable
from typing import Any

from django.apps import AppConfig
from django.db import DatabaseError, connections
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate

from .._database import as_idem_error
from .._testing import is_test_database
from ..errors import RepeatedTransition
from . import _states
from ._database import DjangoDatabase


def _translate(execute: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return execute(*arguments)
    except DatabaseError as error:
        if translated := as_idem_error(error):
            if isinstance(translated, RepeatedTransition):
                _states.clear_cache()  # Another process may have added the state machine.
            raise translated from error.__cause__
        raise


def _install(connection: Any, **_: Any) -> None:
    # It goes first, because a user's "with connection.execute_wrapper()" removes the last.
    if connection.vendor == "postgresql" and _translate not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _translate)


def _reset_after_flush(using: str, plan: object = None, **_: Any) -> None:
    """A flush, as after each TransactionTestCase, would keep the keys of the rows that it deletes."""
    db = DjangoDatabase(using)
    if plan is None and db.connection.vendor == "postgresql" and is_test_database(db):
        db.call("reset")


class IdemConfig(AppConfig):
    name = "pg_idem.django"
    label = "pg_idem"

    def ready(self) -> None:
        connection_created.connect(_install)
        for connection in connections.all(initialized_only=True):
            _install(connection)
        _states.install()
        post_migrate.connect(_states.clear_cache)
        post_migrate.connect(_reset_after_flush, sender=self)
