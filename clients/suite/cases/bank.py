"""The other party of every outside call. A repeated charge is made twice, and a repeated capture once."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import TIMEOUT, wait_for

CHARGES, DECLINES, IS_CLOSED, CHARGES_AND_FAILS, FAILS = range(5)
STATUSES = {CHARGES: 200, DECLINES: 402, IS_CLOSED: 503, CHARGES_AND_FAILS: 500, FAILS: 500}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        bank, is_capture = self.server, self.path == "/captures"
        mood = bank.capture_mood if is_capture else bank.mood
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        effect = (request["reference"], request["amount"])
        bank.references.append(request["reference"])
        if bank.intercept(f"before {self.path}"):
            return
        if mood in (CHARGES, CHARGES_AND_FAILS) and effect not in bank.captures:
            (bank.captures if is_capture else bank.charges).append(effect)
        if not bank.intercept(f"after {self.path}"):
            self.answer(STATUSES[mood])

    def do_GET(self):
        found = self.path.removeprefix("/charges/") in dict(self.server.charges)
        self.answer(500 if self.server.mood == FAILS else 200 if found else 404)

    def answer(self, status):
        self.server.calls.append(self.command)
        self.server.answering.wait(TIMEOUT)
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Bank(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answering = threading.Event()
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.mood, self.charges, self.calls = CHARGES, [], []
        self.capture_mood, self.captures, self.references = CHARGES, [], []
        self.intercept = lambda point: False  # True drops the request at that point.
        self.release()

    def hold(self):
        """Act on calls, but do not answer them until release()."""
        self.answering.clear()

    def release(self):
        self.answering.set()

    def wait_for_calls(self, count):
        wait_for(lambda: len(self.calls) >= count, f"call {count} to the bank")
