"""Requests and responses, as claim_http and complete_http see them. The protocol's rules are in those."""

import json
import logging
import re
import time
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from http import HTTPStatus
from typing import NamedTuple, Self

from ._database import Database, Id, id_text, sqlstate_of
from .errors import SQLSTATES

KEEP: Container[int] = frozenset([*range(200, 400), 402])
"""The statuses that are kept together with their writes, unless a route says otherwise."""

SAFE_METHODS = frozenset(["GET", "HEAD", "OPTIONS"])

DEFAULT_WAIT = timedelta(seconds=5)
MAX_POLL_SECONDS = 0.1

# What an f-string makes of a missing user, as in "user:None". Strangers would share such a caller.
_NOBODY = re.compile(r"^$|(^|[:/ ])(None|AnonymousUser)($|[:/ ])|[^:]:$")

logger = logging.getLogger("pg_idem")


class Request(NamedTuple):
    """The fields are claim_http's arguments, in its order."""

    method: str
    target: str
    idempotency_key: str | None
    body: bytes
    content_type: str | None


@dataclass
class Response:
    status: int
    headers: dict[str, str | list[str]] = field(default_factory=dict)
    body: bytes = b""

    @classmethod
    def json(cls, data: object, status: int = 201, headers: dict[str, str] | None = None) -> Self:
        return cls(status, {"Content-Type": "application/json", **(headers or {})}, json.dumps(data).encode())

    def header_lines(self) -> list[tuple[str, str]]:
        return [
            (name, str(value))
            for name, values in self.headers.items()
            for value in (values if isinstance(values, list) else [values])
        ]


@dataclass
class InProgress(Response):
    """The 409 for a key that another request holds."""

    scope: str = ""
    key: str = ""

    def is_released(self, db: Database) -> bool:
        return bool(db.call("peek", self.scope, self.key).outcome != "in_progress")


def iterate_poll_delays(wait: timedelta | None) -> Iterator[float]:
    """Yields the seconds to sleep before each poll of a key, until wait has passed since the first."""
    deadline = time.monotonic() + (DEFAULT_WAIT if wait is None else wait).total_seconds()
    delay = 0.005
    while (remaining := deadline - time.monotonic()) > 0:
        yield min(delay, remaining)
        delay = min(2 * delay, MAX_POLL_SECONDS)


def problem(status: int, code: str, detail: str = "") -> Response:
    """Returns an RFC 9457 problem. Stripe's SDKs treat a body without "error" as a success."""
    data = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail or code,
        "code": code,
        "error": {"code": code, "message": detail or code},
    }
    return Response.json(data, status, {"Content-Type": "application/problem+json"})


def error_response(error: Exception) -> Response | None:
    """None for a bug, which the framework should report. The message is left out, since it may show rows."""
    name, status = SQLSTATES.get(sqlstate_of(error), ("", 500))
    if status > 500:
        logger.error("The database cannot serve the request", exc_info=error)
    return None if status == 500 else problem(status, name)


class Claim(NamedTuple):
    scope: str
    key: str
    attempt: int

    def complete(self, db: Database, response: Response) -> None:
        """This raises in a transaction that has failed, whose COMMIT would roll back in silence."""
        db.call(
            "complete_http",
            self.scope,
            self.key,
            response.status,
            response.headers,
            response.body,
            self.attempt,
        )


def identify_caller(caller: Id | None) -> str | Response:
    """Returns the caller as text, or the 401 for a request that has none."""
    who = "" if caller is None else id_text(caller, "the caller")
    if _NOBODY.search(who):
        return problem(401, "no_caller", "This request needs authentication.")
    if " object at 0x" in who:
        raise TypeError("the caller has an object's address, which differs for each request: use its id")
    return who


def claim_request(
    db: Database, caller: Id | None, request: Request, ttl: timedelta | None
) -> Claim | Response:
    """Claims the key of a plain idempotent route. No workflow can have the name "request"."""
    who = identify_caller(caller)
    if isinstance(who, Response):
        return who
    row = db.call("claim_http", f"request {who}", *request, **({} if ttl is None else {"ttl": ttl}))
    if row.outcome == "new":
        return Claim(row.scope, row.key, row.attempt)
    if row.outcome == "in_progress":
        return InProgress(row.status, row.headers, bytes(row.body), row.scope, row.key)
    return Response(row.status, row.headers, bytes(row.body))
