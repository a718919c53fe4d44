"""The suite's changes to a worker. clients/suite/README.md describes WORKER_OPTIONS and the actions."""

import json
import os
from dataclasses import replace
from datetime import timedelta

from pg_idem import Postpone

_settings = json.loads(os.environ.get("WORKER_OPTIONS", "{}"))
OPTIONS = {"poll": _settings.get("poll", 0.1), "concurrency": _settings.get("concurrency", 1)}


def configure_queue(queue):
    def send(message):
        if message.payload.get("action") == "postpone":
            raise Postpone(timedelta(hours=1))
        if message.payload.get("action") == "await_abort":
            message.aborted.wait()
        return queue.send(message)

    durations = {
        name: timedelta(seconds=_settings[name]) for name in ("lease", "timeout") if name in _settings
    }
    return replace(
        queue, send=send, finish=queue.finish if _settings.get("settle", True) else None, **durations
    )
