"""The one-call shorthand: a workflow of a transaction, an external call and a transaction."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from ._http import Response
from ._run import Declined, NotSent, Report, Run
from ._workflow import Program, Recoverable

type State = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class OutsideCall(Recoverable):
    """If send raises anything but Declined or NotSent, the result is unknown."""

    send: Callable[[State], Any]
    """Makes the call, outside any transaction, and returns a receipt, which is not stored."""

    inquire: Callable[[State], Any]
    """Asks what became of a call. Returns a receipt or NEVER_HAPPENED, or raises Declined."""

    finish: Callable[..., Response | Awaitable[Response]]
    """Given the state and the receipt, writes the result, in the transaction that stores the response."""

    on_failure: Callable[..., object] | None = None
    """Given the state and the Declined or NotSent, undoes the view's writes, as the run ends."""

    is_one_call: ClassVar[bool] = True

    def create_program(self, workflow_input: Any) -> Program:
        """workflow_input is the view, as a function of no arguments. In recovery its result is stored."""

        def prepare(*_session: object) -> State:
            state = workflow_input()
            if not isinstance(state, dict):
                raise TypeError(f"a view that calls outside must return a dict, not {type(state).__name__}")
            return state

        def program(run: Run) -> Response:
            state = run.run_transaction("prepare", prepare)
            try:
                receipt = run.call_external(
                    "call",
                    call=lambda _: self.send(state),
                    inquire=lambda _: self.inquire(state),
                    max_tries=1,
                    _stores_result=False,
                )
            except (Declined, NotSent) as error:
                return self._fail(run, state, error)
            with run.db.transaction():
                stored = run.finish_step("call", Report("done"))
                if stored.outcome == "done":
                    response: Response = run.db.write(self.finish, state, receipt)
                    assert run.claim
                    run.claim.complete(run.db, response)
                    return response
            # resolve_step() declined the call first.
            return self._fail(run, state, Declined(stored.error))

        return program

    def _fail(self, run: Run, state: State, error: Exception) -> Response:
        return run.finish(
            Report.of_failure(error),
            forget=isinstance(error, NotSent),
            work=lambda: self.on_failure and run.db.write(self.on_failure, state, error),
        )
