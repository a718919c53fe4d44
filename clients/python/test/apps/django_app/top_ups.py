import json
import uuid
from dataclasses import replace
from datetime import timedelta

from django.http import HttpResponse
from payments import charge, define_pay_order, find_charge

from pg_idem import Declined, OutsideCall, Response
from pg_idem.django import calls_outside, idempotent_workflow

from .models import Credit, Order


def reserve(order, amount):
    Order.objects.create(note=f"reserved {order}")
    if amount < 1:
        raise Declined("The amount is invalid.")


def book(reference, amount):
    Credit.objects.create(reference=reference, amount=amount)


def release(order):
    Order.objects.create(note=f"released {order}")


pay_order = define_pay_order(reserve, book, release)


def record_failure(state, error):
    Order.objects.create(note="failed")


@idempotent_workflow(pay_order)
def pay(request):
    return json.loads(request.body)


def credit(state, receipt):
    Credit.objects.create(reference=state["reference"], amount=state["amount"])
    return Response.json({"reference": state["reference"]})


TOP_UP = OutsideCall(
    name="top-up",
    send=charge,
    inquire=find_charge,
    finish=credit,
    on_failure=record_failure,
    wait=timedelta(0),
)
PAYOUT = replace(TOP_UP, name="payout")


@calls_outside(TOP_UP)
def top_up(request):
    Order.objects.create(note="prepared")
    amount = json.loads(request.body).get("amount")
    if type(amount) is not int or amount <= 0:
        return HttpResponse(status=422)
    return {"reference": str(uuid.uuid4()), "amount": amount}
