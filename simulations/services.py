"""A throwaway PostgreSQL cluster and a running service, both on loopback, for tests and drills."""

import os
import random
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
import psycopg

POSTGRES_PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
"""Where Debian puts the server's programs."""


class Postgres:
    def __init__(self, folder, fsync):
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        self.port = _lasting_port()
        self._folder, self._made, self._fsync = Path(folder), 0, fsync
        self._run("initdb", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-sync")

    def start(self):
        options = (
            f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories='' -c fsync={self._fsync}"
        )
        self._run("pg_ctl", "start", "--wait", "--log", self._folder / "log", "-o", options)

    def crash(self):
        """Stop without a checkpoint, so that the next start has to recover from the log."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self):
        """The URL of an empty schema, which is much quicker to make than a whole database."""
        self._made += 1
        url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA cat{self._made}")
        return f"{url}?options=-csearch_path%3Dcat{self._made}"

    def _run(self, program, *arguments):
        command = [POSTGRES_PROGRAMS / program, "--pgdata", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)


def _lasting_port():
    """A free port below those that the system gives to clients, one of which could otherwise take
    it while the server is down."""
    for port in random.SystemRandom().sample(range(20_000, 32_000), 20):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("found no free port")


@contextmanager
def postgres(fsync=True):
    """Without `fsync`, commits still outlive a crash of the server, but not of the machine."""
    with tempfile.TemporaryDirectory() as folder:
        cluster = Postgres(folder, fsync)
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.crash()


class Running(NamedTuple):
    address: str
    credential: str
    process: subprocess.Popen
    log: Path

    def workers(self):
        """The processes that have started to serve, and are alive."""
        started = re.findall(
            r'(\d+), "message": "Application startup complete', self.log.read_text()
        )
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if str(child.pid) in started and _is_alive(child)]


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def serving(*options):
    """`cat-engine serve` on a free port, with a new credential."""
    return running("cat_engine", "serve", "--port", 0, "--new-credential", *options)


@contextmanager
def running(module, *arguments):
    """A program that prints its address and its credential, and then answers at /health."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with (
        tempfile.NamedTemporaryFile("a") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            lines = [process.stdout.readline().split() for _ in range(2)]
            if not all(lines):
                raise RuntimeError(f"{module} did not start: {Path(log.name).read_text()}")
            service = Running(lines[0][-1], lines[1][-1], process, Path(log.name))
            wait_for(lambda: _is_healthy(service.address))
            yield service
        finally:
            process.terminate()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for the service")
        time.sleep(0.1)


def _is_healthy(address):
    with suppress(httpx.TransportError):
        return httpx.get(f"{address}/health", trust_env=False).is_success
