"""Kills the server at every boundary of a workflow, while duplicates, webhooks and two workers race."""

import contextlib
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from bank import CHARGES, CHARGES_AND_FAILS
from harness import wait_for
from runs import expire_first_leases, retry_runs_until, wait_until_finished
from test_workflows import start_recovery

# One application for each implementation of the steps.
APPLICATIONS = {"express-pg", "django", "fastapi-async", "rails"}

# The claim with "reserve", the beginning and the end of each call, "book", and the end of the run.
COMMIT_COUNT = 7
BOUNDARIES = [
    *((side, number) for number in range(1, COMMIT_COUNT + 1) for side in ("before", "after")),
    *((side, path) for path in ("/charges", "/captures") for side in ("before", "after")),
]

# Stops the nth transaction that writes a run or a step at its commit, while the test holds lock n.
STOP_AT_COMMIT = """
    CREATE SEQUENCE commit_number;
    CREATE FUNCTION stop_at_commit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
    BEGIN
        IF current_setting('suite.counted', true) IS DISTINCT FROM 'yes' THEN
            PERFORM set_config('suite.counted', 'yes', true);
            PERFORM pg_advisory_xact_lock_shared(nextval('public.commit_number'));
        END IF;
        RETURN NULL;
    END
    $$;
    CREATE CONSTRAINT TRIGGER stop_at_commit AFTER INSERT OR UPDATE ON idem.step_store
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stop_at_commit()"""


@pytest.fixture
def counted_commits(shop):
    if shop.application.name not in APPLICATIONS:
        pytest.skip("another application has this package's steps")
    shop.application.db.execute(STOP_AT_COMMIT)
    yield
    shop.application.db.execute("DROP FUNCTION stop_at_commit CASCADE; DROP SEQUENCE commit_number")


def kill_at_commit(shop, send, side, number):
    """Before the commit it is rolled back. After it, the server never learns that it committed."""
    shop.rows("SELECT setval('commit_number', 1, false), pg_advisory_lock(%s)", number)
    with contextlib.closing(send()):
        blocked = (
            "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted AND objid::bigint = %s"
        )
        [(pid,)] = wait_for(lambda: shop.rows(blocked, number), f"commit {number}")
        shop.application.server.kill()
    if side == "before":
        assert shop.value("SELECT pg_terminate_backend(%s, 60000)", pid)
    shop.rows("SELECT pg_advisory_unlock_all()")
    wait_for(lambda: not shop.connections(f"pid = {pid}"), f"the end of commit {number}")


def kill_at_call(shop, bank, send, point):
    def intercept(reached):
        if reached == point:
            bank.intercept = lambda _: False
            shop.application.server.kill()
        return reached == point

    bank.intercept = intercept
    with contextlib.closing(send()):
        wait_for(lambda: shop.application.server.popen.returncode is not None, point)


@pytest.mark.usefixtures("counted_commits")
def test_each_effect_happens_once_wherever_the_server_is_killed(shop, bank):
    seed = int(os.environ.get("IDEM_SEED", "1"))
    rng = random.Random(seed)
    for _ in range(2):
        start_recovery(shop)

    for amount, (side, point) in enumerate(rng.sample(BOUNDARIES, len(BOUNDARIES)), start=1):
        request = ("/payments", {"order": amount, "amount": amount}, f"key-{amount}")

        def send(request=request):
            return shop.send(*request)

        bank.mood = bank.capture_mood = CHARGES
        if isinstance(point, int):
            kill_at_commit(shop, send, side, point)
        else:
            kill_at_call(shop, bank, send, f"{side} {point}")
        shop.application.serve()

        # The lease expires. Meanwhile the client retries, and the bank may send webhooks and lose responses.
        bank.mood = rng.choice([CHARGES, CHARGES_AND_FAILS])
        expire_first_leases(shop)
        with ThreadPoolExecutor() as pool:
            duplicates = [pool.submit(shop.post, *request) for _ in range(rng.randint(1, 3))]
            for reference, _ in bank.charges[amount - 1 :] * rng.randint(0, 2):
                resolve = "SELECT idem.resolve_step(%s, to_jsonb(%s::text))"
                assert shop.value(resolve, reference, reference) in ("new", "replay")
            retry_runs_until(shop, lambda futures=duplicates: all(f.done() for f in futures), "duplicates")
        assert {duplicate.result().status for duplicate in duplicates} <= {201, 409, 504}
        wait_until_finished(shop)

        context = f"seed {seed}, killed {side} {point}"
        amounts = list(range(1, amount + 1))
        assert [value for _, value in bank.charges] == amounts, context
        assert [value for _, value in bank.captures] == amounts, context
        assert shop.credits() == bank.charges, context
        assert shop.get_notes() == [f"reserved {order}" for order in amounts], context
        final = shop.post(*request)
        assert (final.status, final.json()) == (201, {"order": amount, "reference": bank.charges[-1][0]}), (
            context
        )
