from django.db import migrations

from pg_idem.django import operations as idem


class Migration(migrations.Migration):
    dependencies = [("django_shop", "0001_initial")]

    operations = [
        idem.CreateExtension(),
        idem.AddStateMachine(
            "Order", "status", {"ordered": ["billed"], "billed": ["shipped"]}, initial=["ordered"]
        ),
        idem.AddVersion("Order"),
        idem.AddLedger("Payment", ["reference"]),
    ]
