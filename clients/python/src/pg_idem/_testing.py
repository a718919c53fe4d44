from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._database import Database

_STATE_TRIGGERS = """
    SELECT CAST(tbl AS text) AS tbl, quote_ident(name) AS name
    FROM idem.guards, unnest(triggers) AS name WHERE kind = 'state_machine' AND enabled
"""


def is_test_database(db: Database) -> bool:
    [row] = db.rows(
        """SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'idem')
                  AND CAST(current_setting('idem.testing', true) AS boolean) AS testing"""
    )
    return bool(row.testing)


@contextmanager
def any_state(db: Database, settle: Callable[[], object]) -> Iterator[None]:
    """Suspends the state machines, for fixtures whose rows are past their initial state.

    ALTER TABLE refuses a table that has deferred checks pending, so settle must run those.
    """
    if not is_test_database(db):
        raise RuntimeError("only a test database, with idem.testing on, may skip its state machines")

    def alter(action: str) -> None:
        settle()
        for trigger in triggers:
            db.rows(f"ALTER TABLE {trigger.tbl} {action} TRIGGER {trigger.name}")

    with db.transaction():
        triggers = db.rows(_STATE_TRIGGERS)
        alter("DISABLE")
        yield
        alter("ENABLE")
