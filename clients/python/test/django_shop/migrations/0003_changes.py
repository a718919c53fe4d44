from importlib import import_module

from django.db import migrations

from pg_idem.django import operations as idem

ODD = """it's "100%", a\\b :c {é}"""
first = import_module("django_shop.migrations.0002_guards").Migration.operations[1]


class Migration(migrations.Migration):
    dependencies = [("django_shop", "0002_guards")]

    operations = [
        idem.AddStateMachine(
            "Order",
            "status",
            {**first.transitions, ODD: ["ordered"]},
            initial=["ordered", ODD],
            replaces=first,
        ),
        idem.AddLedger("Refusal", ["reference"]),
        idem.AddExclusion(["Payment", "Refusal"]),
        idem.AddStateMachine("Gift", "card", {"blank": ["signed"]}),
        idem.Remove(idem.AddStateMachine("Gift", "card", {"blank": ["signed"]})),
    ]
