"""Packages, their applications and the processes that these run: what the suite and the benchmark share."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import psycopg

SUITE = Path(__file__).resolve().parent
CLIENTS = SUITE.parent
TIMEOUT = 60  # Seconds to wait for something that must happen. Only a failing test waits that long.


def wait_for[T](condition: Callable[[], T], what: str) -> T:
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def psql(*arguments: str | Path) -> None:
    command = ["psql", "-Xq", "-o", os.devnull, "-v", "ON_ERROR_STOP=1", *arguments]
    subprocess.run(command, check=True)


def create_roles() -> None:
    password = os.environ["PGPASSWORD"]
    psql("-c", f"CREATE ROLE shop LOGIN PASSWORD '{password}'")
    psql("-v", f"password={password}", "-f", SUITE / "test_database.sql")


def choose(paths: list[str]) -> dict[str, list[str]]:
    """Groups arguments such as python/django by package. With none, it chooses every package."""
    names = sorted(path.parent.parent.name for path in CLIENTS.glob("*/test/driver"))
    chosen: dict[str, list[str]] = {}
    for path in paths or names:
        name, *part = path.split("/", 1)
        if name not in names:
            raise SystemExit(f"the packages are: {' '.join(names)}")
        chosen.setdefault(name, []).extend(part)
    return chosen


class Package:
    def __init__(self, name: str) -> None:
        self.name = name
        self.driver = CLIENTS / name / "test" / "driver"
        scratch, cache = (Path(os.environ[variable], name) for variable in ("SCRATCH", "CACHE"))
        for directory in scratch, cache:
            directory.mkdir(exist_ok=True)
        self.env = os.environ | {"SCRATCH": str(scratch), "CACHE": str(cache), "PYTHONPATH": ""}

    def ask(self, command: str) -> str:
        return subprocess.check_output([self.driver, command], env=self.env, text=True)


class Process:
    """One of a driver's commands, with all the processes that it starts."""

    def __init__(self, command: list[str | Path], env: dict[str, str]) -> None:
        self.popen = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, start_new_session=True)

    def kill(self) -> None:
        if self.popen.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()


class Application:
    """A package's test application, with a new database of its own."""

    server: Process

    def __init__(self, path: str, bank_url: str = "") -> None:
        package, self.name = path.split("/")
        self.package = Package(package)
        database = f"{package}_{self.name}".replace("-", "_")
        psql("-c", f"CREATE DATABASE {database}")
        psql("-d", database, "-f", SUITE / "schema.sql")
        self.db = psycopg.connect(dbname=database, autocommit=True)
        url = "postgresql://shop:{PGPASSWORD}@{PGHOST}:{PGPORT}/".format_map(os.environ) + database
        self.env = self.package.env | {
            "PGUSER": "shop",
            "PGDATABASE": database,
            "DATABASE_URL": url,
            "BANK_URL": bank_url,
        }

    def start(self, command: str, **variables: str) -> Process:
        return Process([self.package.driver, command, self.name], self.env | variables)

    def serve(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.env["PORT"] = str(self.port)
        self.server = self.start("serve")
        try:
            wait_for(self._listens, "the server to listen")
        except BaseException:
            self.server.kill()
            raise

    def _listens(self) -> bool:
        assert self.server.popen.poll() is None, "the server has exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
