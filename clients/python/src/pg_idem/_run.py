"""One execution of a workflow's function. The server decides what each step does."""

import asyncio
import functools
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, NamedTuple

from ._database import Database
from ._http import Claim, InProgress, Response, logger, problem
from ._timeout import call_with_timeout

NEVER_HAPPENED = object()
"""What inquire returns if the call did not happen and no longer can."""

_IN_DOUBT_DETAIL = "The result is not known yet. Retry with the same Idempotency-Key."

type ProviderCallback = Callable[[str], Any]


class Declined(Exception):
    """The provider rejected the call permanently. The client of a request is shown the message."""


class NotSent(Exception):
    """The provider certainly did nothing, and never will for this try."""


class Report(NamedTuple):
    """How a step or a workflow ended. The fields are arguments of finish_step and finish_workflow."""

    outcome: str
    result: Any = None
    error: str | None = None

    @classmethod
    def of_failure(cls, error: Exception) -> "Report":
        return cls("declined" if isinstance(error, Declined) else "not_sent", error=_to_text(str(error)))

    def encode(self) -> tuple[str, str, str | None]:
        return self.outcome, encode_json(self.result), self.error


class Suspended(Response):
    """The 504 of a run that is left to recovery."""

    cause: Exception


class _Duplicate(Exception):
    """Ends the function of a request whose key another request has claimed."""

    def __init__(self, response: Response) -> None:
        super().__init__("this workflow has been started with this key already")
        self.response = response


def encode_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def _to_text(message: str) -> str:
    """PostgreSQL's text has no NUL and no lone surrogate."""
    return message.replace("\0", "").encode(errors="replace").decode()


def _read_response(row: Any) -> Response:
    return Response(row.status, row.headers, bytes(row.body))


class Run:
    """The context of a blocking workflow. Results are stored as JSON, and returned as JSON has them."""

    reference = ""
    """The reference of the step that is running, or else of the last one."""

    def __init__(
        self,
        db: Database,
        origin: Claim | Callable[[Database], Any],
        timeout: timedelta,
        inquire_after: timedelta | None,
        first_db: Database | None = None,
    ) -> None:
        """origin claims the key, unless recovery has. A first transaction step runs on first_db."""
        self.db, self._first_db, self._origin = db, first_db or db, origin
        self._timeout, self._inquire_after = timeout, inquire_after
        self.claim = origin if isinstance(origin, Claim) else None
        self._step_count = 0
        self._is_step_running = False
        # Once set, it is raised by every later step, so that no except clause can continue the run.
        self._interruption: Exception | None = None

    def run_transaction(self, name: str, work: Callable[..., Any], /, *arguments: Any) -> Any:
        """Commits the writes of work(*arguments) together with its result, once."""
        return self._run_step(name, lambda: self._transact(name, work, arguments))

    def call_external(
        self,
        name: str,
        /,
        *,
        call: ProviderCallback,
        inquire: ProviderCallback | None = None,
        idempotent: bool = False,
        max_tries: int = 5,
        _stores_result: bool = True,
    ) -> Any:
        """Calls another system, outside any transaction. Both callbacks are given the step's reference."""

        def run() -> Any:
            if (inquire is not None) == idempotent:
                raise TypeError(f"the step {name!r} needs either inquire or idempotent=True")
            while True:
                step = self._begin_external(name, "idempotent" if idempotent else "external")
                if step.outcome not in ("run", "inquire"):
                    return step
                report = self._ask_provider(step, inquire if step.outcome == "inquire" else None, call)
                if report.outcome == "done" and not _stores_result:
                    return report
                with self.db.transaction():
                    stored = self.finish_step(name, report, max_tries)
                if stored.outcome == "suspend":
                    raise NotSent(stored.error)
                if stored.outcome != "retry":
                    return stored
                self.db.sleep(stored.retry_after)

        return self._run_step(name, run)

    def execute(self, program: Callable[["Run"], Response]) -> Response:
        """An error before the key is claimed is raised, and a later one suspends the run."""
        try:
            return program(self)
        except Exception as error:  # noqa: BLE001
            cause = self._interruption or error
        if isinstance(cause, _Duplicate):
            return cause.response
        if self.claim is None:
            raise cause
        message = _to_text(f"{type(cause).__name__}: {cause}")
        try:
            with self.db.transaction():
                row = self.db.call("suspend_workflow", *self.claim, message, self._inquire_after)
            response = Suspended(row.status, row.headers, bytes(row.body))
        except Exception:
            # Recovery takes the run when its lease expires, so this error must not pass for a failed run.
            logger.exception("A run of a workflow was not suspended")
            in_doubt = problem(504, "in_doubt", _IN_DOUBT_DETAIL)
            response = Suspended(504, {**in_doubt.headers, "Retry-After": "1"}, in_doubt.body)
        response.cause = cause
        return response

    def finish(
        self,
        report: Report,
        status: int = 200,
        forget: bool = False,
        work: Callable[[], object] | None = None,
    ) -> Response:
        """Ends the run, in one transaction with the writes of work."""
        self.check_idle("the workflow ended")
        claim = self._claim_key()
        with self.db.transaction():
            if work:
                work()
            row = self.db.call("finish_workflow", *claim, self._step_count, *report.encode(), status, forget)
        return _read_response(row)

    def finish_step(self, name: str, report: Report, max_tries: int = 5) -> Any:
        """Reports how the current step ended, in the current transaction."""
        return self.db.call(
            "finish_step", *self._claim_key(), self._step_count, name, *report.encode(), max_tries
        )

    def check_idle(self, event: str, is_step_running: bool = False) -> None:
        if (self._is_step_running or is_step_running) and not self._interruption:
            self._interruption = RuntimeError(f"{event} while a step was running: run one step at a time")
        if self._interruption:
            raise self._interruption

    def _run_step(self, name: str, step: Callable[[], Any]) -> Any:
        """Only a stored outcome reaches the workflow as a result, a Declined or a NotSent."""
        self.check_idle(f"the step {name!r} began")
        self._step_count += 1
        self._is_step_running = True
        try:
            report = step()
        except Exception as error:
            self._interruption = self._interruption or error
            if isinstance(error, Declined | NotSent):
                raise RuntimeError(f"the step {name!r} has no outcome") from error  # noqa: TRY004
            raise
        finally:
            self._is_step_running = False
        if report.outcome != "done":
            raise (Declined if report.outcome == "declined" else NotSent)(report.error or "")
        return report.result

    def _start(self, db: Database) -> Claim:
        assert not isinstance(self._origin, Claim)
        row = self._origin(db)
        if row.outcome in ("in_progress", "in_doubt"):
            raise _Duplicate(InProgress(row.status, row.headers, bytes(row.body), row.scope, row.key))
        if row.outcome != "new":
            raise _Duplicate(_read_response(row))
        self.reference = row.reference
        return Claim(row.scope, row.key, row.attempt)

    @contextmanager
    def _commit_claim(self) -> Iterator[Claim]:
        """Claims the key in a transaction, which commits with the writes of the block."""
        is_committing = False
        try:
            with self._first_db.transaction():
                self._first_db.reject_autocommit()
                claim = self._start(self._first_db)
                yield claim
                is_committing = True
        except Exception:
            # An on_commit callback, or a lost connection, raises though the claim has committed.
            if is_committing and self._may_be_claimed(claim):
                self.claim = claim
            raise
        self.claim = claim

    def _may_be_claimed(self, claim: Claim) -> bool:
        try:
            with self.db.transaction():
                return bool(self.db.call("peek", claim.scope, claim.key).outcome != "unknown")
        except Exception:  # noqa: BLE001
            return True

    def _claim_key(self) -> Claim:
        if self.claim:
            return self.claim
        with self._commit_claim() as claim:
            return claim

    def _transact(self, name: str, work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        def write(db: Database, claim: Claim) -> Any:
            report = Report("done", db.write(work, *arguments))
            return db.call("finish_step", *claim, self._step_count, name, *report.encode(), 1)

        if self.claim is None:
            with self._commit_claim() as claim:
                return write(self._first_db, claim)
        try:
            with self.db.transaction():
                self.db.reject_autocommit()
                step = self.db.call("begin_step", *self.claim, self._step_count, name, "transaction", False)
                self.reference = step.reference
                return write(self.db, self.claim) if step.outcome == "run" else step
        except Declined as declined:
            with self.db.transaction():
                return self.finish_step(name, Report.of_failure(declined))

    def _begin_external(self, name: str, kind: str) -> Any:
        claim, in_transaction = self._claim_key(), self.db.owns_commit()
        with self.db.transaction():
            step = self.db.call("begin_step", *claim, self._step_count, name, kind, in_transaction)
        self.reference = step.reference
        return step

    def _ask_provider(self, step: Any, inquire: ProviderCallback | None, call: ProviderCallback) -> Report:
        """Calls or inquires. Returns what is certain, and raises whatever leaves the step in doubt."""
        renew = functools.partial(_renew_lease, (*self._claim_key(), self._step_count, self._timeout))
        callback = functools.partial(inquire or call, step.reference)
        if isinstance(self._origin, Claim):
            callback = functools.partial(call_with_timeout, callback, self._timeout.total_seconds())
        self.db.release_connection()
        try:
            with self.db.repeat_in_background(step.renew_after, renew):
                result = self.db.resolve(callback())
        except (Declined, NotSent) as error:
            # From an inquiry, NotSent says only that the question was not sent.
            if inquire and isinstance(error, NotSent):
                raise
            return Report.of_failure(error)
        if result is NEVER_HAPPENED:
            return Report("not_sent", error="The call never happened.")
        # A lookup that found nothing must not pass for the result of a call that succeeded.
        if inquire and (result is None or result is False):
            raise TypeError(f"inquire must return a result or NEVER_HAPPENED, not {result}")
        return Report("done", result)


def _renew_lease(arguments: tuple[Any, ...], db: Database) -> bool:
    """Says whether to renew again. After an error the lease may still be ours."""
    try:
        with db.transaction():
            return bool(db.call("renew_step", *arguments).renew_step)
    except Exception:
        logger.exception("The lease of a workflow was not renewed")
        return True


class AsyncRun:
    """The context of an async workflow. Its steps are those of Run, awaited."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._running_step: asyncio.Future[Any] | None = None

    @property
    def reference(self) -> str:
        return self._run.reference

    async def run_transaction(self, name: str, work: Callable[..., Any], /, *arguments: Any) -> Any:
        return await self._await_step(name, lambda: self._run.run_transaction(name, work, *arguments))

    async def call_external(
        self,
        name: str,
        /,
        *,
        call: ProviderCallback,
        inquire: ProviderCallback | None = None,
        idempotent: bool = False,
        max_tries: int = 5,
    ) -> Any:
        options: dict[str, Any] = {"inquire": inquire, "idempotent": idempotent, "max_tries": max_tries}
        return await self._await_step(name, lambda: self._run.call_external(name, call=call, **options))

    async def execute(self, body: Callable[..., Any], workflow_input: Any) -> Any:
        """Awaits body, and then any step that it left running, which is using the session."""
        try:
            return await body(self, workflow_input)
        finally:
            if self._running_step and not self._running_step.done():
                await asyncio.wait([self._running_step])
                self._run.check_idle("the workflow ended", is_step_running=True)

    async def _await_step(self, name: str, step: Callable[[], Any]) -> Any:
        is_step_running = self._running_step is not None and not self._running_step.done()
        self._run.check_idle(f"the step {name!r} began", is_step_running)
        self._running_step = asyncio.ensure_future(self._run.db.run_blocking(step))
        return await self._running_step
