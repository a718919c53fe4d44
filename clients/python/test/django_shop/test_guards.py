"""The lost-update guard and the webhook helper, with Django's ORM."""

from itertools import permutations, product
from types import SimpleNamespace

from django.apps.registry import Apps
from django.db import connection, models, transaction
from django.test import TransactionTestCase

from pg_idem import Webhook, errors
from pg_idem.django import apply_event
from pg_idem.django.operations import AddLostUpdateGuard

from .models import Order
from .tests import elsewhere, sql

STATES = ["ordered", "billed", "shipped"]
card_apps = Apps(["django_shop"])


class Card(models.Model):
    balance = models.IntegerField()

    class Meta:
        app_label = "django_shop"
        apps = card_apps


def migrate(operation, forwards=True):
    state = SimpleNamespace(apps=card_apps)
    run = operation.database_forwards if forwards else operation.database_backwards
    with connection.schema_editor() as editor:
        run("django_shop", editor, state, state)


def spend(card_id, amount, after_load=lambda: None):
    with transaction.atomic():
        card = Card.objects.get(pk=card_id)
        after_load()
        card.balance -= amount
        card.save()


def save_state(subject, state):
    order = Order.objects.filter(note=subject).first() or Order(note=subject)
    order.status = state
    order.save()


class GuardTests(TransactionTestCase):
    def test_a_plain_load_and_save_raises_once_the_guard_leaves_log_mode(self):
        with connection.schema_editor() as editor:
            editor.create_model(Card)
        logging = AddLostUpdateGuard("Card", action="log")
        raising = AddLostUpdateGuard("Card", ["balance"], replaces=logging)
        card_id = Card.objects.create(balance=100).pk

        migrate(logging)
        migrate(raising)
        with self.assertRaises(errors.StaleWrite):
            spend(card_id, 60, lambda: elsewhere(lambda: spend(card_id, 70)))
        self.assertEqual(Card.objects.get().balance, 30)

        migrate(raising, forwards=False)
        spend(card_id, 60, lambda: elsewhere(lambda: spend(card_id, 70)))
        self.assertEqual(Card.objects.get().balance, -30)
        migrate(logging, forwards=False)
        self.assertEqual(sql("SELECT 1 FROM idem.guards WHERE kind = 'lost_update'"), [])

    def test_events_end_in_the_last_state_in_every_order_and_with_duplicates(self):
        webhook = Webhook(
            scope="shop",
            table=Order._meta.db_table,
            column="status",
            load_state=lambda subject: (
                Order.objects.filter(note=subject).values_list("status", flat=True).first()
            ),
            save_state=save_state,
            fetch_state=lambda subject: "shipped",
        )
        for step, order in product((0, 1), permutations(range(3))):
            subject, pending = f"{step} {order}", [*order, *order]
            for index in pending:
                try:
                    apply_event(webhook, f"{subject} {index}", subject, step * index, STATES[index])
                except errors.IllegalTransition:
                    pending.append(index)
                    self.assertLess(len(pending), 50)
            self.assertEqual(webhook.load_state(subject), "shipped")
