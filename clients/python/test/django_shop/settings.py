import os

INSTALLED_APPS = ["pg_idem.django", "django_shop"]
MIDDLEWARE = ["pg_idem.django.ErrorMiddleware"]

ROOT_URLCONF = "django_shop.tests"
SECRET_KEY = "only for tests"

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": "django_shop",
        "USER": os.environ.get("DJANGO_USER", "shop_test"),
        "ATOMIC_REQUESTS": True,
        "TEST": {"TEMPLATE": "idem_template"},
    }
}
DATABASES["replica"] = DATABASES["default"] | {"ATOMIC_REQUESTS": False, "TEST": {"MIRROR": "default"}}
REST_FRAMEWORK = {"UNAUTHENTICATED_USER": None, "DEFAULT_AUTHENTICATION_CLASSES": []}
