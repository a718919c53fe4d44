"""A workflow that reserves, authorizes, captures and books. Every package gives the same bytes."""

import json

import pytest
from bank import CHARGES, CHARGES_AND_FAILS, DECLINES, FAILS, IS_CLOSED
from runs import retry_runs_until, wait_until_finished
from shop import Response, assert_new, assert_replay

PAYMENT = ("/payments", {"order": 7, "amount": 900})


def assert_exact_problem(response, status, title, code, detail):
    problem = {"type": "about:blank", "title": title, "status": status, "detail": detail, "code": code}
    problem["error"] = {"code": code, "message": detail}
    assert (response.status, response.json()) == (status, problem)
    assert response.headers.get_content_type() == "application/problem+json"


def assert_in_doubt(response):
    detail = "The result is not known yet. Retry with the same Idempotency-Key."
    assert_exact_problem(response, 504, "Gateway Timeout", "in_doubt", detail)


def assert_paid(shop, bank, response):
    [(reference, _)] = bank.charges
    body = json.dumps({"order": 7, "reference": reference}, separators=(",", ":")).encode()
    assert (response.status, response.body) == (201, body)
    assert response.headers.get_content_type() == "application/json"
    assert shop.credits() == [(reference, 900)]
    assert (len(bank.captures), shop.get_notes()) == (1, ["reserved 7"])


def start_recovery(shop):
    return shop.start("recover", RECOVER="pay-order")


def test_a_payment_runs_once(shop, bank):
    first = shop.post(*PAYMENT)
    assert_new(first)
    assert_replay(shop.post(*PAYMENT), first)
    detail = "This Idempotency-Key was used for a different request."
    other = shop.post("/payments", {"order": 7, "amount": 1})
    assert_exact_problem(other, 422, "Unprocessable Content", "mismatch", detail)
    assert shop.post(*PAYMENT, key=None).json()["code"] == "missing_key"
    assert_paid(shop, bank, first)
    assert shop.rows("SELECT DISTINCT workflow, scope LIKE 'http:pay-order %%' FROM idem.workflow_runs") == [
        ("pay-order", True)
    ]


def test_two_keys_for_one_order_charge_once(shop, bank):
    responses = shop.race(lambda n: shop.post(*PAYMENT, key=f"key-{n}"), count=4)
    [paid] = [response for response in responses if response.status == 201]
    assert_paid(shop, bank, paid)
    assert shop.value("SELECT count(*) FROM idem.keys") == 1


def test_waiting_duplicates_hold_no_transaction_and_get_the_result(shop, bank):
    bank.hold()
    running = [shop.send(*PAYMENT)]
    bank.wait_for_calls(1)
    assert shop.connections("xact_start IS NOT NULL") == []
    running += [shop.send(*PAYMENT) for _ in range(12)]
    shop.wait_until_idle()
    bank.release()
    responses = [Response(connection) for connection in running]
    for duplicate in responses[1:]:
        assert_replay(duplicate, responses[0])
    assert_paid(shop, bank, responses[0])


def test_a_first_step_that_fails_keeps_nothing(shop, bank):
    response = shop.post("/payments", {"order": 7, "amount": 0})
    assert_exact_problem(response, 402, "Payment Required", "declined", "The amount is invalid.")
    with shop.failing_at("commit"):
        assert shop.post(*PAYMENT).status == 500
    assert (shop.get_notes(), bank.calls, shop.value("SELECT count(*) FROM idem.keys")) == ([], [], 0)
    assert_paid(shop, bank, shop.post(*PAYMENT))


@pytest.mark.parametrize("mood_name", ["mood", "capture_mood"])
def test_a_decline_is_compensated_once(shop, bank, mood_name):
    setattr(bank, mood_name, DECLINES)
    first = shop.post(*PAYMENT)
    assert_exact_problem(first, 402, "Payment Required", "declined", "The bank declined the charge.")
    assert_replay(shop.post(*PAYMENT), first)
    assert (shop.get_notes(), shop.credits()) == (["reserved 7", "released 7"], [])


def test_a_call_that_is_not_sent_is_retried_until_max_tries(shop, bank):
    bank.mood = IS_CLOSED
    first = shop.post(*PAYMENT)
    assert_exact_problem(first, 503, "Service Unavailable", "not_sent", "The provider could not be reached.")
    assert_replay(shop.post(*PAYMENT), first)
    assert bank.references == [bank.references[0]] * 2
    assert shop.get_notes() == ["reserved 7", "released 7"]


def test_after_a_call_in_doubt_no_step_runs_until_the_inquiry_has_a_result(shop, bank):
    bank.mood = CHARGES_AND_FAILS
    assert_in_doubt(shop.post(*PAYMENT))
    assert shop.get_notes() == ["reserved 7"]
    assert shop.rows("SELECT problem, subject, count FROM idem.health") == [
        ("unfinished_runs", "pay-order", 1)
    ]
    assert shop.value("SELECT error <> '' AND next_try_at > started_at + '1 minute' FROM idem.workflow_runs")

    bank.mood = FAILS
    start_recovery(shop)
    retry_runs_until(shop, lambda: len(bank.calls) > 2, "two inquiries")
    bank.mood = CHARGES
    wait_until_finished(shop)
    assert set(bank.calls[1:-1]) == {"GET"}
    assert_paid(shop, bank, shop.post(*PAYMENT))


def test_a_call_that_never_happened_is_made_with_the_same_reference(shop, bank):
    bank.mood = FAILS
    assert_in_doubt(shop.post(*PAYMENT))
    bank.mood = CHARGES
    start_recovery(shop)
    wait_until_finished(shop)
    assert bank.calls == ["POST", "GET", "POST", "POST"]
    assert bank.references[0] == bank.references[1] != bank.references[2]
    assert_paid(shop, bank, shop.post(*PAYMENT))


def test_an_idempotent_call_in_doubt_is_repeated(shop, bank):
    bank.capture_mood = CHARGES_AND_FAILS
    assert_in_doubt(shop.post(*PAYMENT))
    bank.capture_mood = CHARGES
    start_recovery(shop)
    wait_until_finished(shop)
    assert bank.calls == ["POST"] * 3
    assert_paid(shop, bank, shop.post(*PAYMENT))


def test_a_transaction_that_fails_is_retried_and_not_compensated(shop, bank):
    bank.hold()
    running = shop.send(*PAYMENT)
    bank.wait_for_calls(1)
    shop.application.db.execute("ALTER TABLE credits ADD CONSTRAINT closed CHECK (false)")
    try:
        bank.release()
        assert_in_doubt(Response(running))
    finally:
        shop.application.db.execute("ALTER TABLE credits DROP CONSTRAINT closed")
    start_recovery(shop)
    wait_until_finished(shop)
    assert bank.calls == ["POST"] * 2
    assert_paid(shop, bank, shop.post(*PAYMENT))


def test_a_webhook_resolves_a_step_and_the_former_owner_gets_the_result(shop, bank):
    bank.hold()
    running = shop.send(*PAYMENT)
    bank.wait_for_calls(1)
    [reference] = bank.references
    assert shop.value("SELECT idem.resolve_step(%s, to_jsonb(%s::text))", reference, reference) == "new"
    start_recovery(shop)
    bank.wait_for_calls(2)
    bank.release()
    assert_paid(shop, bank, Response(running))
    assert bank.calls == ["POST"] * 2
