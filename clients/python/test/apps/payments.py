"""The outside calls, which are the same in each framework."""

from datetime import timedelta
from functools import partial

import bank

from pg_idem import NEVER_HAPPENED, Declined, NotSent, define_workflow


def charge(state, path="/charges"):
    try:
        return bank.charge(state["reference"], state["amount"], path)
    except bank.Refused:
        raise Declined("The bank declined the charge.") from None
    except bank.Closed:
        raise NotSent from None


def find_charge(state):
    return bank.find(state["reference"]) or NEVER_HAPPENED


def charge_message(message):
    if message.in_doubt and (receipt := bank.find(message.key)):
        return receipt
    return charge({"reference": message.key, "amount": message.payload["amount"]})


def authorize(amount, reference):
    return charge({"reference": reference, "amount": amount})


def find_authorization(reference):
    return find_charge({"reference": reference})


def capture(amount, reference):
    charge({"reference": reference, "amount": amount}, "/captures")


def define_pay_order(reserve, book, release):
    """Returns the suite's workflow, with these functions as its transaction steps."""

    @define_workflow(name="pay-order", wait=timedelta(seconds=30), status=201)
    def pay_order(context, payment):
        order, amount = payment["order"], payment["amount"]
        context.run_transaction("reserve", reserve, order, amount)
        try:
            reference = context.call_external(
                "authorize", call=partial(authorize, amount), inquire=find_authorization, max_tries=2
            )
            context.call_external("capture", call=partial(capture, amount), idempotent=True)
            context.run_transaction("book", book, reference, amount)
        except (Declined, NotSent):
            context.run_transaction("release", release, order)
            raise
        return {"order": order, "reference": reference}

    return pay_order
