from django.db import migrations, models


def key():
    return "id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")


class Migration(migrations.Migration):
    operations = [
        migrations.CreateModel(
            "Order",
            [
                key(),
                ("version", models.IntegerField(db_default=0, default=0, editable=False)),
                ("status", models.TextField(default="ordered")),
                ("note", models.TextField(default="")),
            ],
        ),
        migrations.CreateModel(
            "Gift",
            [
                (
                    "order_ptr",
                    models.OneToOneField(
                        "django_shop.order", models.CASCADE, parent_link=True, primary_key=True
                    ),
                ),
                ("card", models.TextField(default="")),
            ],
            bases=("django_shop.order",),
        ),
        migrations.CreateModel(
            "Payment",
            [
                key(),
                ("reference", models.TextField(unique=True)),
                ("order", models.ForeignKey("django_shop.order", models.PROTECT, null=True)),
            ],
        ),
        migrations.CreateModel(
            "Refusal",
            [key(), ("reference", models.TextField(unique=True))],
            options={"db_table": "Shop's Refusals"},
        ),
    ]
