"""Network addresses: those that the servers listen on, and those in the headers of requests."""

import socket
from collections.abc import Mapping
from ipaddress import ip_address

from airq_core.errors import AirqError


def is_loopback(host: str | None) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address."""
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def has_loopback_host(headers: Mapping[str, str]) -> bool:
    """Return whether the Host header is a loopback address. A DNS-rebinding request has the other site's name there."""
    host = headers.get("host", "")
    hostname, _, port = host.rpartition(":")
    return is_loopback((hostname if port.isdigit() else host).strip("[]").lower())


def has_foreign_origin(headers: Mapping[str, str]) -> bool:
    """Return whether there is an Origin header whose host and port differ from the Host header."""
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def open_listening_socket(host: str, port: int, settings_table: str) -> socket.socket:
    """Open a TCP socket that listens on `host` and `port`, or raise an AirqError that names `settings_table`."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        advice = f"Stop what uses it, or change {settings_table}.host or {settings_table}.port in airq.toml."
        raise AirqError(f"Cannot listen on port {port} of {host}: {cause}. {advice}") from None


def find_free_port() -> int:
    """Return a TCP port that is currently unused on 127.0.0.1."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def build_local_url(host: str, port: int) -> str:
    """Build the URL at which this machine reaches a server on `host` and `port`. A wildcard host becomes loopback."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
