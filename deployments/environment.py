"""Prefect's settings for one installation. Prefect reads them on import, so this module does not import it."""

import os
from pathlib import Path
from urllib.request import getproxies_environment

import requests
from filelock import FileLock, Timeout

from airq_core.settings.root import Settings

AUTH_USERNAME = "airq"


def ensure_prefect_home(settings: Settings) -> Path:
    """Return this installation's Prefect directory, creating it if necessary."""
    directory = settings.home / "prefect"
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def build_client_environment(settings: Settings, api_url: str | None) -> dict[str, str]:
    """Build the environment variables for a Prefect client of `api_url`, or of no server if it is None.

    They disable telemetry, temporary servers and Prefect's console logs; its logs still reach the UI. The password is
    not included for a server that PREFECT_API_URL names. Loopback addresses and `service.host` bypass any proxy.
    """
    variables = {
        "PREFECT_HOME": str(ensure_prefect_home(settings)),
        "PREFECT_API_URL": api_url or "",
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
        "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
        "PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW": "ignore",
    }
    if get_auth_string(settings) and api_url != get_configured_api_url():
        variables["PREFECT_API_AUTH_STRING"] = get_auth_string(settings)
    return variables | build_no_proxy_environment("127.0.0.1", "localhost", "::1", settings.service.host)


def build_no_proxy_environment(*hosts: str) -> dict[str, str]:
    """Build the `no_proxy` variables with `hosts` appended, or none if every host already bypasses the proxy."""
    no_proxy = ",".join(filter(None, [getproxies_environment().get("no"), *hosts]))
    return {} if no_proxy.startswith("*,") else {"no_proxy": no_proxy, "NO_PROXY": no_proxy}


def get_auth_string(settings: Settings) -> str:
    """Return `user:password` for the embedded server, or an empty string if no password is set."""
    return f"{AUTH_USERNAME}:{settings.service.password.get_secret_value()}" if settings.service.password else ""


def get_configured_api_url() -> str | None:
    """Return the API URL in PREFECT_API_URL, by which users select an external server, or None if it is unset."""
    return os.environ.get("PREFECT_API_URL") or None


def get_server_lock(settings: Settings) -> FileLock:
    """Return the file lock that is held while the embedded server runs. It is released when its holder exits."""
    return FileLock(ensure_prefect_home(settings) / "server.lock")


def get_api_url_path(settings: Settings) -> Path:
    """Return the path of the file that holds the running embedded server's API URL."""
    return ensure_prefect_home(settings) / "server.url"


def find_embedded_api_url(settings: Settings) -> str | None:
    """Return the API URL of this installation's embedded server, or None if it is not running.

    The lock is checked, and not the port, because another installation's server may have taken the port.
    """
    try:
        with get_server_lock(settings).acquire(blocking=False):
            return None
    except Timeout:
        path = get_api_url_path(settings)
        return path.read_text() if path.exists() else None


def is_server_reachable(api_url: str) -> bool:
    """Return whether the health endpoint under `api_url` responds with a status below 500."""
    with requests.Session() as session:
        session.trust_env = api_url == get_configured_api_url()
        try:
            return session.get(f"{api_url.rstrip('/')}/health", timeout=5).status_code < 500
        except requests.RequestException:
            return False
