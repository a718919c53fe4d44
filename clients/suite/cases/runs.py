"""Makes runs due without waiting for their leases. Each helper is safe beside a recovery worker."""

from harness import wait_for


def _make_due(shop, condition):
    # The condition is on the updated row, so PostgreSQL checks it again after a concurrent takeover.
    shop.rows(
        f"UPDATE idem.key_store SET lease_until = now() WHERE lease_until > now() AND {condition} RETURNING 1"
    )


def make_suspended_runs_due(shop):
    _make_due(shop, "claimed_in IS NULL")


def expire_first_leases(shop):
    """Expires the lease of each run that no worker has taken over."""
    _make_due(shop, "tries = 1")


def retry_runs_until(shop, condition, description):
    """Waits for condition(). A worker may suspend a run at any time, so each poll makes those due again."""

    def poll():
        make_suspended_runs_due(shop)
        return condition()

    wait_for(poll, description)


def wait_until_finished(shop, key=None):
    """Waits until the run of key, or else every run, has stored its response or freed its key."""
    unfinished = "SELECT 1 FROM idem.keys WHERE outcome <> 'replay' AND key = coalesce(%s, key)"
    retry_runs_until(shop, lambda: not shop.rows(unfinished, key), f"the end of {key or 'every run'}")
