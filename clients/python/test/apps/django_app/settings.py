import os

APPLICATION = os.environ["APPLICATION"]

ALLOWED_HOSTS = ["127.0.0.1"]
INSTALLED_APPS = ["pg_idem.django", "django_app"]
MIDDLEWARE = ["pg_idem.django.ErrorMiddleware"]
ROOT_URLCONF = "django_app.plain" if APPLICATION == "django" else "django_app.rest"
SECRET_KEY = "only for tests"

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": os.environ["PGDATABASE"],
        "ATOMIC_REQUESTS": APPLICATION != "django",
        "CONN_MAX_AGE": None,
    }
}
REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["django_app.auth.Bearer"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "UNAUTHENTICATED_USER": None,
}
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["console"], "level": "ERROR"},
}
