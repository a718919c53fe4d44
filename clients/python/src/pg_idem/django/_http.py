"""Between the requests and responses of Django or REST Framework, and the package's."""

import hashlib
import json
from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.core.files import File
from django.http import HttpRequest, HttpResponse, HttpResponseBase, RawPostDataException

from .._http import Request, Response


def is_request(value: object) -> bool:
    return isinstance(value, HttpRequest) or is_rest_request(value)


def is_rest_request(value: object) -> bool:
    return hasattr(value, "parser_context") and hasattr(value, "_request")


def _describe(value: object) -> object:
    if not isinstance(value, File):
        raise TypeError(
            f"the body was read before its key was claimed, and a {type(value).__name__} cannot be compared"
        )
    digest = hashlib.sha256()
    for chunk in value.chunks():
        digest.update(chunk)
    value.seek(0)
    return [value.name, value.content_type, digest.hexdigest()]


def _body(request: Any) -> bytes:
    try:
        return bytes(request.body)
    except (RawPostDataException, RequestDataTooBig):
        # The CSRF check or a permission has parsed the body, or it is an upload too large to hold in memory.
        # What the view will see of it then stands in for it.
        if is_rest_request(request):
            parsed = [request.data]
        elif request.method == "POST" and request.content_type == "multipart/form-data":
            parsed = [request.POST, request.FILES]
        else:
            raise
        parts = [dict(part.lists()) if hasattr(part, "lists") else part for part in parsed]
        return json.dumps(parts, default=_describe).encode()


def read_request(request: Any) -> Request:
    meta = request.META
    key, content_type = meta.get("HTTP_IDEMPOTENCY_KEY"), meta.get("CONTENT_TYPE")
    return Request(request.method, request.get_full_path(), key, _body(request), content_type)


def _finalize_early(view: Any, request: Any, response: Any) -> None:
    """REST Framework chooses the renderer after the view's method. A user's override must still run once."""
    finalize = view.finalize_response
    finalize(request, response, *view.args, **view.kwargs)

    def finalize_another(request: Any, other: Any, *args: Any, **kwargs: Any) -> Any:
        return other if other is response else finalize(request, other, *args, **kwargs)

    view.finalize_response = finalize_another


def read_response(request: Any, response: Any) -> Response:
    """Renders the response, which can still be sent afterwards."""
    if is_rest_request(request):
        _finalize_early(request.parser_context["view"], request, response)
    if hasattr(response, "render"):
        response.render()
    body = b"".join(response)
    if response.streaming:
        response.streaming_content = [body]
    return Response(response.status_code, dict(response.items()), body)


def to_django(stored: Response) -> HttpResponseBase:
    response = HttpResponse(stored.body, status=stored.status)
    del response["Content-Type"]
    for name, value in stored.header_lines():
        response[name] = f"{response[name]}, {value}" if name in response else value
    return response
