"""The writes of the workflow and of a top-up, for a Session or an AsyncSession."""

from pg_idem import Declined

from .common import Credit, Order


def reserve(session, order, amount):
    session.add(Order(note=f"reserved {order}"))
    if amount < 1:
        raise Declined("The amount is invalid.")


def book(session, reference, amount):
    session.add(Credit(reference=reference, amount=amount))


def release(session, order):
    session.add(Order(note=f"released {order}"))


def record_failure(session, state, error):
    session.add(Order(note="failed"))
