import asyncio
import io
import subprocess
from pathlib import Path
from typing import Annotated
from unittest.mock import Mock

import pytest
from alembic import command
from alembic.config import Config
from fastapi import BackgroundTasks, Depends, FastAPI, HTTPException, Response
from fastapi.responses import FileResponse
from fastapi.testclient import TestClient
from sqlalchemy import Integer, create_engine, func, select, text, update
from sqlalchemy.exc import DBAPIError, InvalidRequestError
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Session, load_only, mapped_column
from sqlalchemy.orm.exc import StaleDataError
from sqlalchemy_shop import app as shop
from sqlalchemy_shop.app import SessionDep, engine, sessions
from sqlalchemy_shop.models import Base, Order, Payment, Refusal

import pg_idem
from pg_idem import OutsideCall, Queue, errors
from pg_idem.fastapi import IdemRoute, calls_outside, idempotent
from pg_idem.sqlalchemy import Versioned, call, load_fixtures, once, reset, work

ODD = """it's "100%", a\\b :c %(d)s {é}"""
once_a_key = idempotent(caller=shop.current_user_id)


def alembic(action, revision, engine=engine, **options):
    config = Config(output_buffer=io.StringIO())
    config.set_main_option("script_location", str(Path(shop.__file__).with_name("migrations")))
    with engine.begin() as config.attributes["connection"]:
        action(config, revision, **options)
    return config.output_buffer.getvalue()


@pytest.fixture(scope="module", autouse=True)
def database():
    subprocess.run(["createdb", "-U", "shop_test", "-T", "idem_template", "sqlalchemy_shop"], check=True)
    alembic(command.upgrade, "head")


@pytest.fixture(autouse=True)
def session():
    with sessions() as session:
        reset(session, Base.metadata)
        yield session


@pytest.fixture
def production():
    """An engine whose role does not have idem.testing."""
    other = create_engine(engine.url.set(username="postgres"))
    yield other
    other.dispose()


def count(model=Order):
    with sessions() as session:
        return session.scalar(select(func.count()).select_from(model))


def serve(endpoint, route_class=IdemRoute, session=None):
    app = FastAPI()
    app.router.route_class = route_class
    app.api_route("/", methods=["GET", "POST"])(endpoint)
    if session:
        app.dependency_overrides[shop.get_session] = lambda: session
    return TestClient(app, headers={"Idempotency-Key": "k"})


def outside(send):
    return OutsideCall(
        name="top-up",
        send=send,
        inquire=send,
        finish=lambda session, state, receipt: pg_idem.Response.json(receipt),
    )


def test_the_examples():
    client = TestClient(shop.app, headers={"Idempotency-Key": "k"})
    assert [client.post("/orders", json={"note": "tea"}).json() for _ in range(2)] == [{"id": 1}] * 2
    assert [client.post("/orders/1/bill").status_code for _ in range(2)] == [200, 409]
    for reference in "ab":
        assert client.post("/webhooks", json={"id": "e", "reference": reference}).status_code == 200
    assert (count(), count(Payment)) == (1, 1)
    assert "parameters" not in shop.app.openapi()["paths"]["/orders"]["post"]


def test_an_endpoints_commit_is_held_back():
    @once_a_key
    def endpoint(session: SessionDep):
        session.add(Order())
        session.commit()
        return Response(status_code=400)

    assert serve(endpoint).post("/").status_code == 400
    assert count() == 0


def test_an_endpoint_cannot_roll_back_its_claim_and_go_on(session):
    @once_a_key
    def endpoint(session: SessionDep):
        session.rollback()
        session.add(Order())
        session.commit()

    with pytest.raises(InvalidRequestError, match="rolled back"):
        serve(endpoint, session=session).post("/")
    assert count() == 0


def test_an_endpoint_can_roll_back_and_refuse(session):
    @once_a_key
    def endpoint(session: SessionDep):
        session.rollback()
        return Response(status_code=400)

    assert serve(endpoint, session=session).post("/").status_code == 400


def test_a_model_cannot_lose_its_version_check_to_mapper_args():
    class Other(DeclarativeBase):
        pass

    with pytest.raises(InvalidRequestError, match="version_id_col"):

        class Eager(Versioned, Other):
            __tablename__ = "eager"
            __mapper_args__ = {"eager_defaults": True}
            id = mapped_column(Integer, primary_key=True)


def test_a_response_that_fails_its_model_is_rolled_back():
    @once_a_key
    def endpoint(session: SessionDep) -> shop.OrderIn:
        session.add(Order())
        return {"note": None}

    with pytest.raises(Exception, match="validation error"):
        serve(endpoint).post("/")
    assert count() == 0


def test_background_tasks_run_once_and_after_the_commit():
    seen = []

    @once_a_key
    def endpoint(status: int, session: SessionDep, tasks: BackgroundTasks):
        session.add(Order())
        tasks.add_task(lambda: seen.append(count()))
        return FileResponse(__file__, status)

    client = serve(endpoint)
    for status in 400, 200, 200:
        assert client.post("/", params={"status": status}).content == Path(__file__).read_bytes()
    assert seen == [1]


def test_get_needs_no_key():
    @once_a_key
    def endpoint(session: SessionDep):
        return "list"

    assert serve(endpoint).get("/", headers={"Idempotency-Key": ""}).json() == "list"


def test_a_repeated_header_is_refused():
    @once_a_key
    def endpoint(session: SessionDep):
        pass

    assert (
        serve(endpoint).post("/", headers=[("Idempotency-Key", "a"), ("Idempotency-Key", "b")]).status_code
        == 400
    )


def test_a_wrong_set_up_is_refused_before_the_endpoint_runs():
    def usual(session: SessionDep):
        pytest.fail("it ran")

    def two_sessions(a: SessionDep, b: Annotated[Session, Depends(shop.get_session, use_cache=False)]):
        pytest.fail("it ran")

    def generator(session: SessionDep):
        yield

    with pytest.raises(RuntimeError, match="route_class"):
        serve(once_a_key(usual), FastAPI().router.route_class).post("/")
    for endpoint in two_sessions, lambda: pytest.fail("it ran"):
        with pytest.raises(TypeError, match="exactly one"):
            serve(once_a_key(endpoint)).post("/")
    with pytest.raises(TypeError, match="generator"):
        once_a_key(generator)
    with Session(engine.execution_options(isolation_level="AUTOCOMMIT")) as session:
        with pytest.raises(errors.ClaimUnfinished):
            serve(once_a_key(usual), session=session).post("/")
        with pytest.raises(DBAPIError):
            once(session, "s", "k", usual)


def test_an_endpoints_writes_are_committed_once_before_the_outside_call():
    async def send(state):
        return count()

    @calls_outside(outside(send), caller=shop.current_user_id)
    def endpoint(refuse: bool, session: SessionDep) -> dict:
        session.add(Order())
        return Response(status_code=200) if refuse else {}

    client = serve(endpoint)
    assert client.post("/?refuse=1").status_code == 200
    assert [client.post("/?refuse=0").json() for _ in range(2)] == [1, 1]
    assert client.get("/?refuse=0").status_code == 405
    assert count() == 1


def test_the_decorator_cannot_stand_above_the_route():
    with pytest.raises(TypeError, match="below the route"):

        @once_a_key
        @shop.app.post("/unprotected")
        def endpoint(session: SessionDep):
            pass


def test_no_outside_call_is_made_for_an_endpoint_that_sets_a_failure_status():
    send = Mock(return_value="receipt")

    @calls_outside(outside(send), caller=shop.current_user_id)
    def endpoint(status: int, response: Response, session: SessionDep):
        session.add(Order())
        response.status_code = status
        return {"error": "too much"}

    client = serve(endpoint)
    refused = client.post("/?status=400")
    assert (refused.status_code, refused.json(), count(), send.called) == (
        400,
        {"error": "too much"},
        0,
        False,
    )
    assert client.post("/?status=201").json() == "receipt"


def test_no_outside_call_is_made_under_a_commit_that_is_not_real(production, caplog):
    send = Mock()

    @calls_outside(outside(send), caller=shop.current_user_id)
    def endpoint(session: SessionDep):
        return {}

    with production.begin() as connection, Session(connection) as session:
        assert serve(endpoint, session=session).post("/").status_code == 504
        assert "transaction block" in caplog.text
    send.assert_not_called()


def test_a_suite_that_never_commits():
    @calls_outside(outside(lambda state: "receipt"), caller=shop.current_user_id)
    def endpoint(session: SessionDep):
        session.add(Order())
        return {}

    for _ in range(2):
        with engine.connect() as connection, connection.begin() as outer:
            client = serve(endpoint, session=Session(connection, join_transaction_mode="create_savepoint"))
            responses = [client.post("/") for _ in range(2)]
            assert [(r.json(), "Idempotent-Replayed" in r.headers) for r in responses] == [
                ("receipt", False),
                ("receipt", True),
            ]
            outer.rollback()
    assert count() == 0


def test_an_object_can_be_saved_again_and_again(session):
    session.add(order := Order())
    session.flush()
    order.transition(status="billed")
    session.flush()
    order.note = "gift"
    session.commit()
    order.status = "shipped"
    session.commit()
    assert (order.status, order.note, order.version) == ("shipped", "gift", 4)


def test_an_outdated_object_gets_409(session):
    load_fixtures(session, Order(id=1))

    def endpoint(session: SessionDep):
        order = session.get_one(Order, 1)
        with sessions.begin() as other:
            other.execute(update(Order).values(note="theirs"))
        order.note = "mine"
        session.flush()

    with pytest.raises(StaleDataError):
        endpoint(session)
    response = serve(endpoint).post("/")
    assert (response.status_code, response.json()["code"]) == (409, "stale_write")


def test_an_object_without_its_version_cannot_be_saved(session):
    load_fixtures(session, Order(id=1))
    with sessions() as other:
        order = other.scalars(select(Order).options(load_only(Order.note))).one()
        order.note = "mine"
        with pytest.raises(InvalidRequestError, match="without its version"):
            other.flush()


def test_fixtures_may_be_in_any_state_and_the_guards_are_back(session, production):
    load_fixtures(session, Order(status="shipped"), Payment(reference="p1"))
    assert count() == 1
    session.add(Order(status="shipped"))
    with pytest.raises(errors.IllegalTransition):
        session.flush()
    session.rollback()
    with Session(production) as other:
        with pytest.raises(RuntimeError, match="only a test database"):
            load_fixtures(other, Order(status="shipped"))
        with pytest.raises(DBAPIError):
            reset(other, Base.metadata)
    assert count() == 1


def test_an_async_session():
    async def finish(session, message, receipt):
        await session.merge(Payment(reference=message.key))

    async def main():
        other = create_async_engine(engine.url)
        async with AsyncSession(other) as session:
            assert (await call(session, "enqueue", "q", "k", {})).outcome == "new"
            await session.commit()
            await work(session, Queue(name="q", finish=finish), stop=lambda: count(Payment) == 1)
            await reset(session, Base.metadata)
        await other.dispose()

    asyncio.run(main())
    assert count(Payment) == 0


def test_each_migration_can_be_reversed_and_the_money_stays(session):
    def guards():
        with engine.connect() as connection:
            return connection.scalar(text("SELECT count(*) FROM idem.guards"))

    call(session, "open_account", "shop", "alice", "EUR")
    session.add(Refusal(reference=ODD))
    session.commit()
    assert guards() == 7
    alembic(command.downgrade, "tables")
    assert guards() == 0
    alembic(command.downgrade, "base")
    alembic(command.upgrade, "tables")
    script = alembic(command.upgrade, "tables:head", sql=True)
    subprocess.run(
        ["psql", "-Xq", "-vON_ERROR_STOP=1", "sqlalchemy_shop", "shop_test"],
        input=script.encode(),
        check=True,
    )
    assert guards() == 7
    session.add(Refusal(reference=ODD))
    session.commit()
    assert session.scalar(text("SELECT count(*) FROM idem.balances")) == 1


def test_a_superusers_migration_creates_the_extension():
    subprocess.run(["createdb", "sqlalchemy_empty"], check=True)
    empty = create_engine("postgresql+psycopg:///sqlalchemy_empty")
    alembic(command.upgrade, "head", empty)
    with empty.connect() as connection:
        assert connection.scalar(text("SELECT count(*) FROM idem.transitions")) == 3
    empty.dispose()


def test_an_application_can_answer_an_error_in_its_own_way():
    @once_a_key
    def endpoint(convert: bool, session: SessionDep):
        try:
            session.add(Order(status="shipped"))
            session.flush()
        except errors.IllegalTransition as error:
            if convert:
                raise HTTPException(418) from error
            raise

    assert serve(endpoint).post("/?convert=1").status_code == 418
    client = serve(endpoint)
    client.app.add_exception_handler(pg_idem.IdemError, lambda request, error: Response(status_code=410))
    assert client.post("/?convert=0").status_code == 410
