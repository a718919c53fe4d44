"""A client of the suite's bank."""

import http.client
import json
import os
from contextlib import closing


class Refused(Exception):
    pass


class Closed(Exception):
    pass


def _status(method, path, body=None):
    host = os.environ["BANK_URL"].removeprefix("http://")
    with closing(http.client.HTTPConnection(host, timeout=50)) as connection:
        connection.request(method, path, body)
        return connection.getresponse().status


def charge(reference, amount, path="/charges"):
    status = _status("POST", path, json.dumps({"reference": reference, "amount": amount}))
    if status != 200:
        raise {402: Refused, 503: Closed}.get(status, OSError)(status)
    return reference


def find(reference):
    status = _status("GET", f"/charges/{reference}")
    if status not in (200, 404):
        raise OSError(status)
    return reference if status == 200 else None
