"""Defining a workflow, and running it for a key, for an HTTP request or in recovery."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, ClassVar, TypedDict, Unpack

from ._database import Database, Id, id_text, sqlstate_of
from ._http import Claim, InProgress, Request, Response, identify_caller, iterate_poll_delays, logger, problem
from ._run import AsyncRun, Declined, NotSent, Report, Run, Suspended, encode_json
from .errors import ClaimLost

type Program = Callable[[Run], Response]


class WorkflowError(Exception):
    """A run has no result: its key has another input (422), or it is unfinished (409 or 504)."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.code = status, code


class Rejected(Exception):
    """Ends a request that its view has responded to itself, and rolls back any transaction."""

    def __init__(self, response: Any) -> None:
        self.response = response


class _ClaimLostResponse(InProgress):
    """The 504 of a former owner. To claim a key that was freed would repeat the calls that it has made."""

    def is_released(self, db: Database) -> bool:
        return bool(db.call("peek", self.scope, self.key).outcome == "replay")


class WorkflowOptions(TypedDict, total=False):
    lease: timedelta
    timeout: timedelta
    inquire_after: timedelta | None
    ttl: timedelta | None
    wait: timedelta | None
    status: int


@dataclass(frozen=True, kw_only=True)
class Recoverable:
    """What a workflow and the one-call shorthand have in common."""

    name: str
    """Identifies the runs for recovery. It has no spaces."""

    lease: timedelta = timedelta(minutes=1)
    """How long until inquire is called. The provider must be unable to act on the call by then."""

    timeout: timedelta = timedelta(minutes=5)
    """How long an external call's lease is renewed, and how long recovery waits for the call."""

    inquire_after: timedelta | None = None
    """How soon to inquire about a call that raised an error, instead of after one lease."""

    ttl: timedelta | None = None

    wait: timedelta | None = None
    """How long a concurrent duplicate waits: 5 seconds on a route, and a minute in run_workflow."""

    is_one_call: ClassVar[bool] = False

    def create_program(self, workflow_input: Any) -> Program:
        raise NotImplementedError

    def recover_one(self, db: Database) -> bool:
        with db.transaction():
            row = db.call("recover_workflow", self.name, self.lease, self.is_one_call)
        if row:
            run = Run(db, Claim(row.scope, row.key, row.attempt), self.timeout, self.inquire_after)
            self._log_suspension(run.execute(self.create_program(row.input)))
        return row is not None

    def prepare_request(
        self,
        db: Database,
        caller: Id | None,
        request: Request,
        view: Callable[[], Any],
        first_db: Database | None = None,
    ) -> Callable[[], Response]:
        """Returns a function that runs the workflow under the Idempotency-Key of request.

        view gives a workflow's input, before the claim, or the one-call shorthand's state, after it.
        """
        who = identify_caller(caller)
        if isinstance(who, Response):
            return lambda: who
        workflow_input = None if self.is_one_call else view()
        program = self.create_program(view if self.is_one_call else workflow_input)
        input_json = None if self.is_one_call else encode_json(workflow_input)
        arguments = (self.name, who, *request, input_json, self.lease, self._get_ttl())

        def serve() -> Response:
            try:
                response = self._start(
                    db, lambda db: db.call("start_workflow_http", *arguments), program, first_db
                )
            except Declined as declined:
                return problem(402, "declined", str(declined))
            self._log_suspension(response)
            return response

        return serve

    def _get_ttl(self) -> timedelta:
        return timedelta(hours=24) if self.ttl is None else self.ttl

    def _start(
        self,
        db: Database,
        start: Callable[[Database], Any],
        program: Program,
        first_db: Database | None = None,
    ) -> Response:
        run = Run(db, start, self.timeout, self.inquire_after, first_db)
        response = run.execute(program)
        # The process that took the run over will store its response.
        if (
            isinstance(response, Suspended)
            and run.claim
            and sqlstate_of(response.cause) == ClaimLost.sqlstate
        ):
            return _ClaimLostResponse(
                response.status, response.headers, response.body, run.claim.scope, run.claim.key
            )
        return response

    def _log_suspension(self, response: Response) -> None:
        if isinstance(response, Suspended):
            logger.error("A run of %s is left to recovery", self.name, exc_info=response.cause)


@dataclass(frozen=True, kw_only=True)
class Workflow(Recoverable):
    body: Callable[[Any, Any], Any]

    status: int = 200
    """The HTTP status of a run that returns: 200, 201 or 202."""

    def create_program(self, workflow_input: Any) -> Program:
        def program(run: Run) -> Response:
            # A copy, because a request that waited for another runs the program again.
            copy = json.loads(encode_json(workflow_input))
            try:
                if inspect.iscoroutinefunction(self.body):
                    report = Report("done", run.db.wait(AsyncRun(run).execute(self.body, copy)))
                else:
                    report = Report("done", self.body(run, copy))
            except (Declined, NotSent) as error:
                if run.claim is None:
                    raise
                report = Report.of_failure(error)
            return run.finish(report, self.status)

        return program

    def run(self, db: Database, key: Id, workflow_input: Any, caller: Id | None) -> Any:
        who = None if caller is None else identify_caller(caller)
        if isinstance(who, Response):
            raise ValueError(f"caller must be the id of a user, not {caller!r}")  # noqa: TRY004
        arguments = (id_text(key, "the key"), encode_json(workflow_input), self.lease, self._get_ttl(), who)
        program = self.create_program(workflow_input)
        response = retry_while_in_progress(
            db,
            timedelta(minutes=1) if self.wait is None else self.wait,
            lambda: self._start(db, lambda db: db.call("start_workflow", self.name, *arguments), program),
        )

        text = response.body.decode(errors="replace")
        content = _parse_body(text)
        if response.status < 400:
            return content
        members = content if isinstance(content, dict) else {}
        code, detail = members.get("code", ""), members.get("detail", text)
        if response.status in (402, 503):
            raise (Declined if response.status == 402 else NotSent)(detail)
        raise WorkflowError(response.status, code, detail) from getattr(response, "cause", None)


def _parse_body(text: str) -> Any:
    """redact() leaves an empty body, and an operator can store any text with idem.complete()."""
    try:
        return json.loads(text)
    except ValueError:
        return text or None


def retry_while_in_progress(db: Database, wait: timedelta | None, start: Callable[[], Response]) -> Response:
    """Calls start again whenever another process has released the key, until wait has passed."""
    response = start()
    for delay in iterate_poll_delays(wait):
        if not isinstance(response, InProgress):
            break
        db.release_connection()
        db.sleep(delay)
        with db.transaction():
            is_released = response.is_released(db)
        if is_released:
            response = start()
    return response


def define_workflow(
    *, name: str, **options: Unpack[WorkflowOptions]
) -> Callable[[Callable[[Any, Any], Any]], Workflow]:
    """Decorates a function of a context and an input, which may be async.

    After a crash the function runs again from the top, so its side effects belong in its steps.
    """
    return lambda body: Workflow(name=name, body=body, **options)
