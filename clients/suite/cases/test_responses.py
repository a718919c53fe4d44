"""Which responses are kept, and what a replay has of them."""

import gzip

import pytest
from shop import assert_new, assert_problem, assert_replay


@pytest.mark.parametrize("status", [200, 204, 303, 402])
def test_a_response_is_kept_with_its_writes(shop, status):
    first = shop.post(then=str(status))
    assert_new(first, status)
    assert_replay(shop.post(), first)
    assert (shop.orders(), shop.runs()) == (1, 1)


def assert_undone(shop, target="/orders"):
    assert shop.orders() == 0
    assert_new(shop.post(target))
    assert shop.orders() == 1


@pytest.mark.parametrize("status", [400, 404, 409, 429, 500, 503])
def test_any_other_status_is_rolled_back(shop, status):
    response = shop.post(then=str(status))
    assert_new(response, status)
    assert response.json()["note"] == "tea"
    assert_undone(shop)


def test_a_route_can_keep_other_statuses(shop):
    assert_new(shop.post("/strict/orders", then="402"), 402)
    assert_undone(shop, "/strict/orders")
    first = shop.post("/strict/orders", key="k2", then="404")
    assert_replay(shop.post("/strict/orders", key="k2"), first)
    assert shop.orders() == 2


@pytest.mark.parametrize("then", ["raise", "swallow"])
def test_a_failure_is_rolled_back(shop, then):
    response = shop.post(then=then)
    assert_new(response, 500)
    assert "Location" not in response.headers
    assert_undone(shop)


def test_a_commit_that_fails_is_an_error(shop):
    with shop.failing_at("commit"):
        response = shop.post()
    assert_new(response, 500)
    assert "Location" not in response.headers
    assert "Set-Cookie" not in response.headers
    assert_undone(shop)


def test_a_response_too_large_to_store_is_an_error(shop):
    assert_new(shop.post(then="huge"), 500)
    assert_undone(shop)


def test_each_error_of_idem_has_its_status(shop):
    errors = shop.rows("SELECT sqlstate, name, status FROM idem.errors")
    assert len(errors) >= 25
    for sqlstate, name, status in errors:
        with shop.failing_at("insert", sqlstate):
            response = shop.post()
        assert response.status == status, sqlstate
        if status != 500:
            assert_problem(response, status, name)
            assert b"a fault that the suite asked for" not in response.body
    assert_undone(shop)


def test_an_error_of_idem_at_commit_has_its_status(shop):
    with shop.failing_at("commit", "23I10"):
        assert_problem(shop.post(), 402)
    assert_undone(shop)


def test_a_cookie_is_sent_once(shop):
    assert "seen=1" in shop.post().headers["Set-Cookie"]
    assert "seen=1" not in shop.post().headers.get("Set-Cookie", "")


def test_a_header_with_two_values(shop):
    for response in shop.post(), shop.post():
        assert ", ".join(response.headers.get_all("Link")) == "</a>, </b>"


@pytest.mark.parametrize(
    "then, decode, content",
    [("pdf", bytes, bytes(range(256))), ("gzip", gzip.decompress, b"hello"), ("stream", bytes, b"onetwo")],
    ids=["pdf", "gzip", "stream"],
)
def test_a_body_is_replayed_byte_for_byte(shop, then, decode, content):
    first = shop.post(then=then)
    assert_new(first)
    assert decode(first.body) == content
    assert_replay(shop.post(), first)
