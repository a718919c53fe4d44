"""Requests that overlap, and parties that go away."""

import select

import pytest
from harness import wait_for
from shop import Response, assert_new, assert_problem, assert_replay


def test_duplicates_get_409_on_a_route_that_does_not_wait(shop):
    with shop.stopped_at("insert") as arrival:
        running = shop.send("/strict/orders")
        arrival()
        for response in shop.race(lambda _: shop.post("/strict/orders")):
            assert_problem(response, 409, "in_progress")
            assert int(response.headers["Retry-After"]) >= 1
    first = Response(running)
    assert_new(first)
    assert_replay(shop.post("/strict/orders"), first)
    assert shop.runs() == 1


def send_waiting_duplicates(shop, count):
    """Returns the connections of count duplicates, once each has found its key in progress."""
    query = (
        "SELECT coalesce(sum(calls), 0) FROM idem.stats WHERE feature = 'keys' AND outcome = 'in_progress'"
    )
    expected_count = shop.value(query) + count
    duplicates = [shop.send() for _ in range(count)]
    wait_for(lambda: shop.value(query) >= expected_count, "the duplicates to wait")
    return duplicates


def test_a_duplicate_waits_for_the_response_of_the_original(shop):
    with shop.stopped_at("insert") as arrival:
        running = shop.send()
        arrival()
        duplicates = send_waiting_duplicates(shop, 3)
    first = Response(running)
    assert_new(first)
    for duplicate in duplicates:
        assert_replay(Response(duplicate), first)
    assert shop.runs() == 1


def test_a_waiting_duplicate_runs_if_the_original_rolls_back(shop):
    with shop.stopped_at("insert") as arrival:
        running = shop.send(then="503")
        arrival()
        [duplicate] = send_waiting_duplicates(shop, 1)
    assert_new(Response(running), 503)
    assert_new(Response(duplicate))
    assert (shop.orders(), shop.runs()) == (1, 2)


def test_32_racing_duplicates_make_one_order(shop):
    for key in "k1", "k2", "k3":
        responses = [r for r in shop.race(lambda _, key=key: shop.post(key=key)) if r.status != 409]
        [first] = [response for response in responses if not response.replayed]
        assert_new(first)
        for response in responses:
            if response is not first:
                assert_replay(response, first)
    assert (shop.orders(), shop.runs()) == (3, 3)


def test_32_requests_do_not_share_a_transaction(shop):
    responses = shop.race(
        lambda n: shop.post(body={"note": str(n)}, key=f"k{n}", then="500" if n % 2 else None)
    )
    assert [response.status for response in responses] == [201, 500] * 16
    assert shop.rows("SELECT note::int FROM orders ORDER BY 1") == [(n,) for n in range(0, 32, 2)]


@pytest.mark.parametrize("then", [None, "stream"])
def test_nothing_is_sent_before_the_commit(shop, then):
    with shop.stopped_at("commit") as arrival:
        running = shop.send(then=then)
        arrival()
        assert select.select([running.sock], [], [], 0.1)[0] == []
    assert_new(Response(running))


@pytest.mark.parametrize("point", ["insert", "commit"])
def test_a_client_that_disconnects(shop, point):
    with shop.stopped_at(point) as arrival:
        running = shop.send("/strict/orders")
        arrival()
        running.close()
        assert_problem(shop.post("/strict/orders"), 409)
    shop.wait_until_idle()
    retry = shop.post("/strict/orders")
    assert retry.status == 201
    assert shop.rows("SELECT id FROM orders") == [(retry.json()["id"],)]


def test_a_server_killed_before_its_commit(shop):
    with shop.stopped_at("insert") as arrival:
        running = shop.send()
        arrival()
        shop.restart()
    with pytest.raises(ConnectionError):
        Response(running)
    shop.wait_until_idle()
    assert_new(shop.post())
    assert (shop.orders(), shop.runs()) == (1, 2)


def test_a_server_killed_during_its_commit(shop):
    with shop.stopped_at("commit") as arrival:
        running = shop.send()
        arrival()
        shop.restart()
    running.close()
    shop.wait_until_idle()
    retry = shop.post()
    assert (retry.status, retry.replayed, retry.json()["id"]) == (201, True, 1)
    assert shop.runs() == 1


@pytest.mark.parametrize("point", ["insert", "commit"])
def test_a_database_connection_that_breaks(shop, point):
    with shop.stopped_at(point) as arrival:
        running = shop.send()
        arrival()
        [(pid,)] = shop.connections("wait_event = 'advisory'")
        shop.rows("SELECT pg_terminate_backend(%s, 60000)", pid)
    assert Response(running).status >= 500
    assert_new(shop.post())
    assert shop.orders() == 1
