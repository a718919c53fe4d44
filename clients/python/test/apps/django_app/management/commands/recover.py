import os

from django.core.management import BaseCommand

from django_app.top_ups import TOP_UP, pay_order
from pg_idem.django import recover


class Command(BaseCommand):
    def handle(self, **options):
        if os.environ.get("RECOVER") == "pay-order":
            recover(pay_order, poll=0.1)
        else:
            recover(TOP_UP, poll=0.1)
