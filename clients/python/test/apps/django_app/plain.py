"""The suite's routes as plain Django views, without ATOMIC_REQUESTS."""

import json
from datetime import timedelta

from django.db import transaction
from django.http import HttpResponse, JsonResponse
from django.urls import path, re_path

from pg_idem.django import calls_outside, idempotent

from . import handlers
from .auth import signed_in
from .top_ups import PAYOUT, pay, top_up


def orders(request):
    if request.method == "GET":
        return HttpResponse(status=204)
    return handlers.create_order(request, json.loads(request.body), JsonResponse)


def sized(request):
    handlers.insert(request)
    content = request.FILES["file"].read() if request.FILES else request.body
    return JsonResponse({"size": len(content)}, status=201)


urlpatterns = [
    re_path("^orders(?:/.*)?$", signed_in(idempotent(orders))),
    path("plain/orders", signed_in(transaction.atomic(orders))),
    path("strict/orders", signed_in(idempotent(keep={201, 404}, wait=timedelta(0))(orders))),
    path("open/orders", signed_in(idempotent(orders), required=False)),
    path("raw", signed_in(idempotent(sized))),
    path("uploads", signed_in(idempotent(sized))),
    path("webhooks", lambda request: handlers.webhook(request, json.loads(request.body))),
    path("payments", signed_in(pay)),
    path("top-ups", signed_in(top_up)),
    path("payouts", signed_in(calls_outside(PAYOUT)(top_up.__wrapped__))),
]
