"""Makes save() omit a state machine's column while its value is the one that was loaded.

save() writes every column, so the server cannot distinguish a duplicate transition from a save that
changes another field. With unchanged states omitted, a state machine can reject every repeat.

Django has no hook for this, so install() wraps the methods that load and save a model. That also covers
the historical models of migrations, which have no custom base classes.
"""

import functools
import weakref
from collections.abc import Collection
from typing import Any

from django.db import connections, router
from django.db.models import Model, QuerySet

from ._rollbacks import on_rollback

_CAN_READ_GUARDS = """
    SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = 'idem' AND relname = 'guards'
      AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
"""
_STATE_COLUMNS = """
    SELECT DISTINCT relname::text, columns[1]::text
    FROM idem.guards JOIN pg_class c ON c.oid = tbl WHERE kind = 'state_machine'
"""

# Both are by database alias. A table has no schema here, because each tenant may have a copy of it.
_state_columns: dict[str, set[tuple[str, str]]] = {}
_state_attributes: dict[tuple[str, type], list[str]] = {}


def clear_cache(**_: Any) -> None:
    _state_columns.clear()
    _state_attributes.clear()


def _fetch_state_columns(connection: Any) -> set[tuple[str, str]]:
    """Uses the driver's cursor, so that a test's assertNumQueries() does not count these queries."""
    with connection.wrap_database_errors, connection.connection.cursor() as cursor:
        cursor.execute(_CAN_READ_GUARDS)
        if cursor.rowcount == 0:
            return set()
        cursor.execute(_STATE_COLUMNS)
        return set(cursor.fetchall())


def _get_state_attributes(model: Any, using: str) -> list[str]:
    """Returns the attnames of the model's fields that have a state machine in database using."""
    if (attributes := _state_attributes.get((using, model))) is not None:
        return attributes
    if (columns := _state_columns.get(using)) is None:
        if using not in connections or connections[using].connection is None:
            return []
        is_postgresql = connections[using].vendor == "postgresql"
        columns = _state_columns[using] = _fetch_state_columns(connections[using]) if is_postgresql else set()
    attributes = _state_attributes[using, model] = [
        field.attname
        for field in model._meta.concrete_fields
        if (field.model._meta.db_table.split('"."')[-1].strip('"'), field.column) in columns
    ]
    return attributes


def _get_stored_states(instance: Any, using: str) -> dict[str, object]:
    """Returns the states that the instance's row had when it was last loaded or saved."""
    (source, pk), states = getattr(instance._state, "pg_idem_states", ((None, None), {}))
    if not states or pk != instance.pk:
        return {}
    # A row that was loaded from a replica is the same row as that of the router's database for writes.
    is_same_row = source == using or using == router.db_for_write(type(instance), instance=instance)
    return states if is_same_row else {}


def _record_states(instance: Any, using: str, names: Collection[str] | None = None) -> None:
    """Records the current value of each state field among names. None means all fields."""
    values = vars(instance)
    if states := {
        name: values[name]
        for name in _get_state_attributes(type(instance), using)
        if name in values and (names is None or name in names or instance._meta.get_field(name).name in names)
    }:
        instance._state.pg_idem_states = (using, instance.pk), _get_stored_states(instance, using) | states


def record_write(instance: Any, using: str, names: Collection[str] | None) -> None:
    """Records the states that were just written, until their transaction rolls back."""
    previous = _get_stored_states(instance, using)
    _record_states(instance, using, names)
    if _get_stored_states(instance, using) == previous:
        return
    reference, row = weakref.ref(instance), (using, instance.pk)

    def restore_states() -> None:
        if (instance := reference()) is not None:
            instance._state.pg_idem_states = row, previous

    on_rollback(connections[using], restore_states)


@functools.cache
def install() -> None:
    from_db, refresh_from_db = Model.from_db.__func__, Model.refresh_from_db
    save_table, do_update, bulk_create = Model._save_table, Model._do_update, QuerySet.bulk_create

    @functools.wraps(from_db)
    def load_instance(cls: Any, db: str, *args: Any, **kwargs: Any) -> Any:
        instance = from_db(cls, db, *args, **kwargs)
        if _get_state_attributes(cls, db):
            _record_states(instance, db)
        return instance

    @functools.wraps(refresh_from_db)
    def refresh_instance(self: Any, using: Any = None, fields: Any = None, *args: Any, **kwargs: Any) -> None:
        fields = None if fields is None else list(fields)
        refresh_from_db(self, using, fields, *args, **kwargs)
        _record_states(self, self._state.db, fields)

    @functools.wraps(save_table)
    def save_instance(
        self: Any,
        raw: bool = False,
        cls: Any = None,
        force_insert: Any = False,
        force_update: bool = False,
        using: Any = None,
        update_fields: Any = None,
    ) -> Any:
        result = save_table(self, raw, cls, force_insert, force_update, using, update_fields)
        if _get_state_attributes(type(self), using):
            fields = cls._meta.local_concrete_fields
            written = [f for f in fields if not update_fields or {f.name, f.attname} & {*update_fields}]
            record_write(self, using, [field.attname for field in written])
        return result

    @functools.wraps(do_update)
    def update_row(self: Any, rows: Any, using: str, pk: Any, values: Any, *args: Any, **kwargs: Any) -> Any:
        if stored := _get_stored_states(self, using):
            values = [
                (field, model, value)
                for field, model, value in values
                if field.attname not in stored or stored[field.attname] != value
            ]
        return do_update(self, rows, using, pk, values, *args, **kwargs)

    @functools.wraps(bulk_create)
    def create_rows(self: Any, objs: Any, batch_size: Any = None, *args: Any, **kwargs: Any) -> Any:
        instances = bulk_create(self, objs, batch_size, *args, **kwargs)
        # With an option for conflicts, a row may have kept another state than its object's.
        has_conflict_option = any(args) or any(kwargs.values())
        if not has_conflict_option and _get_state_attributes(self.model, self.db):
            for instance in instances:
                record_write(instance, self.db, None)
        return instances

    QuerySet.bulk_create = create_rows
    Model.from_db, Model.refresh_from_db = classmethod(load_instance), refresh_instance
    Model._save_table, Model._do_update = save_instance, update_row
