"""What the shared suite cannot reach: run_workflow, programming errors, and lease renewal."""

import asyncio
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Annotated
from unittest.mock import Mock

import pytest
from fastapi import Depends, FastAPI
from fastapi.testclient import TestClient
from sqlalchemy import create_engine, event, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from pg_idem import Declined, NotSent, OutsideCall, Response, WorkflowError, define_workflow
from pg_idem.fastapi import IdemRoute, calls_outside
from pg_idem.sqlalchemy import call, recover, run_workflow

URL = "postgresql+psycopg://shop_test@/python_workflows"
engine = create_engine(URL, pool_size=2, max_overflow=0)


@pytest.fixture(scope="module", autouse=True)
def database():
    subprocess.run(["createdb", "-U", "shop_test", "-T", "idem_template", "python_workflows"], check=True)


@pytest.fixture(autouse=True)
def session():
    with Session(engine) as session:
        call(session, "reset")
        session.commit()
        yield session


def select_value(query):
    with engine.connect() as connection:
        return connection.scalar(text(query))


def wait_until(query):
    deadline = time.monotonic() + 60
    while not select_value(query):
        assert time.monotonic() < deadline, query
        time.sleep(0.01)


def run(workflow, key="k", workflow_input=None):
    with Session(engine) as session:
        return run_workflow(session, workflow, key, workflow_input)


def test_more_duplicates_than_connections_get_the_same_result():
    provider = Mock(side_effect=lambda reference: time.sleep(0.2) or ("charge", 1))

    @define_workflow(name="pay")
    def pay(context, amount):
        return [context.call_external("charge", call=provider, idempotent=True), amount]

    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(lambda _: run(pay, "k", 5), range(10))) == [[["charge", 1], 5]] * 10
    assert provider.call_count == 1
    with pytest.raises(WorkflowError) as caught:
        run(pay, "k", 6)
    assert (caught.value.status, caught.value.code) == (422, "mismatch")


def test_a_declined_transaction_is_rolled_back_and_stored():
    def decline(session):
        call(session, "issue_token", "purpose", "subject")
        raise Declined("No stock.")

    @define_workflow(name="pay")
    def pay(context, _):
        context.run_transaction("first", lambda session: None)
        context.run_transaction("second", decline)

    for _ in range(2):
        with pytest.raises(Declined, match="No stock"):
            run(pay)
    assert select_value("SELECT idem.revoke_tokens('purpose', 'subject')") == 0


def test_programming_errors_stop_the_run_with_their_cause(session):
    provider = Mock()

    def run_steps(*steps, key):
        workflow = define_workflow(name=key)(lambda context, _: [step(context) for step in steps])
        with pytest.raises(WorkflowError) as caught:
            run(workflow, key)
        return str(caught.value.__cause__)

    def first(context):
        context.run_transaction("first", lambda session: None)

    def nested(context):
        context.run_transaction("outer", lambda session: first(context))

    assert "either inquire or" in run_steps(first, lambda c: c.call_external("x", call=provider), key="a")
    assert "one step at a time" in run_steps(first, nested, key="b")
    provider.assert_not_called()

    wait_until("SELECT state = 'due' FROM idem.workflow_runs WHERE key = 'b'")
    recover(session, define_workflow(name="b")(lambda c, _: c.run_transaction("renamed", Mock())), drain=True)
    assert "diverged" in select_value("SELECT error FROM idem.workflow_runs WHERE key = 'b'")


def test_not_sent_from_a_transaction_is_no_outcome():
    @define_workflow(name="pay")
    def pay(context, _):
        context.run_transaction("first", lambda session: None)
        context.run_transaction("second", Mock(side_effect=NotSent))

    with pytest.raises(WorkflowError) as caught:
        run(pay)
    assert caught.value.status == 504


def execute_committed(statement):
    with engine.begin() as connection:
        connection.execute(text(statement))


def test_no_step_runs_after_a_call_in_doubt_even_from_an_except_clause():
    release = Mock()

    @define_workflow(name="pay")
    def pay(context, _):
        try:
            context.call_external("charge", call=Mock(side_effect=OSError), idempotent=True)
        except OSError:
            context.run_transaction("release", release)

    with pytest.raises(WorkflowError) as caught:
        run(pay)
    assert (type(caught.value.__cause__), release.call_count) == (OSError, 0)


def test_a_first_step_that_committed_though_its_commit_raised_an_error_is_in_doubt():
    def reserve(session):
        event.listen(session, "after_commit", Mock(side_effect=OSError), once=True)

    pay = define_workflow(name="pay")(lambda context, _: context.run_transaction("first", reserve))
    with pytest.raises(WorkflowError) as caught:
        run(pay)
    assert (caught.value.status, select_value("SELECT count(*) FROM idem.workflow_steps")) == (504, 1)


def block_forever(_reference):
    try:
        threading.Event().wait()
    except Exception as error:
        raise NotSent from error


@pytest.mark.parametrize("is_async", [False, True])
def test_recovery_interrupts_a_call_that_never_returns(session, is_async):
    def define(callback):
        return define_workflow(name="pay", timeout=timedelta(seconds=0.05))(
            lambda context, _: context.call_external("charge", call=callback, idempotent=True)
        )

    async def recover_async(**options):
        async_engine = create_async_engine(URL)
        async with AsyncSession(async_engine) as async_session:
            await recover(async_session, define(lambda _: asyncio.Event().wait()), **options)
        await async_engine.dispose()

    with pytest.raises(WorkflowError):
        run(define(Mock(side_effect=OSError)))
    options = {"poll": 0.01, "stop": lambda: select_value("SELECT tries > 1 FROM idem.workflow_runs")}
    if is_async:
        asyncio.run(recover_async(**options))
    else:
        recover(session, define(block_forever), **options)
    assert select_value("SELECT error FROM idem.workflow_runs").startswith("TimeoutError")


def test_any_response_that_an_operator_stores_is_returned_or_raised():
    pay = define_workflow(name="pay")(
        lambda context, _: context.call_external("charge", call=Mock(side_effect=OSError), idempotent=True)
    )

    def run_to_response(key, response, status):
        with pytest.raises(WorkflowError):
            run(pay, key)
        execute_committed(
            f"""SELECT idem.complete(scope, key, {response}, {status}, attempt => attempt)
                FROM idem.workflow_runs WHERE key = '{key}'"""
        )
        return run(pay, key)

    assert run_to_response("text", "'paid by hand'", 200) == "paid by hand"
    assert run_to_response("empty", "NULL", 200) is None
    with pytest.raises(Declined, match="Fraud"):
        run_to_response("declined", "'Fraud'", 402)
    with pytest.raises(WorkflowError, match=r"\[1\]"):
        run_to_response("array", "'[1]'", 410)


def test_a_former_owner_does_not_start_the_run_again_when_its_key_is_freed():
    references = []

    def charge(reference):
        references.append(reference)
        if len(references) == 1:
            execute_committed("SELECT idem.abandon(scope, key, attempt, true) FROM idem.workflow_runs")

    pay = define_workflow(name="pay", wait=timedelta(seconds=0.1))(
        lambda context, _: context.call_external("charge", call=charge, idempotent=True)
    )
    with pytest.raises(WorkflowError) as caught:
        run(pay)
    assert (caught.value.status, len(references)) == (504, 1)


def test_a_run_is_in_doubt_if_the_database_fails_after_its_call():
    failing_engine = create_engine(URL, pool_size=1, max_overflow=0)

    def charge(_reference):
        with failing_engine.begin() as connection:
            connection.execute(text("SET default_transaction_read_only = on"))

    pay = define_workflow(name="pay")(lambda c, _: c.call_external("x", call=charge, idempotent=True))
    with Session(failing_engine) as session, pytest.raises(WorkflowError) as caught:
        run_workflow(session, pay, "k")
    failing_engine.dispose()
    assert (caught.value.status, caught.value.code) == (504, "in_doubt")


def test_a_caller_that_strangers_would_share_is_rejected(session):
    with pytest.raises(ValueError, match="user:None"):
        run_workflow(session, define_workflow(name="pay")(lambda c, _: None), "k", caller="user:None")


def test_a_session_in_autocommit_runs_no_transaction_step():
    work = Mock(return_value=None)
    pay = define_workflow(name="pay")(lambda context, _: context.run_transaction("first", work))
    autocommit_engine = engine.execution_options(isolation_level="AUTOCOMMIT")
    with Session(autocommit_engine) as session, pytest.raises(Exception, match="AUTOCOMMIT"):
        run_workflow(session, pay, "k")
    assert (work.call_count, select_value("SELECT count(*) FROM idem.keys")) == (0, 0)


def test_a_one_call_route_continues_with_the_decline_that_was_stored_first(session):
    decline = """SELECT idem.resolve_step(reference::text, declined => 'Returned.')
                 FROM idem.workflow_steps WHERE name = 'call'"""
    finish, on_failure = Mock(return_value=Response.json({})), Mock()
    outside_call = OutsideCall(
        name="pay",
        send=lambda state: execute_committed(decline),
        inquire=Mock(),
        finish=finish,
        on_failure=on_failure,
    )
    app = FastAPI()
    app.router.route_class = IdemRoute

    @app.post("/")
    @calls_outside(outside_call, caller=lambda: "ann")
    def pay(session: Annotated[Session, Depends(lambda: session)]):
        return {}

    response = TestClient(app).post("/", headers={"Idempotency-Key": "k"})
    assert (response.status_code, finish.call_count, on_failure.call_count) == (402, 0, 1)


def outlast_lease(_reference):
    """Waits until the lease has been renewed twice, and then until the timeout has let it expire."""
    wait_until("SELECT next_try_at > started_at + '0.45 s' FROM idem.workflow_runs")
    backdate_step = "UPDATE idem.step_store SET started_at = now() - interval '1 hour'"
    subprocess.run(["psql", "-XqU", "postgres", "-c", backdate_step, "python_workflows"], check=True)
    wait_until("SELECT state = 'due' FROM idem.workflow_runs")
    return "late"


RENEWAL = {"name": "pay", "lease": timedelta(seconds=0.3), "timeout": timedelta(hours=1)}


def test_the_lease_is_renewed_until_the_timeout():
    pay = define_workflow(**RENEWAL)(lambda c, _: c.call_external("x", call=outlast_lease, idempotent=True))
    assert run(pay) == "late"


def test_the_lease_is_renewed_on_an_async_session():
    @define_workflow(**RENEWAL)
    async def pay(context, _):
        return await context.call_external(
            "x", call=lambda reference: asyncio.to_thread(outlast_lease, reference), idempotent=True
        )

    async def run_async():
        async_engine = create_async_engine(URL)
        try:
            async with AsyncSession(async_engine) as session:
                return await run_workflow(session, pay, "k")
        finally:
            await async_engine.dispose()

    assert asyncio.run(run_async()) == "late"
