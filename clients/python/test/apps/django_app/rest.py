"""The suite's routes in REST Framework, under ATOMIC_REQUESTS."""

import uuid
from datetime import timedelta

from django.urls import path, re_path
from rest_framework import serializers
from rest_framework.decorators import api_view, permission_classes
from rest_framework.response import Response
from rest_framework.views import APIView

from pg_idem.django import calls_outside, idempotent, idempotent_workflow

from . import handlers
from .models import Order
from .top_ups import PAYOUT, TOP_UP, pay_order


class Orders(APIView):
    @idempotent
    def post(self, request):
        return handlers.create_order(request, request.data, Response)

    put = post

    @idempotent
    def get(self, request):
        return Response(status=204)


def orders(request):
    return handlers.create_order(request, request.data, Response)


@api_view(["POST"])
@idempotent
def sized(request):
    handlers.insert(request)
    content = request.data["file"].read() if request.path == "/uploads" else request.body
    return Response({"size": len(content)}, status=201)


class TopUp(serializers.Serializer):
    amount = serializers.IntegerField(min_value=1)


def top_up(request):
    Order.objects.create(note="prepared")
    serializer = TopUp(data=request.data)
    if not serializer.is_valid():
        return Response(serializer.errors, status=422)
    return {"reference": str(uuid.uuid4()), **serializer.validated_data}


@api_view(["POST"])
@permission_classes([])
def webhook(request):
    return handlers.webhook(request, request.data)


post = api_view(["POST"])
urlpatterns = [
    re_path("^orders(?:/.*)?$", Orders.as_view()),
    path("plain/orders", post(orders)),
    path("strict/orders", post(idempotent(keep={201, 404}, wait=timedelta(0))(orders))),
    path("open/orders", Orders.as_view(permission_classes=[])),
    path("raw", sized),
    path("uploads", sized),
    path("webhooks", webhook),
    path("payments", post(idempotent_workflow(pay_order)(lambda request: request.data))),
    path("top-ups", post(calls_outside(TOP_UP)(top_up))),
    path("payouts", post(calls_outside(PAYOUT)(top_up))),
]
