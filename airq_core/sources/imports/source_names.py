"""Matching of a file's model names to the stored guidance sources, so that one source is never stored twice."""

import re
from collections.abc import Iterable

from airq_core.settings.weather import CAMS_SOURCE
from airq_core.sources.files.row_batch import RowBatch
from airq_core.sources.open_meteo.products import SERVICE_NAME as OPEN_METEO

_SEPARATOR = re.compile(r"(?<!\d)[\s_-]+|[\s_-]+(?!\d)")  # not between digits: v1-2 and v12 are distinct


class SourceNames:
    """Maps names that differ only in case or separators to one source name.

    >>> names = SourceNames(["wrf-chem"])
    >>> [names.resolve_name(name) for name in ("open-meteo", "openmeteo", "wrf_chem", "cmaq 5", "cmaq5")]
    ['Open-Meteo', 'Open-Meteo', 'wrf-chem', 'cmaq 5', 'cmaq 5']
    """

    def __init__(self, stored_names: Iterable[str]) -> None:
        self._feed_names = {_normalize_name(name): name for name in (OPEN_METEO, CAMS_SOURCE)}
        self._stored_names = sorted(stored_names)
        self._names_by_key = {_normalize_name(name): name for name in self._stored_names}

    def resolve_name(self, name: str) -> str:
        """Return a feed's name, else a stored name (an exact match first), else the first spelling that was seen."""
        key = _normalize_name(name)
        if key in self._feed_names:
            return self._feed_names[key]
        return name if name in self._stored_names else self._names_by_key.setdefault(key, name)

    def resolve_rows(self, rows: RowBatch) -> RowBatch:
        """Return forecasts under their resolved source names, and any other rows unchanged."""
        if rows.issued_at is None:
            return rows
        return rows.relabel_series(key._replace(source=self.resolve_name(key.source)) for key in rows.series)


def _normalize_name(name: str) -> str:
    """Return `name` in lower case, without the spaces, hyphens and underscores that are not between digits."""
    return _SEPARATOR.sub("", name.lower())
