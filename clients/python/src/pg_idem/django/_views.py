import functools
from collections.abc import Callable, Container, Iterator
from datetime import timedelta
from typing import Any, overload

from asgiref.sync import iscoroutinefunction, sync_to_async
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, transaction
from django.db.models import Model
from django.http import HttpResponseBase
from django.utils.deprecation import MiddlewareMixin

from .._database import Id, id_text
from .._http import (
    KEEP,
    SAFE_METHODS,
    Claim,
    InProgress,
    Response,
    claim_request,
    error_response,
    iterate_poll_delays,
)
from ._database import DjangoDatabase
from ._http import is_request, is_rest_request, read_request, read_response, to_django

type View = Callable[..., Any]
type Caller = Callable[[Any], Id | None]
type Serve = Callable[[DjangoDatabase, Any, Callable[[], Any]], Any]


class ErrorMiddleware(MiddlewareMixin):
    """Answers idem's errors with their status, in any view and at the commit of ATOMIC_REQUESTS."""

    def process_exception(self, request: Any, exception: Exception) -> HttpResponseBase | None:
        answer = error_response(exception)
        return answer and to_django(answer)


def _signed_in_user(request: Any) -> Id | None:
    """Two ways to authenticate may give objects of two models, such as a user and an API key, with one pk."""
    user = getattr(request, "user", None)
    if not (user and user.is_authenticated) or user.pk is None:
        return None
    kind = user._meta.concrete_model._meta.label if isinstance(user, Model) else user.__class__.__name__
    return f"{kind}:{id_text(user.pk, 'the caller')}"


def _routed_view(request: Any) -> Any:
    return request.resolver_match and request.resolver_match.func


def _wrap(view: View, serve: Serve, using: str) -> View:
    """Wraps a function or a method, which may be async: its queries still run in the wrapper's thread."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        request = args[0] if is_request(args[0]) else args[1]
        if not is_rest_request(request) and (hasattr(view, "cls") or hasattr(_routed_view(request), "cls")):
            raise ImproperlyConfigured(
                "pg_idem must run after REST Framework's authentication: "
                "decorate below @api_view, or a method such as post()"
            )
        db = DjangoDatabase(using)
        try:
            return serve(db, request, lambda: db.resolve(view(*args, **kwargs)))
        except Exception as error:
            if answer := error_response(error):
                return to_django(answer)
            raise

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        return await sync_to_async(wrapper)(*args, **kwargs)

    return functools.wraps(view)(async_wrapper if iscoroutinefunction(view) else wrapper)


def _wait_for_release(db: DjangoDatabase, duplicate: InProgress, poll_delays: Iterator[float]) -> bool:
    """Keeps the thread's connection, because middleware may have set a tenant's search_path on it."""
    for delay in poll_delays:
        db.sleep(delay)
        if duplicate.is_released(db):
            return True
    return False


@overload
def idempotent(view: View, /) -> View: ...
@overload
def idempotent(
    *,
    caller: Caller = ...,
    keep: Container[int] = ...,
    ttl: timedelta | None = ...,
    wait: timedelta | None = ...,
    using: str = ...,
) -> Callable[[View], View]: ...
def idempotent(
    view: View | None = None,
    /,
    *,
    caller: Caller = _signed_in_user,
    keep: Container[int] = KEEP,
    ttl: timedelta | None = None,
    wait: timedelta | None = None,
    using: str = DEFAULT_DB_ALIAS,
) -> Any:
    """Runs a view once for each Idempotency-Key, and replays its response to duplicates.

    caller gives the id of whoever made the request. A response whose status is in keep is committed with the
    view's writes, and any other rolls them back.
    """
    claimed = f"pg_idem.claimed.{using}"

    def serve(db: DjangoDatabase, request: Any, run_view: Callable[[], Any]) -> Any:
        # One such view may call another, as REST Framework's partial_update calls update.
        if request.method in SAFE_METHODS or request.META.get(claimed):
            return run_view()
        who, what = caller(request), read_request(request)
        poll_delays = iterate_poll_delays(wait)
        while True:
            with transaction.atomic(using):
                claim = claim_request(db, who, what, ttl)
                if isinstance(claim, Claim):
                    return run_claimed(db, claim, request, run_view)
            if not (isinstance(claim, InProgress) and _wait_for_release(db, claim, poll_delays)):
                return to_django(claim)

    def run_claimed(db: DjangoDatabase, claim: Claim, request: Any, run_view: Callable[[], Any]) -> Any:
        def render_view() -> tuple[Any, Response]:
            response = run_view()
            return response, read_response(request, response)

        request.META[claimed] = True
        try:
            response, stored = db.write(render_view)
        finally:
            del request.META[claimed]
        if stored.status in keep:
            claim.complete(db, stored)
        else:
            transaction.set_rollback(True, using)
        return response

    return _wrap(view, serve, using) if view else lambda view: _wrap(view, serve, using)
