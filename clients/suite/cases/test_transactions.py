"""A handler cannot end the transaction that holds its key."""

import pytest
from shop import assert_new, assert_replay

EXPECTED_NOTES = {"COMMIT": ["rejected"], "ROLLBACK": ["rejected"], "nested": ["released"]}


def get_later_notes(shop):
    """Returns the notes of the orders after the handler's first."""
    return [note for (note,) in shop.rows("SELECT note FROM orders ORDER BY id")][1:]


@pytest.mark.parametrize("then", EXPECTED_NOTES)
def test_a_request_commits_once_with_its_key(shop, then):
    first = shop.post(then=then)
    assert_new(first)
    assert_replay(shop.post(then=then), first)
    assert get_later_notes(shop) == EXPECTED_NOTES[then]


@pytest.mark.parametrize("then", EXPECTED_NOTES)
def test_an_event_commits_once_with_its_key(shop, then):
    for _ in range(2):
        assert shop.post("/webhooks", {"id": "evt_1"}, then=then).status == 200
    assert get_later_notes(shop) == EXPECTED_NOTES[then]


@pytest.mark.parametrize("then", EXPECTED_NOTES)
def test_nothing_is_committed_early(shop, then):
    with shop.failing_at("commit"):
        assert shop.post("/webhooks", {"id": "evt_1"}, then=then).status == 500
    assert shop.orders() == 0
    assert shop.post("/webhooks", {"id": "evt_1"}).status == 200
    assert shop.orders() == 1
