"""FastAPI's dependencies and ASGI servers, and what an endpoint can do to its session."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import pytest
from fastapi import BackgroundTasks, Depends, FastAPI, Response
from fastapi.testclient import TestClient
from sqlalchemy import create_engine, text
from sqlalchemy.exc import InvalidRequestError
from sqlalchemy.orm import Session, sessionmaker

from pg_idem.fastapi import IdemRoute, idempotent
from pg_idem.sqlalchemy import once

STATEMENTS = json.loads((Path(__file__).parents[2] / "suite/transaction_control.json").read_text())
INSERT = text("INSERT INTO orders VALUES (current_setting('app.tenant', true))")

engine = create_engine("postgresql+psycopg://shop_test@/fastapi_cases", pool_size=2, max_overflow=0)
protect = idempotent(caller=lambda: "user:1", wait=timedelta(minutes=1))


def get_session():
    with sessionmaker(engine).begin() as session:
        session.execute(text("SET LOCAL app.tenant = 'acme'"))
        yield session


def get_plain_session():
    with Session(engine) as session:
        yield session


SessionDep = Annotated[Session, Depends(get_plain_session)]


@pytest.fixture(scope="module", autouse=True)
def database():
    subprocess.run(["createdb", "-U", "shop_test", "-T", "idem_template", "fastapi_cases"], check=True)


@pytest.fixture(autouse=True)
def empty_tables():
    with engine.begin() as connection:
        connection.exec_driver_sql("SELECT idem.reset(); DROP TABLE IF EXISTS orders")
        connection.exec_driver_sql("CREATE TABLE orders (tenant text)")


def get_orders():
    with engine.connect() as connection:
        return connection.scalars(text("TABLE orders")).all()


def create_app(endpoint, **options):
    app = FastAPI()
    app.router.route_class = IdemRoute
    app.post("/{path:path}", status_code=201, **options)(protect(endpoint))
    return app


def post(app, target="/", key="k"):
    return TestClient(app).post(target, headers={"Idempotency-Key": key})


def insert_order(session: SessionDep):
    session.execute(INSERT)


def test_a_dependency_sets_its_own_headers_and_its_tasks_run_only_after_a_commit():
    remaining, task_runs = iter("987"), []

    def count_request(tasks: BackgroundTasks, response: Response):
        tasks.add_task(task_runs.append, 1)
        response.headers["RateLimit"] = f"api;a={next(remaining)}"

    app = create_app(insert_order, dependencies=[Depends(count_request)])
    responses = [post(app), post(app), post(app, key="")]
    assert [(r.status_code, r.headers["RateLimit"]) for r in responses] == [
        (201, "api;a=9"),
        (201, "api;a=8"),
        (400, "api;a=7"),
    ]
    assert task_runs == [1]


def test_a_server_without_raw_path():
    app = create_app(insert_order)

    async def call_like_mangum(scope, receive, send):
        await app({**scope, "raw_path": None}, receive, send)

    assert post(call_like_mangum, "/caf%C3%A9/a%3Fb").status_code == 201
    assert post(app, "/caf%C3%A9/a%3Fb").headers["Idempotent-Replayed"] == "true"
    assert post(call_like_mangum, "/caf%C3%A9/a?b").status_code == 422


def test_no_statement_ends_the_transaction():
    def handle(session):
        for sql in STATEMENTS["rejected"]:
            with pytest.raises(InvalidRequestError, match="is not allowed in a"):
                session.connection().exec_driver_sql(sql)
        for sql in STATEMENTS["allowed"]:
            session.connection().exec_driver_sql(sql)

    with Session(engine) as session:
        assert once(session, "webhook", "evt_1", handle)


def commit_after_rollback(session):
    session.rollback()
    session.execute(INSERT)
    session.execute(text("COMMIT"))


@pytest.mark.parametrize(
    "end_transaction",
    [
        lambda session: session.connection().commit(),
        lambda session: session.connection().rollback(),
        lambda session: session.get_transaction().commit(),
        lambda session: session.close(),
        commit_after_rollback,
    ],
)
def test_no_method_commits_an_event_without_its_key(end_transaction):
    def handle(session):
        session.execute(INSERT)
        with suppress(InvalidRequestError):
            end_transaction(session)
        session.execute(INSERT)
        session.commit()

    with Session(engine) as session:
        with pytest.raises(InvalidRequestError):
            once(session, "webhook", "evt_1", handle)
        assert get_orders() == []
        assert once(session, "webhook", "evt_1", insert_order)
    assert len(get_orders()) == 1


def test_once_inside_an_endpoint_is_a_savepoint():
    def endpoint(session: SessionDep):
        session.execute(INSERT)
        with suppress(ZeroDivisionError):
            once(session, "webhook", "evt_1", lambda session: (session.execute(INSERT), 1 / 0))
        assert once(session, "webhook", "evt_1", insert_order)

    assert post(create_app(endpoint)).status_code == 201
    assert len(get_orders()) == 2


def test_a_waiting_duplicate_holds_no_connection_and_runs_with_its_tenant():
    has_started, is_waiting, may_finish = (threading.Event() for _ in range(3))

    def record_duplicate():
        if has_started.is_set():
            is_waiting.set()

    def endpoint(path: str, session: Annotated[Session, Depends(get_session)]):
        session.execute(INSERT)
        if not has_started.is_set():
            has_started.set()
            may_finish.wait(60)
            return Response(status_code=503)

    app = create_app(endpoint, dependencies=[Depends(record_duplicate)])
    with ThreadPoolExecutor(2) as executor:
        original = executor.submit(post, app)
        assert has_started.wait(60)
        duplicate = executor.submit(post, app)
        assert is_waiting.wait(60)
        # The original has one of the pool's two connections.
        assert post(app, key="another").status_code == 201
        may_finish.set()
    assert [original.result().status_code, duplicate.result().status_code] == [503, 201]
    assert get_orders() == ["acme", "acme"]
