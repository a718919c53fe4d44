"""The queue's producer and worker, on SQLAlchemy."""

import subprocess
import threading
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import create_engine, event, text
from sqlalchemy.orm import sessionmaker

from pg_idem import Queue
from pg_idem.sqlalchemy import call, enqueue, work

engine = create_engine("postgresql+psycopg://shop_test@/queue_tests")
create_session = sessionmaker(engine)


@pytest.fixture(scope="module", autouse=True)
def database():
    subprocess.run(["createdb", "-U", "shop_test", "-T", "idem_template", "queue_tests"], check=True)


@pytest.fixture
def session():
    with create_session() as session:
        call(session, "reset")
        yield session


def test_enqueue_passes_its_options_and_any_payload(session):
    payloads = [[1, {"a": 2}], "text", False, None]
    for index, payload in enumerate(payloads):
        assert enqueue(session, "q", str(index), payload, lane="l", max_tries=3)
    assert not enqueue(session, "q", "1", "text")
    enqueue(session, "q", "later", {}, run_at=datetime.now(UTC) + timedelta(hours=1), ttl=timedelta(1))
    with pytest.raises(ValueError, match="time zone"):
        enqueue(session, "q", "naive", {}, run_at=datetime.now())
    session.commit()

    received = []
    work(session, Queue(name="q", send=lambda message: received.append(message.payload)), drain=True)
    assert received == payloads
    rows = session.execute(text("SELECT DISTINCT state, lane, max_tries FROM idem.messages ORDER BY 1"))
    assert rows.all() == [("done", "l", 3), ("waiting", None, 25)]


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_batch_acknowledges_keys_with_any_characters(session, concurrency):
    keys = ["NULL", 'a"b', "c\\d", "{é,}", " ", "%s :x", "lost", "last"]
    for key in keys:
        enqueue(session, "q", key, {})
    session.commit()
    single_acks = []

    def record_single_ack(connection, cursor, sql, parameters, *_):
        if "idem.ack(" in sql:
            single_acks.append(parameters["p1"])

    def send(message):
        if message.key == "lost":
            nack = "SELECT idem.nack(queue, key, attempt, dead => true) FROM idem.messages WHERE key = 'lost'"
            with engine.begin() as connection:
                connection.execute(text(nack))

    event.listen(engine, "before_cursor_execute", record_single_ack)
    work(session, Queue(name="q", send=send), concurrency=concurrency, drain=True)
    event.remove(engine, "before_cursor_execute", record_single_ack)
    assert single_acks == ["lost"]
    assert session.scalars(text("SELECT key FROM idem.messages WHERE state <> 'done'")).all() == ["lost"]


def test_concurrent_transactions_have_sessions_like_the_given_one(session):
    for index in range(6):
        enqueue(session, "q", str(index), {})
    session.commit()
    begun_sessions, given_sessions = set(), set()
    event.listen(create_session, "after_begin", lambda session, *_: begun_sessions.add(session))
    barrier = threading.Barrier(2, timeout=60)

    def finish(session, message, receipt):
        given_sessions.add(session)
        barrier.wait()

    work(session, Queue(name="q", finish=finish), concurrency=6, max_transactions=2, drain=True)
    assert len(given_sessions) == 2
    assert given_sessions <= begun_sessions - {session}
    assert session.scalar(text("SELECT count(*) FROM idem.messages WHERE state = 'done'")) == 6


def test_a_base_exception_in_a_thread_fails_only_its_own_message(session):
    for key in "bad", "good":
        enqueue(session, "q", key, {}, max_tries=1)
    session.commit()
    errors = []

    def send(message):
        if message.key == "bad":
            raise SystemExit(3)

    queue = Queue(name="q", send=send, on_dead=lambda session, message: errors.append(message.error))
    work(session, queue, concurrency=2, drain=True)
    assert errors == ["SystemExit(3)"]
    assert call(session, "result", "q", "good").state == "done"


def test_invalid_options_are_rejected(session):
    with pytest.raises(ValueError, match="concurrency"):
        work(session, Queue(name="q", send=print), concurrency=0)
    with pytest.raises(ValueError, match="timeout"):
        Queue(name="q", send=print, timeout=timedelta(0))
