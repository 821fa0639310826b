"""Running the service. Workers are spawned, never forked, and read their tests from the store."""

import gc
import ipaddress
import logging.config
import os
import re
import signal
import socket
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import uvicorn
from fastapi import FastAPI
from threadpoolctl import threadpool_limits
from uvicorn.supervisors import Multiprocess

from cat_engine.api.designs import AdaptiveTest
from cat_engine.api.sessions import open_store
from cat_engine.errors import InputError
from cat_engine.server import logs, metrics
from cat_engine.server.app import app_for
from cat_engine.server.operating import LostTime, restore_everyone
from cat_engine.server.origins import read_origins
from cat_engine.server.service import Service, offered
from cat_engine.spec import explained
from cat_engine.store import Store
from cat_engine.store.offers import Names
from cat_engine.store.service import new_secret

CREDENTIAL_VARIABLE = "CAT_ENGINE_CREDENTIAL"


class Options(NamedTuple):
    db: str | None = None
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    new_credential: bool = False
    restore_time: tuple[float, str] | None = None
    """Seconds lost to an outage and the reason, restored before any request is served."""
    origins: tuple[str, ...] = ()
    """The sites whose pages may call the service."""


def serve(
    tests: Iterable[AdaptiveTest], options: Options, ready: Callable[[str, str | None], None]
) -> None:
    """Serve until SIGINT or SIGTERM. `ready` gets the address, and the credential if it is new."""
    logging.config.dictConfig(logs.CONFIG)
    origins = read_origins(options.origins)
    # Take the port first: a new credential is shown only once, so a failed start must make none.
    with listen(options.host, options.port) as listener:
        with open_store(options.db) as store:
            offers = offered(store, tests)
            if options.restore_time:
                _restore(store, *options.restore_time)
            store.tokens.drop_expired()
            credential = _credential(store, options.new_credential)
        host, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(host).is_loopback:
            warnings.warn("this is plain HTTP: put a proxy that adds TLS in front", stacklevel=2)
        ready(f"http://{f'[{host}]' if ':' in host else host}:{port}", credential)
        run(partial(_worker, options.db, offers, origins), listener, options.workers)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host or "127.0.0.1", port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from None


def run(factory: Callable[[], FastAPI], listener: socket.socket, workers: int) -> None:
    """Requests under way are finished before it returns. A worker that dies is replaced."""
    config = uvicorn.Config(
        factory,
        factory=True,
        workers=workers,
        log_config=logs.CONFIG,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=75,  # Longer than a proxy's, so that it never sends on a closed one.
        timeout_graceful_shutdown=20,
        timeout_worker_healthcheck=15,
    )
    if workers > 1:
        with metrics.shared_by_workers():
            Multiprocess(config, [listener]).run()
        return
    # Once it has shut down, uvicorn raises the signal again.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _worker(db: str | None, offers: tuple[Names, ...], origins: tuple[str, ...]) -> FastAPI:
    threadpool_limits(1)  # Requests are the parallel work; a session's matrices are tiny.
    app = app_for(Service(partial(open_store, db), offers), origins)
    # Every request waits while the garbage collector runs, so give it less to do, less often.
    gc.freeze()
    gc.set_threshold(5_000)
    return app


def _restore(store: Store, seconds: float, reason: str) -> None:
    with explained("`restore_time=`"):
        lost = LostTime(seconds=seconds, reason=reason)
    restore_everyone(store, lost)


def _credential(store: Store, renew: bool) -> str | None:
    """Make sure that there is one, and return it if nobody knows it yet."""
    if given := os.environ.get(CREDENTIAL_VARIABLE):
        if renew:
            raise InputError(f"{CREDENTIAL_VARIABLE} is set: change it to get a new credential")
        if not re.fullmatch(r"[\w.~-]{32,200}", given, re.ASCII):
            raise InputError(f"{CREDENTIAL_VARIABLE} needs 32 to 200 random letters and digits")
        store.tokens.set_credential(given)
    elif renew or not store.tokens.has_credential():
        store.tokens.set_credential(secret := new_secret())
        return secret
    return None
