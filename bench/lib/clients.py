"""The timing of bench/clients, once it has started PostgreSQL."""

import argparse
import re
import statistics
import subprocess
import uuid
from pathlib import Path

from harness import Application, Package, choose, create_roles

TARGET = 0.8


def rate(application: Application, route: str, clients: int) -> float:
    """Requests a second, over one second."""
    url = f"http://127.0.0.1:{application.port}{route}"
    script = Path(__file__).with_suffix(".lua")
    command = ["wrk", "-t1", f"-c{clients}", "-d1s", f"-s{script}", url, "--", uuid.uuid4().hex[:20]]
    report = subprocess.check_output(command, text=True)
    found = re.search(r"Requests/sec: *([0-9.]+)", report)
    assert found and "Non-2xx" not in report, report
    return float(found[1])


def compare(path: str, rounds: int, clients: int) -> None:
    application = Application(path)
    # The suite's triggers would add the same cost to both sides, and so flatter the ratio.
    application.db.execute("SET client_min_messages = warning; DROP FUNCTION pass_point CASCADE")
    application.serve()
    try:
        # The first round warms up.
        _, *pairs = [
            (rate(application, "/orders", clients), rate(application, "/plain/orders", clients))
            for _ in range(rounds + 1)
        ]
    finally:
        application.server.kill()
    idem, plain = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(idem / plain for idem, plain in pairs)
    verdict = "met" if ratio >= TARGET else "missed"
    print(f"{path:28} {idem:8.0f} {plain:8.0f} {ratio:6.2f}  {TARGET} {verdict}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/clients")
    parser.add_argument("--rounds", type=int, default=5, help="seconds for each side, taken in turns")
    parser.add_argument("--clients", type=int, default=4)
    parser.add_argument("parts", nargs="*", metavar="PACKAGE[/APPLICATION]")
    arguments = parser.parse_args()

    create_roles()
    print(f"{'requests a second':28} {'package':>8} {'without':>8} {'ratio':>6}  target")
    for name, only in choose(arguments.parts).items():
        package = Package(name)
        package.ask("install")
        for application in only or package.ask("applications").split():
            compare(f"{name}/{application}", arguments.rounds, arguments.clients)


if __name__ == "__main__":
    main()
