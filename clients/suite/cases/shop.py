"""A test's view of an application: HTTP from outside, and its database as a superuser."""

import contextlib
import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import TIMEOUT, wait_for

ORDER = {"note": "tea"}


class Response:
    def __init__(self, connection):
        with contextlib.closing(connection):
            response = connection.getresponse()
            self.status, self.headers, self.body = response.status, response.headers, response.read()
        self.replayed = self.headers["Idempotent-Replayed"] == "true"

    def json(self):
        return json.loads(self.body)

    def __repr__(self):
        return f"<{self.status} {self.headers.items()} {self.body[:300]}>"


def assert_new(response, status=201):
    assert (response.status, response.replayed) == (status, False), response


def assert_replay(response, first):
    assert (response.status, response.replayed) == (first.status, True), response
    assert response.body == first.body
    for name in "Content-Type", "Content-Encoding", "Location":
        assert response.headers.get_all(name) == first.headers.get_all(name), name


def assert_problem(response, status, code=None):
    assert response.status == status, response
    assert response.headers.get_content_type() == "application/problem+json", response
    problem = response.json()
    assert problem.keys() == {"type", "title", "status", "detail", "code", "error"}, response
    assert problem["status"] == status
    assert problem["error"] == {"code": problem["code"], "message": problem["detail"]}
    assert code in (None, problem["code"]), response


class Shop:
    def __init__(self, application):
        self.application = application
        self.workers = []

    def __enter__(self):
        self.application.db.execute(
            """SET lock_timeout = '20 s'; SET idem.testing = on;
               TRUNCATE orders, credits, faults RESTART IDENTITY; SELECT idem.reset()"""
        )
        return self

    def __exit__(self, *error):
        for worker in self.workers:
            worker.kill()
        self.wait_until_idle()

    def send(self, target="/orders", body=ORDER, key="k1", user="alice", password="secret", **options):
        """Send a request, and return its connection. A body that is not bytes is sent as JSON."""
        headers = {
            "Authorization": user and f"Bearer {user}:{password}",
            "Content-Type": options.get("content_type", "application/json"),
            "Idempotency-Key": key,
            "X-Then": options.get("then"),
        }
        connection = http.client.HTTPConnection("127.0.0.1", self.application.port, timeout=TIMEOUT)
        connection.request(
            options.get("method", "POST"),
            target,
            body if isinstance(body, bytes) else json.dumps(body).encode(),
            {name: value for name, value in headers.items() if value is not None},
        )
        return connection

    def post(self, *arguments, **options):
        return Response(self.send(*arguments, **options))

    def race(self, request, count=32):
        """Call request(0), request(1) and so on, all at once."""
        barrier = threading.Barrier(count)

        def run(n):
            barrier.wait()
            return request(n)

        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(run, range(count)))

    def rows(self, query, *parameters):
        return self.application.db.execute(query, parameters or None).fetchall()

    def value(self, query, *parameters):
        [(value,)] = self.rows(query, *parameters)
        return value

    def orders(self):
        return self.value("SELECT count(*) FROM orders")

    def credits(self):
        return self.rows("SELECT reference, amount FROM credits ORDER BY id")

    def get_notes(self):
        return [note for (note,) in self.rows("SELECT note FROM orders ORDER BY id")]

    def runs(self):
        """How many orders were inserted, whether or not they were committed."""
        return self.value("SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM orders_id_seq")

    @contextlib.contextmanager
    def stopped_at(self, point):
        """Make requests wait at their "insert" or "commit". Yields a function that waits for one."""
        waiting = (
            "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
        )
        self.rows("SELECT pg_advisory_lock(hashtext(%s))", point)
        try:
            yield lambda: wait_for(lambda: self.rows(waiting), f"a request to reach its {point}")
        finally:
            self.rows("SELECT pg_advisory_unlock_all()")

    @contextlib.contextmanager
    def failing_at(self, point, sqlstate="P0001"):
        self.application.db.execute("INSERT INTO faults VALUES (%s, %s)", (point, sqlstate))
        try:
            yield
        finally:
            self.application.db.execute("DELETE FROM faults")

    def connections(self, condition="true"):
        return self.rows(
            f"""SELECT pid FROM pg_stat_activity
                WHERE datname = current_database() AND usename = 'shop' AND {condition}"""
        )

    def wait_until_idle(self):
        wait_for(lambda: not self.connections("xact_start IS NOT NULL"), "every transaction to end")

    def restart(self):
        self.application.server.kill()
        self.application.serve()

    def start(self, command, **variables):
        self.workers.append(self.application.start(command, **variables))
        return self.workers[-1].popen
