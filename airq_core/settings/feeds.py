"""The `[feeds]` table."""

import ssl
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, FilePath, HttpUrl

from airq_core.settings.section import SettingsSection


def _normalize_http_url(text: str) -> str:
    """Return `text` without trailing slashes, or raise ValueError if it is not an HTTP or HTTPS URL."""
    try:
        HttpUrl(text)
    except ValueError:
        raise ValueError("must be an address that starts with http:// or https://") from None
    return text.strip().rstrip("/")


def _validate_ca_bundle(path: Path) -> Path:
    """Return `path`, or raise ValueError if it is not a readable file of PEM certificates."""
    try:
        ssl.create_default_context(cafile=path)
    except OSError:
        raise ValueError("must be a readable file of PEM certificates. `openssl x509 -in FILE` converts one") from None
    return path


HttpUrlString = Annotated[str, AfterValidator(_normalize_http_url)]
CaBundlePath = Annotated[FilePath, AfterValidator(_validate_ca_bundle)]


class FeedSettings(SettingsSection):
    enabled: bool = Field(
        True, description="Fetch observations from CNEMC and its archive. If false, they must be imported."
    )
    cnemc_url: HttpUrlString = Field("https://air.cnemc.cn:18007", description="CNEMC's real-time platform.")
    archive_url: HttpUrlString = Field(
        "https://quotsoft.net/air/data", description="The base URL of the archive's daily files."
    )
    backfill_days: int = Field(1096, ge=0, le=5000, description="How many days of observations and weather to fill.")
    backfill_days_per_run: int = Field(400, ge=1, le=5000, description="The most archive files that one run requests.")
    timeout_seconds: float = Field(60, gt=0, le=600, description="The longest that one whole request may take.")
    retries: int = Field(2, ge=0, le=5, description="How often a request is retried after a transient failure.")
    pause_seconds: float = Field(1, ge=0, le=60, description="The delay between two requests to one service.")
    ca_bundle: CaBundlePath | None = Field(
        None, description="A PEM file of certificates to trust in addition to the default ones."
    )
