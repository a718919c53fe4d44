from functools import wraps
from types import SimpleNamespace

from canned import user_in
from django.http import HttpResponse


def user_of(request):
    name = user_in(request.headers.get("Authorization", ""))
    return name and SimpleNamespace(pk=name, is_authenticated=True)


def signed_in(view, required=True):
    @wraps(view)
    def wrapper(request, **kwargs):
        request.user = user_of(request)
        return HttpResponse(status=401) if required and not request.user else view(request, **kwargs)

    return wrapper


class Bearer:
    def authenticate(self, request):
        user = user_of(request)
        return user and (user, None)

    def authenticate_header(self, request):
        return "Bearer"
