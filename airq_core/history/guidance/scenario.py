"""A view of `Guidance` whose values after an origin are altered by a `Scenario`. The blocks are never changed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.domain.scenario import Scenario
from airq_core.domain.variables import Resolution
from airq_core.history.guidance import Guidance, get_ensemble_name
from airq_core.history.guidance.blocks import DAY_SECONDS, STEP_SECONDS, GuidanceKind, to_seconds
from airq_core.history.guidance.resampling import WIND_SPEED_BY_DIRECTION
from airq_core.history.guidance.source import GuidanceSource, Origins
from airq_core.tabular.schemas import to_beijing_times

# A source's bias is removed by its own mean over the last days, which needs this many of them.
MIN_PAST_DAYS = 2
PAST_LEADS = range(-30, 0)


def apply_scenario(guidance: Guidance, scenario: Scenario, origin: datetime) -> Guidance:
    """Return `guidance` as it would be under `scenario`, for valid times after `origin`.

    With `scenario.source`, the forecasts of all other sources of its kind are dropped. Observed weather stays. Weather
    that has under `MIN_PAST_DAYS` of past forecasts could not stand alone, so it replaces the others' values instead.
    """
    blocks = guidance.blocks
    is_chosen = [get_ensemble_name(layout.source) == scenario.source for layout in blocks.layouts]
    chosen = Guidance(blocks.select_blocks(blocks.map_layouts(is_chosen)), guidance.end, guidance.live_origin)
    if chosen.weather_source_names and _count_past_days(chosen, origin) < MIN_PAST_DAYS:
        return _ScenarioGuidance(blocks, guidance.end, guidance.live_origin, scenario, origin, chosen.weather)
    chosen_kinds = {layout.kind for layout in compress(blocks.layouts, is_chosen)}
    is_same_kind = blocks.map_layouts([layout.kind in chosen_kinds for layout in blocks.layouts])
    is_dropped = is_same_kind & blocks.is_forecast & ~blocks.map_layouts(is_chosen)
    return _ScenarioGuidance(blocks.select_blocks(~is_dropped), guidance.end, guidance.live_origin, scenario, origin)


def list_forecast_sources(guidance: Guidance, origin: datetime) -> list[str]:
    """Return the sorted names of the weather and pollutant sources that had a forecast at `origin`."""
    sources = [(name, guidance.get_weather_source(name)) for name in guidance.weather_source_names]
    sources += [(name, guidance.get_pollutant_source(name)) for name in guidance.pollutant_source_names]
    return sorted({get_ensemble_name(name) for name, source in sources if source.find_places_with_forecast(origin)})


def _count_past_days(guidance: Guidance, origin: datetime) -> int:
    """Count the days among `PAST_LEADS` before `origin` for which `guidance` has any weather."""
    values = guidance.weather.get_values([origin], guidance.places, PAST_LEADS, "daily")
    return int(np.isfinite(values).any(axis=(0, 1, 3)).sum())


@dataclass(frozen=True, eq=False)
class _ScenarioGuidance(Guidance):
    """Guidance whose sources are `_ScenarioSource`s."""

    scenario: Scenario = field(default_factory=Scenario)
    scenario_origin: datetime = datetime.max
    replacement_weather: GuidanceSource | None = None

    def _build_source(self, kind: GuidanceKind, names: set[str]) -> GuidanceSource:
        source = super()._build_source(kind, names)
        replacement = self.replacement_weather if kind == "weather" else None
        return _ScenarioSource(
            **vars(source), scenario=self.scenario, scenario_origin=self.scenario_origin, replacement=replacement
        )


@dataclass(frozen=True, eq=False)
class _ScenarioSource(GuidanceSource):
    """A source that shifts and scales its values after `scenario_origin`. Pollutant forecasts are only shifted."""

    scenario: Scenario
    scenario_origin: datetime
    replacement: GuidanceSource | None  # gives the values in place of this source, where both have one

    def get_values(
        self, origins: Origins, places: Sequence[str], leads: Sequence[int] | NDArray, resolution: Resolution
    ) -> NDArray:
        """Return the values under the scenario. Today's daily value changes in proportion to its remaining hours."""
        origin_times = to_beijing_times(origins)
        values = self._stored.get_values(origin_times, places, leads, resolution)
        step_seconds = STEP_SECONDS[resolution]
        step_numbers = to_seconds(origin_times)[:, None] // step_seconds + np.asarray(leads)
        period_ends = (step_numbers + (resolution == "daily")) * step_seconds
        future_fractions = np.clip((period_ends - to_seconds(self.scenario_origin)) / step_seconds, 0, 1)
        is_affected = future_fractions.any(axis=1)  # [origin]
        original = values[is_affected]

        def read_shifted(day_count: int) -> NDArray:
            """Return the values of `day_count` days earlier, or the unshifted ones where those are missing."""
            if not (day_count or self.replacement):
                return original
            shifted_leads = np.asarray(leads) - day_count * DAY_SECONDS // step_seconds
            shifted = self._read_replaced(origin_times[is_affected], places, shifted_leads, resolution)
            return np.where(np.isnan(shifted) | np.isnan(original), original, shifted)

        # A shift by part of a day would move noon into the night, so the two nearest whole days are interpolated.
        day_count, extra_hours = divmod(self.scenario.shift_hours, 24)
        altered = read_shifted(day_count)
        if extra_hours:
            altered = self._interpolate_values(altered, read_shifted(day_count + 1), np.array(extra_hours / 24))
        is_wind_speed = np.isin(self.field_axis, list(WIND_SPEED_BY_DIRECTION.values()))
        altered = altered * np.where(is_wind_speed, self.scenario.wind_factor, 1)
        values[is_affected] = self._interpolate_values(original, altered, future_fractions[is_affected, None, :, None])
        return values

    @property
    def _stored(self) -> GuidanceSource:
        """This source without the scenario."""
        return GuidanceSource(self.kind, self.names, self._blocks, self._end, self._live_origin)

    def _read_replaced(
        self, origins: pd.DatetimeIndex, places: Sequence[str], leads: NDArray, resolution: Resolution
    ) -> NDArray:
        """Return the stored values, overwritten by those that `replacement` had at `scenario_origin`."""
        values = self._stored.get_values(origins, places, leads, resolution)
        if self.replacement:
            step_seconds = STEP_SECONDS[resolution]
            offsets = to_seconds(origins) // step_seconds - to_seconds(self.scenario_origin) // step_seconds
            for origin_values, offset in zip(values, offsets, strict=True):
                (new_values,) = self.replacement.get_values([self.scenario_origin], places, leads + offset, resolution)
                np.copyto(origin_values, new_values, where=np.isfinite(new_values))
        return values

    def _interpolate_values(self, start: NDArray, end: NDArray, fraction: NDArray) -> NDArray:
        """Move [..., field] values by `fraction` from `start` to `end`. Directions turn through the smaller angle."""
        is_direction = np.isin(self.field_axis, list(WIND_SPEED_BY_DIRECTION))
        changes = np.where(is_direction, (end - start + 180) % 360 - 180, end - start)
        values = start + fraction * changes
        return np.where(is_direction, values % 360, values)
