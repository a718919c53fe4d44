from contextlib import nullcontext
from typing import Any

from django.core.management.commands import loaddata

from ...._testing import is_test_database
from ..._database import DjangoDatabase
from ...testing import any_state


class Command(loaddata.Command):
    """In a test database, a fixture's rows may be in any state."""

    def loaddata(self, fixture_labels: Any) -> None:
        db = DjangoDatabase(self.using)
        testing = db.connection.vendor == "postgresql" and is_test_database(db)
        with any_state(self.using) if testing else nullcontext():
            super().loaddata(fixture_labels)
