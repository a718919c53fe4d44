"""Applies a sender's events to a column with a state machine, in whatever order they arrive."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ._database import Database, Id, id_text

type EventOutcome = Literal["new", "tied", "replay", "stale"]


@dataclass(frozen=True, kw_only=True)
class Webhook:
    """The events of one sender about the rows of one table, which is named as in SQL.

    load_state(subject) returns the row's state, or None if there is no row. save_state(subject, state)
    updates or inserts the row. With SQLAlchemy, both take the session first. fetch_state(subject) asks the
    sender for the current state, and is called only if two events have the same sequence.
    """

    scope: str
    table: str
    column: str
    load_state: Callable[..., Any]
    save_state: Callable[..., object]
    fetch_state: Callable[[Any], Any]

    def apply(self, database: Database, key: Id, subject: Id, sequence: int, state: str) -> EventOutcome:
        """Raises IllegalTransition, and accepts nothing, for an event whose predecessor is missing."""
        event = id_text(key, "the key"), id_text(subject, "the subject"), sequence
        with database.transaction():
            outcome: EventOutcome = database.call("accept_event", self.scope, *event).accept_event
            if outcome in ("new", "tied"):
                self._advance(database, subject, state, is_tied=outcome == "tied")
        return outcome

    def _advance(self, database: Database, subject: Id, state: str, is_tied: bool) -> None:
        target = database.resolve(self.fetch_state(subject)) if is_tied else state
        stored = database.write(self.load_state, subject)
        plan = database.call("plan_transitions", self.table, self.column, stored, target, is_tied)
        for step in plan.plan_transitions:
            database.write(self.save_state, subject, step)
            # This flushes the step, and raises if save_state caught a database error.
            database.rows("SELECT 1 AS alive")
