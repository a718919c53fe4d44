"""The Python worker against a hand-written loop of dequeue and ack_all. bench/workers/run starts it."""

import os
import statistics
import time
from collections.abc import Callable
from functools import partial

import django
import psycopg
from django.conf import settings
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

from pg_idem import Queue
from pg_idem import sqlalchemy as idem_sqlalchemy

settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}})
django.setup()

from pg_idem import django as idem_django  # noqa: E402

ROUND_COUNT = 3
QUEUE = Queue(name="q", send=lambda message: None)
connection = psycopg.connect(autocommit=True)
engine = create_engine(os.environ["DATABASE_URL"].replace("postgresql:", "postgresql+psycopg:"))


def run_loop(batch_size: int) -> None:
    dequeue = "SELECT key, payload, attempt FROM idem.dequeue('q', '1 minute', %s)"
    while rows := connection.execute(dequeue, [batch_size]).fetchall():
        keys, _, attempts = map(list, zip(*rows, strict=True))
        connection.execute("SELECT idem.ack_all('q', %s, %s)", [keys, attempts])


def run_django(concurrency: int) -> None:
    idem_django.work(QUEUE, concurrency=concurrency, drain=True)


def run_sqlalchemy(concurrency: int) -> None:
    with Session(engine) as session:
        idem_sqlalchemy.work(session, QUEUE, concurrency=concurrency, drain=True)


def measure_rate(drain_queue: Callable[[], None], message_count: int) -> float:
    connection.execute(
        """SELECT count(idem.enqueue('q', gen_random_uuid()::text, jsonb_build_object('n', n)))
           FROM generate_series(1, %s::int) n""",
        [message_count],
    )
    connection.execute("VACUUM ANALYZE idem.message_store")
    started_at = time.perf_counter()
    drain_queue()
    seconds = time.perf_counter() - started_at
    assert not connection.execute("SELECT FROM idem.queues").fetchall()
    return message_count / seconds


for in_flight_count, message_count in (500, 20_000), (24, 5000), (1, 500):
    sides = {"loop": run_loop, "Django": run_django, "SQLAlchemy": run_sqlalchemy}
    rounds = [
        [measure_rate(partial(side, in_flight_count), message_count) for side in sides.values()]
        for _ in range(ROUND_COUNT)
    ]
    loop_rate, *rates = map(statistics.median, zip(*rounds, strict=True))
    for name, rate in zip(list(sides)[1:], rates, strict=True):
        print(
            f"{name}, {in_flight_count} in flight, messages a second: {rate:.0f}, "
            f"loop {loop_rate:.0f}: {rate / loop_rate:.2f}x (target 0.7x)"
        )
