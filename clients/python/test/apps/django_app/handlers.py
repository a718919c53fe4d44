from contextlib import suppress

from canned import BODIES
from django.db import DatabaseError, connection, transaction
from django.http import HttpResponse, StreamingHttpResponse

from pg_idem.django import once

from .models import Order


def insert(request, note=""):
    order = Order.objects.create(note=note)
    then = request.headers.get("X-Then")
    if then == "raise":
        raise RuntimeError("as the suite asked")
    if then == "swallow":
        with suppress(DatabaseError), connection.cursor() as cursor:
            cursor.execute("SELECT 1 / 0")
    if then in ("COMMIT", "ROLLBACK"):
        try:
            connection.cursor().execute(then)
        except DatabaseError:
            Order.objects.create(note="rejected")
    if then == "nested":
        with transaction.atomic():
            Order.objects.create(note="released")
        with suppress(DatabaseError), transaction.atomic():
            Order.objects.create(note="rolled back")
            connection.cursor().execute("SELECT 1 / 0")
    return order


def create_order(request, data, json_response):
    order = insert(request, data["note"])
    then = request.headers.get("X-Then", "")
    if then in BODIES:
        body, headers = BODIES[then]
        return HttpResponse(body, status=201, headers=headers)
    if then == "stream":
        return StreamingHttpResponse(iter(["one", "two"]), status=201, content_type="text/plain")
    if then == "204":
        return HttpResponse(status=204)
    response = json_response(
        {"id": order.pk, "note": order.note},
        status=int(then) if then.isdigit() else 201,
        headers={"Location": f"/orders/{order.pk}", "Link": "</a>, </b>"},
    )
    response.set_cookie("seen", "1")
    return response


def webhook(request, event):
    once("payment webhook", event["id"], lambda: insert(request))
    return HttpResponse()
