import pytest


def deliver(shop, event="evt_1", **options):
    return shop.post("/webhooks", {"id": event}, key=None, user=None, **options).status


@pytest.mark.parametrize("event", ["evt_1", 42])
def test_an_event_is_handled_once(shop, event):
    assert [deliver(shop, event), deliver(shop, event), deliver(shop, "evt_2")] == [200] * 3
    assert (shop.orders(), shop.runs()) == (2, 2)


def test_32_racing_deliveries(shop):
    assert shop.race(lambda _: deliver(shop)) == [200] * 32
    assert (shop.orders(), shop.runs()) == (1, 1)


@pytest.mark.parametrize("then", ["raise", "swallow"])
def test_a_failure_leaves_the_event_for_its_redelivery(shop, then):
    assert deliver(shop, then=then) == 500
    assert shop.orders() == 0
    assert deliver(shop) == 200
    assert shop.orders() == 1
