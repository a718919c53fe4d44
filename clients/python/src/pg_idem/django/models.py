import weakref
from collections.abc import Iterable
from typing import Any

from django.db import connections, models, router

from ..errors import StaleWrite
from ._rollbacks import on_rollback
from ._states import record_write

_NO_VERSION = -1  # No row has it, so an object that does is stale until it is loaded again.


class VersionedQuerySet(models.QuerySet):
    """Loads the version with whichever other fields are loaded."""

    def only(self, *fields: str) -> Any:
        return super().only(*fields, "version")

    def defer(self, *fields: str | None) -> Any:
        return super().defer(*(field for field in fields if field != "version"))


class Versioned(models.Model):
    """A base for a model whose table has AddVersion. Saving an outdated object raises StaleWrite."""

    version = models.IntegerField(default=0, db_default=0, editable=False)

    objects = VersionedQuerySet.as_manager()

    # A version that is fetched later than the other fields may be somebody else's, and so proves nothing.
    _loaded_without_version = False

    class Meta:
        abstract = True

    def save(self, *, update_fields: Iterable[str] | None = None, **options: Any) -> None:
        self._require_version()
        if update_fields is not None and not (update_fields := set(update_fields)):
            return
        super().save(update_fields=update_fields and {*update_fields, "version"}, **options)

    @classmethod
    def from_db(cls, db: str, field_names: list[str], values: list[Any], **options: Any) -> Any:
        instance = super().from_db(db, field_names, values, **options)
        if "version" not in field_names:
            instance._loaded_without_version = True
        return instance

    def transition(self, **states: object) -> None:
        """Writes only these fields, and unlike save() raises RepeatedTransition for a repeated state."""
        self._require_version()
        using = router.db_for_write(type(self), instance=self)
        if (
            not type(self)
            ._base_manager.using(using)
            .filter(pk=self.pk, version=self.version)
            .update(**states)
        ):
            raise StaleWrite(f"{self._meta.label} {self.pk} has changed since it was loaded")
        self._count_update(using)
        for name, state in states.items():
            setattr(self, name, state)
        record_write(self, using, states)

    def _require_version(self) -> None:
        if self._loaded_without_version:
            raise ValueError(f"this {self._meta.label} was loaded without its version: add it to only()")

    def _count_update(self, using: str) -> None:
        """The trigger has added 1. After a rollback, the next writer would be given that same version."""
        self.version += 1
        reference = weakref.ref(self)

        def forget_version() -> None:
            if (instance := reference()) is not None:
                instance.version = _NO_VERSION

        on_rollback(connections[using], forget_version)

    def _do_update(self, rows: Any, using: str, *args: Any, **kwargs: Any) -> Any:
        # The update is counted here, so that a post_save receiver can save again.
        updated = super()._do_update(rows, using, *args, **kwargs)
        if rows.model is self._meta.get_field("version").model._meta.concrete_model:
            if updated:
                self._count_update(using)
            elif not self._state.adding and using == self._state.db:
                # Django would insert the row again.
                raise StaleWrite(
                    f"{self._meta.label} {self.pk} no longer exists. For a copy, set _state.adding = True."
                )
        return updated
