"""What the suite's X-Then asks for, apart from any framework."""

import gzip

BODIES = {
    "pdf": (bytes(range(256)), {"Content-Type": "application/pdf"}),
    "gzip": (gzip.compress(b"hello"), {"Content-Type": "text/plain", "Content-Encoding": "gzip"}),
    "huge": (b"x" * 17 * 2**20, {"Content-Type": "text/plain"}),
}


def user_in(authorization):
    name, _, password = authorization.removeprefix("Bearer ").rpartition(":")
    return name if password == "secret" else None
