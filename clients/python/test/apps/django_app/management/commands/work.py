from django.core.management import BaseCommand
from worker_options import OPTIONS, configure_queue

from django_app.charges import CHARGES
from pg_idem.django import work


class Command(BaseCommand):
    def handle(self, **options):
        work(configure_queue(CHARGES), **OPTIONS)
