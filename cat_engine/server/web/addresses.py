"""The address at which candidates reach a service that listens on every network."""

import ipaddress
import socket
from urllib.parse import urlsplit

import psutil


def reachable(listening: str) -> list[str]:
    """`http://0.0.0.0:8000` as this machine's own addresses, the likeliest first."""
    parts = urlsplit(listening)
    own = ipaddress.ip_address(parts.hostname or "")
    if not own.is_unspecified:
        return [listening]
    family = socket.AF_INET if own.version == 4 else socket.AF_INET6
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    hosts = [
        ipaddress.ip_address(entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in up and entry.family == family
    ]
    # The system lists the machine's own adapters before those of containers and tunnels.
    shared = [host for host in hosts if not (host.is_loopback or host.is_link_local)]
    form = "http://{}:{}" if own.version == 4 else "http://[{}]:{}"
    return [form.format(host, parts.port) for host in shared or hosts] or [listening]
