from payments import charge_message

from pg_idem import Queue

from .models import Credit, Order


def record_charge(message, receipt):
    Credit.objects.create(reference=message.key, amount=message.payload["amount"])


def request_review(message):
    Order.objects.create(note=f"review {message.key}")


CHARGES = Queue(name="charges", send=charge_message, finish=record_charge, on_dead=request_review)
