"""Migration steps for Alembic. Each add_ has a remove_ for the downgrade, and nothing drops the extension.

A table is named as in SQL, with its schema and double quotes where it needs them.
"""

from collections.abc import Sequence

from alembic import op
from sqlalchemy import DDL

from ._guards import CREATE_EXTENSION, Action, State, Transitions, statement


def _execute(function: str, *positional: object, **named: object) -> None:
    op.execute(DDL(statement(function, *positional, **named).replace("%", "%%")))


def create_extension() -> None:
    op.execute(CREATE_EXTENSION)


def add_state_machine(
    table: str,
    column: str,
    transitions: Transitions,
    *,
    initial: Sequence[State] | None = None,
    allow_repeats: bool = False,
    history: bool | None = None,
    action: Action | None = None,
    validate: bool | None = None,
) -> None:
    _execute(
        "add_state_machine",
        table,
        column,
        transitions,
        initial=initial,
        allow_repeats=allow_repeats,
        history=history,
        action=action,
        validate=validate,
    )


def remove_state_machine(table: str, column: str) -> None:
    _execute("remove_state_machine", table, column)


def add_lost_update_guard(
    table: str, columns: Sequence[str] | None = None, *, action: Action | None = None
) -> None:
    _execute("add_lost_update_guard", table, columns=columns, action=action)


def remove_lost_update_guard(table: str) -> None:
    _execute("remove_lost_update_guard", table)


def add_version(table: str, column: str = "version") -> None:
    _execute("add_version", table, column)


def remove_version(table: str) -> None:
    _execute("remove_version", table)


def add_ledger(table: str, key_columns: Sequence[str]) -> None:
    _execute("add_ledger", table, key_columns)


def remove_ledger(table: str) -> None:
    _execute("remove_ledger", table)


def add_exclusion(tables: Sequence[str]) -> None:
    _execute("add_exclusion", tables)


def remove_exclusion(tables: Sequence[str]) -> None:
    _execute("remove_exclusion", tables)
