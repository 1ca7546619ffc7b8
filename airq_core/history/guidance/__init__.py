"""Guidance, which is other systems' forecasts of weather or pollutants, as it was known at each origin.

Readers select a `GuidanceSource` from a `Guidance` and query it. The other modules of this package implement that:
`blocks` holds the values, `tables` converts them from and to DataFrames, `search` finds the latest value as of an
origin, `resampling` changes its time step, and `ages` measures how old it is.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

import numpy as np
import pandas as pd

from airq_core.domain.variables import MEMBER_SUFFIX
from airq_core.history.guidance.blocks import GUIDANCE_FIELDS, PLAIN_CODEC, BlockSet, GuidanceKind, to_seconds
from airq_core.history.guidance.source import GuidanceSource
from airq_core.history.guidance.tables import decode_table, encode_table

__all__ = ["GUIDANCE_FIELDS", "Guidance", "GuidanceSource", "get_ensemble_name"]


def get_ensemble_name(source: str) -> str:
    """Return the name of `source` without the suffix of an ensemble member."""
    return MEMBER_SUFFIX.sub("", source)


@dataclass(frozen=True, eq=False)
class Guidance:
    """Everything that all sources had issued by `end`. Values stay encoded until a query needs them.

    >>> issues = {"issued_at": pd.to_datetime(["2024-01-01T08:00", "2024-01-01T20:00"]), "temperature": [3.0, -5.0]}
    >>> day = {"city": "北京", "source": "wrf", "resolution": "daily", "valid_at": datetime(2024, 1, 2)}
    >>> guidance = Guidance.from_table(pd.DataFrame(day | issues))
    >>> origins = pd.to_datetime(["2024-01-01T07:00", "2024-01-01T17:00", "2024-01-01T20:00"])
    >>> guidance.weather.get_values(origins, ["北京"], [1], "daily")[:, 0, 0, 0].tolist()
    [nan, 3.0, -5.0]

    Attributes:
        blocks: The encoded values, in ascending order of issue time. Only this package and the store read them.
        end: The latest issue time that any origin may read.
        live_origin: The origin of a live forecast, which is made at `end`, after its origin. This origin and later
            ones read everything that was issued by `end`.
    """

    blocks: BlockSet = field(default_factory=BlockSet)
    end: datetime = datetime.max
    live_origin: datetime | None = None

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        """Build guidance from a table in the guidance layout of `airq_core.tabular.schemas`.

        Values are rounded as the store rounds them, so that a forecast does not depend on where its guidance came from.
        """
        blocks = encode_table(table, PLAIN_CODEC)
        return cls(blocks.select_blocks(np.argsort(blocks.headers["issued_at"], kind="stable")))

    @property
    def weather(self) -> GuidanceSource:
        """All weather sources merged, observed weather included. The latest issue gives each value."""
        names = {layout.source for layout in self.blocks.layouts if layout.kind == "weather"}
        return self._build_source("weather", names)

    def get_weather_source(self, name: str) -> GuidanceSource:
        """Return the weather from the source `name` alone. An absent source gives NaN for every query."""
        return self._build_source("weather", {name})

    def get_pollutant_source(self, name: str) -> GuidanceSource:
        """Return the pollutant forecasts of the source `name`. An absent source gives NaN for every query."""
        return self._build_source("pollutants", {name})

    def group_forecast_sources(self, kind: GuidanceKind, max_member_number: int) -> dict[str, list[GuidanceSource]]:
        """Return the sources that have issued forecasts of `kind`, by name, with an ensemble's members in one list.

        The members of the ensemble `ens` are the sources `ens-m01`, `ens-m02` and so on, up to `max_member_number`.
        """
        layout_indices = np.unique(self.blocks.headers["layout"][self.blocks.is_forecast])
        layouts = [self.blocks.layouts[index] for index in layout_indices]
        groups: dict[str, list[GuidanceSource]] = {}
        for name in sorted({layout.source for layout in layouts if layout.kind == kind}):
            suffix = MEMBER_SUFFIX.search(name)
            if not suffix or int(suffix[1]) <= max_member_number:
                groups.setdefault(get_ensemble_name(name), []).append(self._build_source(kind, {name}))
        return groups

    def list_observed_weather(self) -> list[GuidanceSource]:
        """Return each source of observed weather or reanalysis: the rows that were issued after their period ended."""
        observed = Guidance(self.blocks.select_blocks(~self.blocks.is_forecast), self.end)
        return [observed.get_weather_source(name) for name in observed.weather_source_names]

    def list_places_between(self, first: datetime, last: datetime) -> list[str]:
        """Return the sorted places that have guidance or observed weather for any time from `first` to `last`."""
        headers = self.blocks.headers
        overlaps = (headers["last_valid_at"] >= to_seconds(first)) & (headers["first_valid_at"] <= to_seconds(last))
        return self.blocks.select_blocks(overlaps).list_place_names()

    @property
    def weather_source_names(self) -> list[str]:
        """The sorted names of the sources that have issued weather."""
        return self.blocks.list_source_names("weather")

    @property
    def pollutant_source_names(self) -> list[str]:
        """The sorted names of the sources that have issued pollutant forecasts."""
        return self.blocks.list_source_names("pollutants")

    @property
    def places(self) -> list[str]:
        """The sorted names of the places that have any guidance."""
        return self.blocks.list_place_names()

    @property
    def issue_count(self) -> int:
        """The approximate number of issues, counted for each place, as a measure of the amount of training data.

        A series with another issue time for each step, such as observed weather, counts once for every 240 steps.
        """
        return len(self.blocks)

    def until(self, origin: datetime) -> Self:
        """Return the guidance that `origin` may read. The values are shared, not copied."""
        if self.live_origin is not None and origin >= self.live_origin:
            return self
        end = min(origin, self.end)
        block_count = bisect_right(self.blocks.headers["issued_at"], to_seconds(end))
        return replace(self, blocks=self.blocks.select_blocks(slice(block_count)), end=end, live_origin=None)

    def select_places(self, places: Sequence[str]) -> Self:
        """Return the guidance for `places` only."""
        return replace(self, blocks=self.blocks.select_blocks(self.blocks.find_place_indices(places) >= 0))

    def table(self) -> pd.DataFrame:
        """Return every issue as rows in the guidance layout, at about 100 times the memory of stored guidance."""
        table = decode_table(self.blocks)
        return table[table["issued_at"] <= self.end].reset_index(drop=True)

    def compute_fingerprint(self) -> bytes:
        """Return bytes that change whenever the content does, whatever the order in which it was saved or loaded."""
        return self.blocks.compute_checksums().tobytes()

    def _build_source(self, kind: GuidanceKind, names: set[str]) -> GuidanceSource:
        return GuidanceSource(kind, frozenset(names), self.blocks, self.end, self.live_origin)
