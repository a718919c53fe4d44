from contextlib import AbstractContextManager

from django.db import DEFAULT_DB_ALIAS

from .. import _testing
from ._database import DjangoDatabase


def any_state(using: str = DEFAULT_DB_ALIAS) -> AbstractContextManager[None]:
    """Lets a test create rows that are past their initial state. Only a test database allows it."""
    db = DjangoDatabase(using)
    return _testing.any_state(db, db.connection.check_constraints)
