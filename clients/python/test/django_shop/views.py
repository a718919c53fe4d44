import json

from django.http import HttpResponse, JsonResponse

from pg_idem.django import call, idempotent, once
from pg_idem.errors import InsufficientFunds

from .models import Order, Payment


@idempotent
def create_order(request):
    order = Order.objects.create(note=request.POST["note"])
    return JsonResponse({"id": order.pk}, status=201)


def bill_order(request, pk):
    order = Order.objects.get(pk=pk)
    order.transition(status="billed")
    call("enqueue", "mail", f"invoice:{pk}", {"order": pk})
    return HttpResponse()


def payment_webhook(request):
    event = json.loads(request.body)
    once("payment webhook", event["id"], lambda: Payment.objects.create(reference=event["reference"]))
    return HttpResponse()


def pay(key, amount):
    try:
        return call("transfer", "shop", key, "alice", "store", amount, metadata={"why": "tea"}).outcome
    except InsufficientFunds as error:
        return error.status
