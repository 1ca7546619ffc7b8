"""Escaping for database URLs, which SQLAlchemy splits at `@` and `?` and then percent-decodes."""

import re
from pathlib import Path

# Only these are escaped, because `urllib.parse.quote` does not round-trip a file name that is not UTF-8.
# Prefect substitutes `${...}` in its database URL.
_PATH_ESCAPES = str.maketrans({"%": "%25", "?": "%3F", "$": "%24"})
# Every libpq parameter has at least four letters. If the pattern is part of a password, `@host/` follows it.
_QUERY_START = re.compile(r"\?[a-z_]{4,}=(?![^&]*@[^@&=]*/)")


def build_sqlite_url(path: Path, scheme: str = "sqlite") -> str:
    """Return the URL that SQLAlchemy parses back to exactly `path`."""
    return f"{scheme}:///{str(path).translate(_PATH_ESCAPES)}"


def escape_at_signs(url: str) -> str:
    """Percent-encode each `@` in a server's URL except the one that precedes the host.

    SQLAlchemy ends the password at its first `@`, so the rest of the password would become the host name.
    """
    query = _QUERY_START.search(url)
    location = url[: query.start()] if query else url
    host_separator = location.rfind("@", 0, max(location.rfind("/"), 0))
    if host_separator < 0:  # the URL has no database name, or no credentials
        host_separator = location.rfind("@")
    if host_separator < 0:
        return url.replace("@", "%40")
    return "@".join(part.replace("@", "%40") for part in (url[:host_separator], url[host_separator + 1 :]))
