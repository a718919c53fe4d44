"""Migration operations. Each can be reversed, and none ever drops the extension."""

from collections.abc import Sequence
from typing import Any

from django.db import router
from django.db.migrations.operations.base import Operation

from .._guards import CREATE_EXTENSION, Action, State, Transitions, statement
from ._states import clear_cache

__all__ = [
    "AddExclusion",
    "AddLedger",
    "AddLostUpdateGuard",
    "AddStateMachine",
    "AddVersion",
    "CreateExtension",
    "Remove",
]


class _Operation(Operation):
    def sql(self, models: "_Models", forwards: bool) -> str | None:
        raise NotImplementedError

    def state_forwards(self, app_label: str, state: Any) -> None:
        pass

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        self._run(app_label, schema_editor, to_state, True)

    def database_backwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        self._run(app_label, schema_editor, from_state, False)

    def _run(self, app_label: str, schema_editor: Any, state: Any, forwards: bool) -> None:
        connection = schema_editor.connection
        if connection.vendor != "postgresql" or not router.allow_migrate(connection.alias, app_label):
            return
        if sql := self.sql(_Models(state.apps, app_label, schema_editor), forwards):
            schema_editor.execute(sql, params=None)
            clear_cache()


class _Models:
    """Gives the SQL names of an app's models and fields."""

    def __init__(self, apps: Any, app_label: str, schema_editor: Any) -> None:
        self._apps, self._app_label, self._quote = apps, app_label, schema_editor.quote_name

    def _meta(self, model: str) -> Any:
        return self._apps.get_model(self._app_label, model)._meta

    def table(self, model: str) -> str:
        return str(self._quote(self._meta(model).db_table))

    def column(self, model: str, field: str) -> str:
        return str(self._meta(model).get_field(field).column)


class CreateExtension(_Operation):
    """Needs a superuser, unless idem is there already. Reversing it does nothing."""

    def sql(self, models: _Models, forwards: bool) -> str | None:
        return CREATE_EXTENSION if forwards else None

    def describe(self) -> str:
        return "Create extension idem"


class AddStateMachine(_Operation):
    """Rejects illegal and repeated transitions. save() omits a state that it does not change.

    To change the rules, pass the earlier operation as replaces, so that reversing this one restores them.
    """

    def __init__(
        self,
        model_name: str,
        field: str,
        transitions: Transitions,
        *,
        initial: Sequence[State] | None = None,
        allow_repeats: bool = False,
        history: bool | None = None,
        action: Action | None = None,
        validate: bool | None = None,
        replaces: "AddStateMachine | None" = None,
    ) -> None:
        self.model_name, self.field, self.transitions, self.replaces = (
            model_name,
            field,
            transitions,
            replaces,
        )
        self.options = {
            "initial": initial,
            "allow_repeats": allow_repeats,
            "history": history,
            "action": action,
            "validate": validate,
        }

    def sql(self, models: _Models, forwards: bool) -> str:
        target = models.table(self.model_name), models.column(self.model_name, self.field)
        if forwards:
            return statement("add_state_machine", *target, self.transitions, **self.options)
        remove = statement("remove_state_machine", *target)
        return f"{remove}; {self.replaces.sql(models, True)}" if self.replaces else remove

    def describe(self) -> str:
        return f"Add a state machine to {self.model_name}.{self.field}"


class AddLostUpdateGuard(_Operation):
    """Rejects a save of a field that has changed since the transaction loaded it. None means all fields.

    To change the guard, pass the earlier operation as replaces, so that reversing this one restores it.
    """

    def __init__(
        self,
        model_name: str,
        fields: Sequence[str] | None = None,
        *,
        action: Action | None = None,
        replaces: "AddLostUpdateGuard | None" = None,
    ) -> None:
        self.model_name, self.fields, self.action, self.replaces = model_name, fields, action, replaces

    def sql(self, models: _Models, forwards: bool) -> str:
        table = models.table(self.model_name)
        if forwards:
            columns = self.fields and [models.column(self.model_name, field) for field in self.fields]
            return statement("add_lost_update_guard", table, columns=columns, action=self.action)
        return (
            self.replaces.sql(models, True) if self.replaces else statement("remove_lost_update_guard", table)
        )

    def describe(self) -> str:
        return f"Add a lost-update guard to {self.model_name}"


class AddVersion(_Operation):
    """For a model that inherits from Versioned."""

    def __init__(self, model_name: str) -> None:
        self.model_name = model_name

    def sql(self, models: _Models, forwards: bool) -> str:
        table = models.table(self.model_name)
        if forwards:
            return statement("add_version", table, models.column(self.model_name, "version"), "echo")
        return statement("remove_version", table)

    def describe(self) -> str:
        return f"Add a version guard to {self.model_name}"


class AddLedger(_Operation):
    def __init__(self, model_name: str, key_fields: Sequence[str]) -> None:
        self.model_name, self.key_fields = model_name, key_fields

    def sql(self, models: _Models, forwards: bool) -> str:
        table = models.table(self.model_name)
        if forwards:
            return statement(
                "add_ledger", table, [models.column(self.model_name, f) for f in self.key_fields]
            )
        return statement("remove_ledger", table)

    def describe(self) -> str:
        return f"Make {self.model_name} a ledger"


class AddExclusion(_Operation):
    def __init__(self, model_names: Sequence[str]) -> None:
        self.model_names = model_names

    def sql(self, models: _Models, forwards: bool) -> str:
        tables = [models.table(name) for name in self.model_names]
        return statement("add_exclusion" if forwards else "remove_exclusion", tables)

    def describe(self) -> str:
        return f"Allow each key in only one of {', '.join(self.model_names)}"


class Remove(_Operation):
    """Undoes one of the operations above. Reversing it adds the guard again."""

    def __init__(self, operation: _Operation) -> None:
        self.operation = operation

    def sql(self, models: _Models, forwards: bool) -> str | None:
        return self.operation.sql(models, not forwards)

    def describe(self) -> str:
        return f"Undo: {self.operation.describe()}"
