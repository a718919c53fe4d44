"""Views that run a workflow, or the one-call shorthand."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import DEFAULT_DB_ALIAS
from django.http import HttpResponseBase, HttpResponseNotAllowed

from .._http import SAFE_METHODS
from .._outside import OutsideCall
from .._workflow import Recoverable, Rejected, Workflow, retry_while_in_progress
from ._database import DjangoDatabase
from ._http import read_request, to_django
from ._views import Caller, View, _routed_view, _signed_in_user, _wrap


@contextmanager
def _without_request_transaction(db: DjangoDatabase, request: Any) -> Iterator[None]:
    """Commits the transaction of ATOMIC_REQUESTS early, and begins another for Django to end."""
    blocks = [block for block in db.connection.atomic_blocks if not block._from_testcase]
    view = _routed_view(request)
    if not (
        db.connection.settings_dict["ATOMIC_REQUESTS"]
        and view
        and db.using not in getattr(view, "_non_atomic_requests", ())
        and len(blocks) == 1
    ):
        yield
        return
    try:
        blocks[0].__exit__(None, None, None)
        yield
    finally:
        blocks[0].__enter__()


def _create_decorator(workflow: Recoverable, caller: Caller, using: str) -> Callable[[View], View]:
    def serve(db: DjangoDatabase, request: Any, run_view: Callable[[], Any]) -> Any:
        def read_result() -> Any:
            result = run_view()
            if isinstance(result, HttpResponseBase):
                raise Rejected(result)
            return result

        if request.method in SAFE_METHODS:
            return HttpResponseNotAllowed(["POST", "PUT", "PATCH", "DELETE"])
        who, what = caller(request), read_request(request)
        with _without_request_transaction(db, request):
            if any(not block._from_testcase for block in db.connection.atomic_blocks):
                raise RuntimeError(f"{workflow.name} cannot commit its steps inside an atomic block")
            try:
                start = workflow.prepare_request(db, who, what, read_result)
                return to_django(retry_while_in_progress(db, workflow.wait, start))
            except Rejected as rejected:
                return rejected.response

    return lambda view: _wrap(view, serve, using)


def idempotent_workflow(
    workflow: Workflow, *, caller: Caller = _signed_in_user, using: str = DEFAULT_DB_ALIAS
) -> Callable[[View], View]:
    """For a view that returns the workflow's input, or a response that rejects the request.

    The view runs for duplicates too, so what depends on the database belongs in the first step.
    """
    return _create_decorator(workflow, caller, using)


def calls_outside(
    outside_call: OutsideCall, *, caller: Caller = _signed_in_user, using: str = DEFAULT_DB_ALIAS
) -> Callable[[View], View]:
    """For a view that returns the state of an external call, or a response that rejects the request.

    The key, the view's writes and the state are committed, and then the call is made.
    """
    return _create_decorator(outside_call, caller, using)
