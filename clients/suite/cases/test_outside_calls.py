"""The one-call shorthand, and the recovery of what it leaves in doubt."""

import pytest
from bank import CHARGES, CHARGES_AND_FAILS, DECLINES, FAILS, IS_CLOSED
from harness import TIMEOUT, wait_for
from runs import expire_first_leases, make_suspended_runs_due, retry_runs_until, wait_until_finished
from shop import Response, assert_new, assert_problem, assert_replay

TOP_UP = ("/top-ups", {"amount": 900})


def assert_recovered(shop, bank):
    wait_until_finished(shop)
    [(reference, _)] = bank.charges
    retry = shop.post(*TOP_UP)
    assert (retry.status, retry.replayed, retry.json()) == (201, True, {"reference": reference})
    assert shop.credits() == bank.charges == [(reference, 900)]


def test_a_charge_is_made_once(shop, bank):
    first = shop.post(*TOP_UP)
    assert_new(first)
    assert_replay(shop.post(*TOP_UP), first)
    assert_problem(shop.post("/top-ups", {"amount": 9000}), 422)
    assert shop.credits() == bank.charges == [(first.json()["reference"], 900)]


def test_32_racing_duplicates_charge_once(shop, bank):
    assert {response.status for response in shop.race(lambda _: shop.post(*TOP_UP))} <= {201, 409}
    assert len(bank.charges) == 1
    assert shop.credits() == bank.charges


def test_the_claim_is_committed_before_the_call(shop, bank):
    bank.hold()
    running = shop.send(*TOP_UP)
    bank.wait_for_calls(1)
    assert shop.rows("SELECT key, outcome FROM idem.keys") == [("k1", "in_progress")]
    assert shop.connections("xact_start IS NOT NULL") == []
    assert_problem(shop.post(*TOP_UP), 409)
    bank.release()
    assert_new(Response(running))


def test_a_bad_request_reaches_no_bank(shop, bank):
    assert shop.post("/top-ups", {"amount": -1}).status == 422
    assert_problem(shop.post(*TOP_UP, key=None), 400)
    assert shop.post(*TOP_UP, password="wrong").status == 401
    assert (bank.calls, shop.get_notes()) == ([], [])
    assert_new(shop.post(*TOP_UP))


def test_validation_runs_only_for_a_new_key_and_commits_with_the_claim(shop, bank):
    bank.hold()
    running = shop.send(*TOP_UP)
    bank.wait_for_calls(1)
    assert shop.get_notes() == ["prepared"]
    bank.release()
    first = Response(running)
    with shop.failing_at("insert"):
        assert_replay(shop.post(*TOP_UP), first)


def test_a_decline_is_the_answer(shop, bank):
    bank.mood = DECLINES
    first = shop.post(*TOP_UP)
    assert_new(first, 402)
    assert_problem(first, 402, "declined")
    assert first.json()["detail"] == "The bank declined the charge."
    assert_replay(shop.post(*TOP_UP), first)
    assert (bank.calls, shop.credits()) == (["POST"], [])
    assert shop.get_notes() == ["prepared", "failed"]


def test_the_failure_callback_commits_with_the_decline(shop, bank):
    bank.mood = DECLINES
    bank.hold()
    running = shop.send(*TOP_UP)
    bank.wait_for_calls(1)
    with shop.failing_at("commit"):
        bank.release()
        assert_problem(Response(running), 504, "in_doubt")
    assert shop.get_notes() == ["prepared"]
    shop.start("recover")
    wait_until_finished(shop)
    assert_problem(shop.post(*TOP_UP), 402, "declined")
    assert (bank.calls, shop.get_notes()) == (["POST"], ["prepared", "failed"])


def test_a_call_that_was_not_sent_frees_the_key(shop, bank):
    bank.mood = IS_CLOSED
    assert_problem(shop.post(*TOP_UP), 503, "not_sent")
    assert shop.get_notes() == ["prepared", "failed"]
    bank.mood = CHARGES
    assert_new(shop.post(*TOP_UP))
    assert len(shop.credits()) == 1


def test_an_unknown_result_is_never_tried_again(shop, bank):
    bank.mood = CHARGES_AND_FAILS
    assert_problem(shop.post(*TOP_UP), 504, "in_doubt")
    assert_problem(shop.post(*TOP_UP), 409)
    make_suspended_runs_due(shop)
    assert_problem(shop.post(*TOP_UP), 409)
    shop.start("recover")
    assert_recovered(shop, bank)


@pytest.mark.parametrize("point, sqlstate", [("insert", "23I10"), ("commit", "P0001")])
def test_a_failure_after_the_charge_keeps_the_key(shop, bank, point, sqlstate):
    bank.hold()
    running = shop.send(*TOP_UP)
    bank.wait_for_calls(1)
    with shop.failing_at(point, sqlstate):
        bank.release()
        assert_problem(Response(running), 504, "in_doubt")
    assert_problem(shop.post(*TOP_UP), 409)
    assert (len(bank.charges), shop.credits()) == (1, [])


def test_a_server_killed_during_the_call(shop, bank):
    bank.hold()
    running = shop.send(*TOP_UP)
    bank.wait_for_calls(1)
    shop.restart()
    running.close()
    bank.release()
    assert_problem(shop.post(*TOP_UP), 409)
    expire_first_leases(shop)
    shop.start("recover")
    assert_recovered(shop, bank)


def test_a_late_owner_does_not_credit_again(shop, bank):
    bank.hold()
    running = shop.send(*TOP_UP)
    bank.wait_for_calls(1)
    shop.start("recover")
    # The owner renews its lease, so one expiry may not last until the worker has started.
    wait_for(lambda: expire_first_leases(shop) or len(bank.calls) == 2, "the inquiry")
    bank.release()
    assert Response(running).status == 504
    assert_recovered(shop, bank)


def test_recovery_frees_a_key_that_the_bank_never_saw_and_takes_only_its_own(shop, bank):
    bank.mood = FAILS
    shop.post("/payouts", {"amount": 5}, key="payout")
    shop.post(*TOP_UP)
    worker = shop.start("recover")

    # While the inquiry fails, the key stays leased, and the worker repeats the inquiry.
    retry_runs_until(shop, lambda: bank.calls.count("GET") >= 2, "two inquiries")
    assert_problem(shop.post(*TOP_UP), 409)
    bank.mood = CHARGES
    wait_until_finished(shop, "k1")
    assert shop.get_notes() == ["prepared", "prepared", "failed"]
    assert_new(shop.post(*TOP_UP))
    assert shop.rows("SELECT key, tries FROM idem.in_doubt") == [("payout", 1)]

    worker.terminate()
    assert worker.wait(TIMEOUT) == 0


def test_recovery_finishes_its_key_after_sigterm(shop, bank):
    bank.mood = CHARGES_AND_FAILS
    shop.post(*TOP_UP)
    make_suspended_runs_due(shop)
    bank.hold()
    worker = shop.start("recover")
    bank.wait_for_calls(2)
    worker.terminate()
    bank.release()
    assert worker.wait(TIMEOUT) == 0
    assert_recovered(shop, bank)


def test_a_key_in_doubt_that_was_claimed_without_a_workflow_is_recovered(shop, bank):
    """This is how the packages of 2.0 stored a call."""
    bank.charges.append(("old", 900))
    shop.rows(
        """SELECT idem.claim_http('top-up alice', 'POST', '/top-ups', 'k1', '', lease => '1 millisecond',
                                  state => '{"reference": "old", "amount": 900}')"""
    )
    shop.start("recover")
    wait_until_finished(shop)
    assert shop.rows("SELECT status FROM idem.keys") == [(201,)]
    assert (shop.credits(), bank.calls) == ([("old", 900)], ["GET"])
