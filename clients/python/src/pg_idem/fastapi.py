"""idem for FastAPI, on a SQLAlchemy Session or AsyncSession.

The work is split in two. A decorator claims the key, because only there have authentication and validation
run. The route class stores the response and commits, because only there has the response been serialized.
"""

import functools
import inspect
from collections.abc import Awaitable, Callable, Container, Coroutine, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated, Any
from urllib.parse import quote
from weakref import WeakSet

import anyio
from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Session, SessionTransaction
from sqlalchemy.orm.exc import StaleDataError
from starlette.types import Message

from . import _http
from ._database import Id, await_it
from ._http import KEEP, SAFE_METHODS, Claim, InProgress, claim_request, iterate_poll_delays
from ._outside import OutsideCall
from ._workflow import Recoverable, Rejected, Workflow
from .errors import StaleWrite
from .sqlalchemy import SessionDatabase

__all__ = ["IdemRoute", "calls_outside", "idempotent", "idempotent_workflow"]

type Endpoint = Callable[..., Any]
type Caller = Callable[..., Id | None | Awaitable[Id | None]]


class _ThreadDatabase(SessionDatabase):
    def wait(self, awaitable: Awaitable[Any]) -> Any:
        return anyio.from_thread.run(await_it, awaitable)

    def run_blocking(self, function: Callable[[], Any]) -> Awaitable[Any]:
        return anyio.to_thread.run_sync(function, limiter=anyio.CapacityLimiter(1))


async def _run[R](
    session: Session | AsyncSession, work: Callable[[SessionDatabase], R], pooled: bool = False
) -> R:
    """Runs blocking code off the event loop.

    Work that holds a connection must not be pooled: it could wait for threads that wait for a connection.
    """
    if isinstance(session, AsyncSession):
        return await session.run_sync(lambda session: work(SessionDatabase(session)))
    limiter = None if pooled else anyio.CapacityLimiter(1)
    return await anyio.to_thread.run_sync(work, _ThreadDatabase(session), limiter=limiter)


@dataclass
class _Exchange:
    """What the route class and the decorator tell each other about one request."""

    request: _http.Request
    session: Session | AsyncSession | None = None  # Set while it has a transaction for the route to end.
    claim: Claim | None = None
    transaction: SessionTransaction | None = None  # The one that has the claim.
    keep: Container[int] = ()
    duplicate: _http.Response | None = None  # The response of a claim that was not new.
    wait: timedelta | None = timedelta(0)
    dependency_headers: list[tuple[bytes, bytes]] = field(default_factory=list)  # They are never stored.


_exchange: ContextVar[_Exchange] = ContextVar("pg_idem")

# The functions that routes call with no decorator of ours.
_unprotected: WeakSet[Endpoint] = WeakSet()


async def _read_request(request: Request) -> _http.Request:
    # raw_path is optional in ASGI, and Mangum passes None.
    path = request.scope.get("raw_path") or quote(request.scope["path"], safe="/:@!$&'()*+,;=").encode()
    target = path + b"?" + request.scope.get("query_string", b"")
    return _http.Request(
        request.method,
        target.decode("latin-1"),
        ", ".join(request.headers.getlist("Idempotency-Key")),
        await request.body(),
        request.headers.get("Content-Type"),
    )


async def _read_response(request: Request, response: Response) -> _http.Response:
    """Plays the response into memory, whatever its class, and leaves its background tasks for later."""
    stored = _http.Response(response.status_code)
    chunks = []

    async def send(message: Message) -> None:
        stored.status = message.get("status", stored.status)
        for name, value in message.get("headers", ()):
            values = stored.headers.setdefault(name.decode("latin-1"), [])
            assert isinstance(values, list)
            values.append(value.decode("latin-1"))
        chunks.append(message.get("body", b""))

    # From version 2.4 of ASGI on, a response does not listen for the client to disconnect.
    response.background = None
    await response(
        {**request.scope, "asgi": {"spec_version": "2.4"}, "extensions": {}}, request.receive, send
    )
    stored.body = b"".join(chunks)
    return stored


def _to_fastapi(stored: _http.Response) -> Response:
    response = Response(stored.body, stored.status)
    lines = [
        (name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in stored.header_lines()
    ]
    response.raw_headers += [line for line in lines if line[0] != b"content-length"]
    return response


def _omit_headers(stored: _http.Response, lines: list[tuple[bytes, bytes]]) -> None:
    for name, value in lines:
        values = stored.headers.get(name.decode("latin-1"))
        if isinstance(values, list) and value.decode("latin-1") in values:
            values.remove(value.decode("latin-1"))
    stored.headers = {name: values for name, values in stored.headers.items() if values}


async def _transact(
    request: Request, handle: Callable[[Request], Awaitable[Response]], exchange: _Exchange
) -> Response:
    token = _exchange.set(exchange)
    try:
        response = await handle(request)
        if exchange.duplicate is not None:
            # A new object, because FastAPI has attached the dependencies' background tasks to this one.
            response = _to_fastapi(exchange.duplicate)
            names = {name for name, _ in response.raw_headers}
            response.raw_headers += [line for line in exchange.dependency_headers if line[0] not in names]
        if exchange.session is None or (claim := exchange.claim) is None:
            return response
        background = response.background
        stored = await _read_response(request, response)
        response = _to_fastapi(stored)
        _omit_headers(stored, exchange.dependency_headers)

        def commit(db: SessionDatabase) -> None:
            db.require(exchange.transaction)
            claim.complete(db, stored)
            db.session.commit()

        if stored.status in exchange.keep:
            await _run(exchange.session, commit)
            exchange.session = None
            response.background = background
        return response
    finally:
        _exchange.reset(token)
        if exchange.session is not None:
            with anyio.CancelScope(shield=True):
                await _run(exchange.session, lambda db: db.session.rollback())


async def _wait_for_release(exchange: _Exchange, poll_delays: Iterator[float]) -> bool:
    """Returns true once a concurrent duplicate's key is released. Holds no connection between polls."""
    duplicate, session = exchange.duplicate, exchange.session
    if not isinstance(duplicate, InProgress) or session is None:
        return False

    def is_released(db: SessionDatabase) -> bool:
        # A session that comes from "with Session.begin()" has had its only transaction.
        with Session(db.session.get_bind()) as polling_session:
            return duplicate.is_released(SessionDatabase(polling_session))

    for delay in poll_delays:
        await anyio.sleep(delay)
        if await _run(session, is_released, pooled=True):
            return True
    return False


async def _serve(request: Request, handle: Callable[[Request], Awaitable[Response]]) -> Response:
    """After a wait, the dependencies run again, because the rollback undid any SET LOCAL of theirs."""
    incoming = await _read_request(request)
    poll_delays = None
    while True:
        exchange = _Exchange(incoming)
        response = await _transact(request, handle, exchange)
        poll_delays = poll_delays or iterate_poll_delays(exchange.wait)
        if not await _wait_for_release(exchange, poll_delays):
            return response


class IdemRoute(APIRoute):
    """The route class that the decorators need.

    On any route it answers idem's errors with their status, unless the application has a handler for them.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        decorated = hasattr(self.endpoint, "pg_idem")
        if not decorated and inspect.isfunction(self.endpoint):
            _unprotected.add(self.endpoint)

        async def handler(request: Request) -> Response:
            try:
                return await (_serve(request, handle) if decorated else handle(request))
            except Exception as error:
                answer = _http.error_response(StaleWrite() if isinstance(error, StaleDataError) else error)
                handled = request.app.exception_handlers.keys() & set(type(error).__mro__) - {Exception}
                if answer is None or handled:
                    raise
                return _to_fastapi(answer)

        return handler


def _session_among(arguments: dict[str, Any]) -> Session | AsyncSession:
    sessions = {value for value in arguments.values() if isinstance(value, Session | AsyncSession)}
    if len(sessions) != 1:
        raise TypeError("the endpoint needs exactly one argument that is a Session or an AsyncSession")
    return sessions.pop()


def _refuses(result: object, arguments: dict[str, Any]) -> bool:
    """An endpoint answers by returning a response, or by setting the status of one that it was given."""
    given = (value for value in arguments.values() if isinstance(value, Response))
    return isinstance(result, Response) or any((response.status_code or 0) >= 300 for response in given)


def _decorator(
    caller: Caller,
    workflow: Recoverable | None,
    wait: timedelta | None,
    keep: Container[int] = (),
    ttl: timedelta | None = None,
) -> Callable[[Endpoint], Endpoint]:
    async def get_context(response: Response, who: Annotated[Any, Depends(caller)]) -> tuple[Any, Response]:
        return who, response

    def decorate(endpoint: Endpoint) -> Endpoint:
        if inspect.isgeneratorfunction(endpoint) or inspect.isasyncgenfunction(endpoint):
            raise TypeError("the endpoint cannot be a generator: return a StreamingResponse")
        if endpoint in _unprotected:
            raise TypeError("a route already has this endpoint: put pg_idem's decorator below the route's")
        blocks = not inspect.iscoroutinefunction(endpoint)

        @functools.wraps(endpoint)
        async def wrapper(*, idem_context: tuple[Id | None, Response], **arguments: Any) -> Any:
            idem_caller, shared_response = idem_context
            session, exchange = _session_among(arguments), _exchange.get(None)
            if exchange is None:
                raise RuntimeError("the endpoint's router needs route_class=pg_idem.fastapi.IdemRoute")
            if exchange.request.method in SAFE_METHODS:
                if workflow:
                    return Response(status_code=405)
                return await _run(session, lambda db: db.resolve(endpoint(**arguments)), pooled=blocks)

            def begin(db: SessionDatabase) -> Any:
                claim = claim_request(db, idem_caller, exchange.request, ttl)
                if not isinstance(claim, Claim):
                    exchange.duplicate = claim
                    return Response()
                exchange.claim, exchange.transaction = claim, db.session.get_transaction()
                with db.holding_commits():
                    return db.resolve(endpoint(**arguments))

            def read_result(db: SessionDatabase) -> Any:
                result = db.resolve(endpoint(**arguments))
                if _refuses(result, arguments):
                    raise Rejected(result)
                return result

            exchange.session, exchange.keep, exchange.wait = session, keep, wait
            exchange.dependency_headers = list(shared_response.raw_headers)
            if workflow:
                return await _serve_workflow(session, workflow, idem_caller, exchange, read_result)
            return await _run(session, begin, pooled=blocks)

        signature = inspect.signature(endpoint)
        added = inspect.Parameter(
            "idem_context", inspect.Parameter.KEYWORD_ONLY, default=Depends(get_context)
        )
        vars(wrapper)["pg_idem"] = True
        vars(wrapper)["__signature__"] = signature.replace(
            parameters=[*signature.parameters.values(), added],
            return_annotation=Response if workflow else signature.return_annotation,
        )
        return wrapper

    return decorate


async def _serve_workflow(
    model: Session | AsyncSession,
    workflow: Recoverable,
    caller: Id | None,
    exchange: _Exchange,
    read_result: Callable[[SessionDatabase], Any],
) -> Any:
    """Only the first transaction is on the endpoint's session, which may not allow another."""
    session: Session | AsyncSession
    if isinstance(model, AsyncSession):
        mode, kind = model.sync_session.join_transaction_mode, type(model.sync_session)
        session = type(model)(
            model.bind, sync_session_class=kind, info=model.info, join_transaction_mode=mode
        )
    else:
        session = type(model)(model.bind, info=model.info, join_transaction_mode=model.join_transaction_mode)

    def serve(first_db: SessionDatabase) -> _http.Response:
        db = type(first_db)(session.sync_session if isinstance(session, AsyncSession) else session)
        with db.session:
            return workflow.prepare_request(
                db, caller, exchange.request, lambda: read_result(first_db), first_db
            )()

    try:
        response = await _run(model, serve)
    except Rejected as rejected:
        return rejected.response
    # The route waits for a key that is in progress, and runs background tasks only for a new one.
    if isinstance(response, InProgress) or "Idempotent-Replayed" in response.headers:
        exchange.duplicate = response
    return _to_fastapi(response)


def idempotent(
    *,
    caller: Caller,
    keep: Container[int] = KEEP,
    ttl: timedelta | None = None,
    wait: timedelta | None = None,
) -> Callable[[Endpoint], Endpoint]:
    """Runs an endpoint once for each Idempotency-Key, and replays its response to duplicates.

    caller is a dependency that gives the id of whoever made the request. A response whose status is in keep
    is committed with the endpoint's writes, and any other rolls them back.
    """
    return _decorator(caller, None, wait, keep, ttl)


def idempotent_workflow(workflow: Workflow, *, caller: Caller) -> Callable[[Endpoint], Endpoint]:
    """For an endpoint that returns the workflow's input, or rejects the request.

    The endpoint runs for duplicates too, so what depends on the database belongs in the first step.
    """
    return _decorator(caller, workflow, workflow.wait)


def calls_outside(outside_call: OutsideCall, *, caller: Caller) -> Callable[[Endpoint], Endpoint]:
    """For an endpoint that returns the state of an outside call, or refuses the request.

    The key, the endpoint's writes and the state are committed, and then the call is made.
    """
    return _decorator(caller, outside_call, outside_call.wait)
