from django.db import models

from pg_idem.django.models import Versioned


class Order(Versioned):
    status = models.TextField(default="ordered")
    note = models.TextField(default="")


class Gift(Order):
    card = models.TextField(default="")


class Payment(models.Model):
    reference = models.TextField(unique=True)
    order = models.ForeignKey(Order, models.PROTECT, null=True)


class Refusal(models.Model):
    reference = models.TextField(unique=True)

    class Meta:
        db_table = "Shop's Refusals"
