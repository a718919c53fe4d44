"""The worker loop of a queue."""

import json
from pathlib import Path

import pytest
from bank import CHARGES, CHARGES_AND_FAILS, DECLINES, IS_CLOSED
from harness import TIMEOUT, wait_for


def enqueue(shop, key):
    shop.rows("""SELECT * FROM idem.enqueue('charges', %s, '{"amount": 5}')""", key)


def message(shop, key):
    return shop.rows("SELECT state, tries, in_doubt FROM idem.messages WHERE key = %s", key)[0]


def wait_for_state(shop, key, state):
    wait_for(lambda: message(shop, key)[0] == state, f"{key} to be {state}")


def test_each_answer_of_the_bank(shop, bank):
    worker = shop.start("work")

    bank.mood = DECLINES
    enqueue(shop, "declined")
    wait_for_state(shop, "declined", "dead")
    assert message(shop, "declined") == ("dead", 1, False)

    for key, mood, in_doubt in ("not-sent", IS_CLOSED, False), ("unknown", CHARGES_AND_FAILS, True):
        bank.mood = mood
        shop.rows("""SELECT * FROM idem.enqueue('charges', %s, '{"amount": 5}', max_tries => 1)""", key)
        wait_for_state(shop, key, "dead")
        assert message(shop, key) == ("dead", 1, in_doubt)
        bank.mood = CHARGES
        shop.rows("SELECT idem.requeue('charges', %s)", key)
        wait_for_state(shop, key, "done")
    assert shop.credits() == bank.charges == [("not-sent", 5), ("unknown", 5)]

    worker.terminate()
    assert worker.wait(TIMEOUT) == 0


def test_the_writes_and_the_ack_are_one_transaction(shop, bank):
    enqueue(shop, "m1")
    with shop.failing_at("commit"):
        shop.start("work")
        bank.wait_for_calls(2)
        assert message(shop, "m1")[0] != "done"
    wait_for_state(shop, "m1", "done")
    assert shop.credits() == bank.charges == [("m1", 5)]


def test_sigterm_finishes_the_message_and_takes_no_other(shop, bank):
    bank.hold()
    enqueue(shop, "m1")
    worker = shop.start("work")
    bank.wait_for_calls(1)
    assert message(shop, "m1")[0] == "running"
    with shop.stopped_at("commit") as arrival:
        worker.terminate()
        enqueue(shop, "m2")
        bank.release()
        arrival()
    assert worker.wait(TIMEOUT) == 0
    assert message(shop, "m1")[0] == "done"
    assert message(shop, "m2") == ("waiting", 0, False)
    assert shop.credits() == [("m1", 5)]


def test_a_worker_outlives_a_lost_message_and_a_lost_connection(shop, bank):
    others = shop.connections()
    bank.hold()
    enqueue(shop, "m1")
    shop.start("work")
    bank.wait_for_calls(1)
    attempt = shop.value("SELECT attempt FROM idem.messages")
    shop.rows("SELECT idem.ack('charges', 'm1', %s)", attempt)
    bank.release()
    enqueue(shop, "m2")
    wait_for_state(shop, "m2", "done")

    for (pid,) in set(shop.connections()) - set(others):
        shop.rows("SELECT pg_terminate_backend(%s, 60000)", pid)
    enqueue(shop, "m3")
    wait_for_state(shop, "m3", "done")
    assert shop.credits() == [("m2", 5), ("m3", 5)]


@pytest.fixture
def start_worker(shop, request, monkeypatch):
    """Starts a worker with options. Applications that differ only in their web framework share a worker."""
    if request.config.getoption("application") in ("node/hono-pg", "python/drf"):
        pytest.skip("another application has the same worker")

    def start(**options):
        monkeypatch.setitem(shop.application.env, "WORKER_OPTIONS", json.dumps(options))
        return shop.start("work")

    return start


def enqueue_action(shop, key, action):
    shop.rows("SELECT idem.enqueue('charges', %s, %s)", key, json.dumps({"amount": 5, "action": action}))


def count_states(shop):
    return dict(shop.rows("SELECT state, count(*) FROM idem.messages GROUP BY state"))


def terminate(worker):
    """Sends SIGTERM, and waits until the process has handled it and is asleep again."""
    worker.terminate()
    status = Path(f"/proc/{worker.pid}/status")
    expected_lines = {"State:\tS (sleeping)", "ShdPnd:\t" + "0" * 16}
    wait_for(lambda: expected_lines <= set(status.read_text().splitlines()), "SIGTERM to be handled")


def take_over(shop, key):
    shop.rows("SELECT idem.ack(queue, key, attempt) FROM idem.messages WHERE key = %s", key)


@pytest.mark.parametrize("settle", [True, False])
def test_concurrent_messages_keep_their_leases(shop, bank, start_worker, settle):
    bank.hold()
    enqueue_action(shop, "aborted", "await_abort")
    keys = ["lost", "m1", "m2", "m3", "m4", "m5"]
    for key in keys:
        enqueue(shop, key)
    worker = start_worker(concurrency=5, lease=3, settle=settle)
    bank.wait_for_calls(4)
    assert count_states(shop) == {"running": 5, "waiting": 2}

    lease_query = "SELECT lease_until FROM idem.messages WHERE key = 'm1'"
    first_lease_end = shop.value(lease_query)
    take_over(shop, "aborted")
    bank.wait_for_calls(5)
    wait_for(lambda: shop.value(lease_query) > first_lease_end, "the lease to be extended")
    assert shop.value("SELECT clock_timestamp() < %s", shop.value(lease_query))

    take_over(shop, "lost")
    terminate(worker)
    bank.release()
    assert worker.wait(TIMEOUT) == 0
    assert [message(shop, key) for key in keys[1:]] == [("done", 1, False)] * 3 + [("waiting", 0, False)] * 2
    assert sorted(shop.credits()) == ([("m1", 5), ("m2", 5), ("m3", 5)] if settle else [])


def test_each_message_of_a_batch_has_its_own_outcome(shop, bank, start_worker):
    enqueue_action(shop, "postponed", "postpone")
    enqueue_action(shop, "slow", "await_abort")
    shop.rows("SELECT idem.enqueue('charges', 'invalid', 'null', max_tries => 1)")
    for number in range(40):
        enqueue(shop, f"m{number}")
    other_connections = shop.connections()
    start_worker(concurrency=30, timeout=0.3, settle=False)

    wait_for(lambda: count_states(shop) == {"done": 41, "waiting": 1, "dead": 1}, "every message to end")
    assert len(set(bank.charges)) == len(bank.charges) == 41
    assert message(shop, "postponed") == ("waiting", 0, False)
    assert len(set(shop.connections()) - set(other_connections)) <= 8


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_lost_connection_does_not_lose_the_ack(shop, bank, start_worker, concurrency):
    other_connections = shop.connections()
    bank.hold()
    keys = [f"m{number}" for number in range(2 * concurrency)]
    for key in keys:
        enqueue(shop, key)
    start_worker(concurrency=concurrency, lease=3600, settle=False)
    bank.wait_for_calls(concurrency)
    for (pid,) in set(shop.connections()) - set(other_connections):
        shop.rows("SELECT pg_terminate_backend(%s, 60000)", pid)
    bank.release()
    for key in keys:
        wait_for_state(shop, key, "done")
        assert message(shop, key) == ("done", 1, False)


@pytest.mark.parametrize("concurrency", [1, 3])
def test_sigterm_acknowledges_a_batch_and_starts_no_other(shop, bank, start_worker, concurrency):
    bank.hold()
    for number in range(concurrency + 2):
        enqueue(shop, f"m{number}")
    worker = start_worker(concurrency=concurrency, settle=False)
    bank.wait_for_calls(concurrency)
    terminate(worker)
    bank.release()
    assert worker.wait(TIMEOUT) == 0
    assert count_states(shop) == {"done": concurrency, "waiting": 2}
    assert shop.value("SELECT max(tries) FROM idem.messages WHERE state = 'waiting'") == 0


def test_on_dead_commits_once_for_each_death(shop, bank, start_worker):
    shop.rows("""SELECT idem.enqueue('charges', 'expired', '{"amount": 5}', max_tries => 1)""")
    shop.rows("SELECT * FROM idem.dequeue('charges', '1 us')")
    bank.mood = DECLINES
    enqueue(shop, "declined")
    with shop.failing_at("commit"):
        workers = [start_worker(concurrency=2, lease=1) for _ in range(2)]
        wait_for(lambda: shop.runs() >= 2, "on_dead to fail")
    wait_for(lambda: shop.orders() == 2, "on_dead to be retried")

    shop.rows("SELECT idem.requeue('charges', 'declined')")
    bank.wait_for_calls(2)
    wait_for_state(shop, "declined", "dead")
    shop.rows("""SELECT idem.enqueue('charges', 'last', '{"amount": 5}')""")
    wait_for(lambda: shop.orders() >= 3, "the last death")
    for worker in workers:
        worker.kill()
    assert shop.rows("SELECT note FROM orders ORDER BY note") == [
        ("review declined",),
        ("review expired",),
        ("review last",),
    ]


def test_a_message_that_arrives_after_sigterm_is_returned_untried(shop, bank, start_worker):
    worker = start_worker(poll=60)
    wait_for(lambda: shop.connections("wait_event = 'Extension'"), "the worker to wait in the server")
    terminate(worker)
    enqueue(shop, "m1")
    assert worker.wait(TIMEOUT) == 0
    assert message(shop, "m1") == ("waiting", 0, False)
    assert bank.calls == []
