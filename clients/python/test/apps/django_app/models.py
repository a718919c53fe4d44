from django.db import models


class Order(models.Model):
    note = models.TextField()

    class Meta:
        db_table = "orders"


class Credit(models.Model):
    reference = models.TextField()
    amount = models.IntegerField()

    class Meta:
        db_table = "credits"
