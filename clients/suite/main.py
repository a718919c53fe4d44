"""The steps of clients/run, once it has started PostgreSQL."""

import argparse
import os
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import CLIENTS, SUITE, Package, choose, create_roles

PYTHON = Path(sys.executable).parent
PYTEST: list[str | Path] = [PYTHON / "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "--maxfail=10"]
CHECKS = ["install-git", "lint", "test"]
results: list[tuple[int, int]] = []  # How many passed and failed in each step.


def step(name: str, command: list[str | Path], env: Mapping[str, str] = os.environ) -> bool:
    """Run a command, and count the tests that its last line reports, or else its status."""
    started = time.monotonic()
    done = subprocess.run(
        ["timeout", "--signal=INT", "--kill-after=10", "600", *command],
        env=env,
        cwd=SUITE,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    last_line = done.stdout.rstrip().rpartition("\n")[2]
    counts = Counter({word: int(n) for n, word in re.findall(r"(\d+) (passed|failed|error)", last_line)})
    failed = counts["failed"] + counts["error"] or int(done.returncode != 0)
    passed = counts["passed"] if counts else 1 - failed
    results.append((passed, failed))
    if failed:
        print(done.stdout)
    print(f"{name:32} {passed:4} ok {failed:3} not ok {time.monotonic() - started:4.0f} s", flush=True)
    return not failed


def test_package(name: str, only: list[str], pattern: str) -> None:
    package = Package(name)
    if not step(f"{name}/install", [package.driver, "install"], package.env):
        return
    print(package.ask("versions"), end="")
    parts = only or CHECKS + package.ask("applications").split()
    for part in parts:
        if part in CHECKS:
            step(f"{name}/{part}", [package.driver, part], package.env)

    def drive(path: str) -> bool:
        return step(path, [*PYTEST, "cases", f"--application={path}", "-k", pattern])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(drive, [f"{name}/{part}" for part in parts if part not in CHECKS]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="clients/run")
    parser.add_argument("-k", default="", metavar="PATTERN")
    parser.add_argument("parts", nargs="*", metavar="PACKAGE[/PART]")
    arguments = parser.parse_args()

    create_roles()
    if not arguments.parts:
        bench, ruff = CLIENTS.parent / "bench", f"--config={CLIENTS}/ruff.toml"
        mypy: list[str | Path] = [PYTHON / "mypy", "--strict", f"--cache-dir={os.environ['CACHE']}/mypy"]
        step("suite/lint", [PYTHON / "ruff", "check", ruff, SUITE, bench])
        step("suite/format", [PYTHON / "ruff", "format", "--diff", ruff, SUITE, bench])
        step("suite/types", [*mypy, "main.py", "harness.py", bench / "lib" / "clients.py"])
    step("suite/errors", [CLIENTS / "update-errors", "--check"])
    step("suite/manual", [*PYTEST, "test_manual.py"])
    for name, only in choose(arguments.parts).items():
        test_package(name, only, arguments.k)
    passed, failed = map(sum, zip(*results, strict=True))
    print(f"{passed} passed, {failed} failed")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
