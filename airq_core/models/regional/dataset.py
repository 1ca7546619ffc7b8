"""The training data: a random sample of past origins and places, with their features and the observed outcomes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import RESOLUTIONS, Resolution
from airq_core.errors import InsufficientDataError
from airq_core.history import History, Panel
from airq_core.i18n.messages import Message
from airq_core.models.regional.axes import DAILY_LEADS, HOURLY_LEADS, STEPS_BY_RESOLUTION, to_logs
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.guidance import GuidanceFeatures, GuidanceReader
from airq_core.models.regional.features.guidance_fields import WEATHER_SOURCE
from airq_core.models.regional.features.guidance_layout import GuidanceLayout, select_layout
from airq_core.models.regional.features.observed import ObservedFeatures, compute_observed_rows
from airq_core.models.regional.features.spatial import SpatialKernels
from airq_core.models.regional.features.weather.estimation import estimate_weather_skill
from airq_core.models.regional.features.weather.skill import WeatherSkill
from airq_core.models.regional.row_arrays import RowArrays, RowBuffer


@dataclass(frozen=True)
class Examples(RowArrays):
    """The training rows, in ascending order of origin."""

    features: ObservedFeatures
    targets: NDArray  # [row, step, pollutant] observed logs; NaN where missing or not forecastable


@dataclass(frozen=True)
class GuidanceExamples(RowArrays):
    """The guidance of the training rows that have any at one resolution."""

    features: GuidanceFeatures
    example_index: NDArray  # [row] ascending index into `Examples`


@dataclass(frozen=True)
class TrainingData:
    """Everything that one fit learns from. Floating-point arrays are float16."""

    examples: Examples
    guidance: Mapping[Resolution, GuidanceExamples]
    layouts: Mapping[Resolution, GuidanceLayout]
    weather_skills: Mapping[Resolution, WeatherSkill]
    reads_hours: bool  # whether any place has enough hourly observations
    ignored_inputs: tuple[str, ...] = ()  # the fields of `ObservedFeatures` that have been set to zero

    def truncate_at(self, end: datetime) -> Self:
        """Keep the rows whose origin is before the date of `end`, and hide the targets observed after `end`.

        All other arrays are views. The weather is not truncated, so the skill of its sources is that of the whole
        history. A resolution with too few remaining rows loses its guidance.

        Raises:
            InsufficientDataError: If too few rows remain.
        """
        row_count = int(np.searchsorted(self.examples.features.origin, np.datetime64(end, "D")))
        if row_count < CONFIG.dataset.min_rows:
            raise _create_insufficient_rows_error(row_count)
        examples = self.examples.select_rows(slice(row_count))
        origins = examples.features.origin[:, None]
        observed_at = np.hstack([origins + HOURLY_LEADS, origins.astype("M8[D]") + DAILY_LEADS + 1])
        targets = np.where((observed_at <= np.datetime64(end))[..., None], examples.targets, np.nan)
        guidance = {}
        for resolution, guidance_examples in self.guidance.items():
            guided_row_count = (guidance_examples.example_index < row_count).sum()
            if guided_row_count >= CONFIG.dataset.min_rows:
                guidance[resolution] = guidance_examples.select_rows(slice(guided_row_count))
        return replace(self, examples=replace(examples, targets=targets), guidance=guidance)

    def count_days_and_places(self) -> tuple[int, int]:
        """Return the number of distinct origin dates, and the number of distinct places."""
        features = self.examples.features
        return len(np.unique(features.origin.astype("M8[D]"))), len(np.unique(features.place_index))

    def zero_unlearnable_inputs(self) -> Self:
        """Return a copy with zeros for the inputs that it has too few days or places to learn, in `ignored_inputs`."""
        day_count, place_count = self.count_days_and_places()
        is_short = day_count < CONFIG.dataset.min_days_for_season
        is_narrow = place_count < CONFIG.dataset.min_places_for_position
        names = []
        if is_short:
            names.append("season_phase")
        if is_narrow:
            names.append("position")
        if place_count == 1:
            names.append("sector_means")
        if is_short and is_narrow:
            names += ["mean_level", "diurnal_change", "mean_absolute_anomaly"]
        return replace(self, examples=self.examples.zero_fields(names), ignored_inputs=tuple(names))


@dataclass(frozen=True)
class _OriginBatch:
    """The origins and places that were sampled from a few consecutive days."""

    origins: NDArray  # [origin] datetime64[h], ascending
    place_indices: NDArray  # [origin, selected place]
    reads_guidance: NDArray  # [origin] mask; all False if no place has guidance


def sample_training_data(history: History, seed: int) -> TrainingData:
    """Sample origins and places from the last `max_days` of `history`, and compute their features and targets.

    The sample, and the random gaps in its features, depend only on `seed` and `history`.

    Raises:
        InsufficientDataError: If that period has no observations.
    """
    config = CONFIG.dataset
    rng = np.random.default_rng([history.end.toordinal(), seed])
    kernels = SpatialKernels.from_history(history)
    reads_hours = any(
        history.count_observed_days(city, "hourly", config.max_days) >= config.min_days for city in history.cities
    )
    midnights, is_reporting = _find_reporting_days(history)
    readers = _create_guidance_readers(history, reads_hours)

    example_buffer: RowBuffer[Examples] = RowBuffer()
    guidance_buffers = {reader.resolution: RowBuffer[GuidanceExamples]() for reader in readers}
    for batch in _sample_origin_batches(history, midnights, is_reporting, reads_hours, rng):
        examples = _compute_examples(history, kernels, batch, reads_hours, rng)
        has_target = np.isfinite(examples.targets).any(axis=(1, 2))
        example_indices = example_buffer.row_count + np.cumsum(has_target) - 1
        for reader in readers:
            if batch.reads_guidance.any():
                guidance_buffers[reader.resolution].append_rows(
                    _compute_guidance_examples(reader, kernels, batch, examples, example_indices, rng)
                )
        example_buffer.append_rows(examples.cast_floats(np.float16).select_rows(has_target))

    all_examples = example_buffer.pop_rows()
    if all_examples is None:
        raise _create_insufficient_rows_error(0)
    guidance = {resolution: rows for resolution, buffer in guidance_buffers.items() if (rows := buffer.pop_rows())}
    layouts = {reader.resolution: reader.layout for reader in readers}
    skills = {reader.resolution: reader.skill for reader in readers}
    return TrainingData(all_examples, guidance, layouts, skills, reads_hours)


def _find_reporting_days(history: History) -> tuple[NDArray, NDArray]:
    """Find the dates in the training period on whose previous day any place has a daily observation.

    Returns:
        Their midnights as datetime64[h], and the [date, place] mask of the places that have one.
    """
    dates = np.arange(-min(CONFIG.dataset.max_days, len(history.daily.values)), 0) + np.datetime64(history.end, "D")
    previous_day = _gather_values(history.daily, dates[:, None] - 1, np.arange(len(history.cities)))
    is_reporting = np.isfinite(previous_day).any(axis=-1)
    has_reports = is_reporting.any(axis=1)
    return dates[has_reports].astype("M8[h]"), is_reporting[has_reports]


def _create_guidance_readers(history: History, reads_hours: bool) -> list[GuidanceReader]:
    """Create a reader for each resolution that is trained and has usable guidance."""
    readers = []
    for resolution in RESOLUTIONS:
        if (reads_hours or resolution == "daily") and (layout := select_layout(history.guidance, resolution)):
            skill = estimate_weather_skill(history, layout.get(WEATHER_SOURCE, ()), resolution)
            readers.append(GuidanceReader(history, resolution, layout, skill))
    return readers


def _sample_origin_batches(
    history: History, midnights: NDArray, is_reporting: NDArray, reads_hours: bool, rng: np.random.Generator
) -> Iterator[_OriginBatch]:
    """Yield random origins on the dates of `midnights`, and random places for each, in batches of `batch_days`.

    Places that are set in the [date, place] mask `is_reporting` are selected first.
    """
    config = CONFIG.dataset
    place_count = len(history.cities)
    batches = _sample_date_batches(midnights, rng)
    rows_per_day = min(config.max_rows // max(sum(map(len, batches)), 1), config.max_rows_per_day)
    hourly_origins_per_day = min(
        rows_per_day // min(place_count, config.min_places_per_origin), config.max_origins_per_day
    )
    guided_origins_per_day = max(config.max_guidance_reads_per_day // place_count, 1)
    for date_indices in batches:
        first_midnight, last_midnight = midnights[date_indices[[0, -1]]].tolist()
        has_hours = reads_hours and history.hourly.start <= last_midnight
        origins_per_day = hourly_origins_per_day if has_hours else 1
        # All dates share the hour of their first guided origin, so that one day's read is the next day's earlier issue.
        hour_priorities = rng.random((len(date_indices), 24))
        hour_priorities[:, rng.integers(24)] = -1
        hours = hour_priorities.argsort(axis=1)[:, :origins_per_day]
        origins = (midnights[date_indices, None] + np.sort(hours, axis=1)).ravel()

        has_guidance = np.isin(history.cities, history.guidance.list_places_between(first_midnight, last_midnight))
        reads_guidance = (hours.argsort(axis=1) < guided_origins_per_day).ravel() & has_guidance.any()
        is_reporting_at_origin = np.repeat(is_reporting[date_indices], origins_per_day, axis=0)
        sample_size = min(rows_per_day // origins_per_day, place_count)
        place_indices = _sample_places(
            is_reporting_at_origin, np.tile(has_guidance, (len(origins), 1)), sample_size, rng
        )
        yield _OriginBatch(origins, place_indices, reads_guidance)


def _sample_date_batches(midnights: NDArray, rng: np.random.Generator) -> list[NDArray]:
    """Split the indices of the ascending `midnights` into runs of `batch_days`, and keep about `max_sampled_days`.

    The runs of the last `recent_days` are kept, and the older ones are sampled at random. The result is ascending.
    """
    config = CONFIG.dataset
    age_days = (midnights[-1:] - midnights) // np.timedelta64(24, "h")
    batch_ages = age_days // config.batch_days
    batches = [np.flatnonzero(batch_ages == age) for age in np.unique(batch_ages)[::-1]]
    is_recent = np.array([age_days[batch[-1]] < config.recent_days for batch in batches], bool)
    order = np.argsort(rng.random(len(batches)) - is_recent)
    is_kept = np.cumsum([len(batches[index]) for index in order]) <= config.max_sampled_days
    return [batches[index] for index in np.sort(order[is_kept])]


def _sample_places(is_reporting: NDArray, has_forecast: NDArray, sample_size: int, rng: np.random.Generator) -> NDArray:
    """Return [origin, sample_size] random place indices, given two [origin, place] masks.

    Reporting places come first. Places with guidance may be few, so up to half of the sample is reserved for them.
    """
    forecast_first_rank = (rng.random(has_forecast.shape) - has_forecast).argsort(axis=1).argsort(axis=1)
    is_reserved = has_forecast & (forecast_first_rank < sample_size / 2)
    sort_keys = rng.random(has_forecast.shape) - is_reserved - 2 * is_reporting
    return sort_keys.argsort(axis=1)[:, :sample_size]


def _compute_examples(
    history: History, kernels: SpatialKernels, batch: _OriginBatch, reads_hours: bool, rng: np.random.Generator
) -> Examples:
    """Compute the float32 features, with random gaps, and the targets of every row of `batch`."""
    rows = compute_observed_rows(
        history, kernels, batch.origins, batch.place_indices, reads_hours=reads_hours, gap_rng=rng
    )
    origins = rows.features.origin[:, None]
    place_indices = rows.features.place_index[:, None]
    hourly = _gather_values(history.hourly, origins + HOURLY_LEADS, place_indices)
    daily = _gather_values(history.daily, origins.astype("M8[D]") + DAILY_LEADS, place_indices)
    return Examples(rows.features, np.where(rows.is_forecastable, to_logs(np.hstack([hourly, daily])), np.nan))


def _compute_guidance_examples(
    reader: GuidanceReader,
    kernels: SpatialKernels,
    batch: _OriginBatch,
    examples: Examples,
    example_indices: NDArray,
    rng: np.random.Generator,
) -> GuidanceExamples:
    """Compute the float16 guidance, with random gaps, of the rows of `batch` that have it at a step with a target.

    `examples` holds every row of `batch`, and `example_indices` gives each one's index in the whole training data.
    """
    row_indices = np.arange(batch.place_indices.size).reshape(batch.place_indices.shape)[batch.reads_guidance]
    features = reader.compute_features(
        kernels,
        batch.origins[batch.reads_guidance],
        batch.place_indices[batch.reads_guidance],
        examples.features.smoothed_air[row_indices],
        training_rng=rng,
    ).cast_floats(np.float16)
    targets = examples.targets[row_indices.ravel(), STEPS_BY_RESOLUTION[reader.resolution]]
    is_useful = (features.has_guidance & np.isfinite(targets).any(axis=-1)).any(axis=1)
    return GuidanceExamples(features, example_indices[row_indices.ravel()]).select_rows(is_useful)


def _gather_values(panel: Panel, times: NDArray, place_indices: NDArray) -> NDArray:
    """Return the [..., pollutant] concentrations at the broadcast `times` and `place_indices`; NaN outside `panel`.

    The unit of `times` must be the panel's time step.
    """
    time_indices = (times - np.array(panel.start, times.dtype)).astype(int)
    time_indices, place_indices = np.broadcast_arrays(time_indices, place_indices)
    is_inside = (time_indices >= 0) & (time_indices < len(panel.values))
    values = np.full((*time_indices.shape, panel.values.shape[-1]), np.nan, np.float32)
    values[is_inside] = panel.values[time_indices[is_inside], place_indices[is_inside]]
    return values


def _create_insufficient_rows_error(row_count: int) -> InsufficientDataError:
    """Return, without raising it, the error that says `row_count` training rows are fewer than `min_rows`."""
    message = Message("regional.insufficient_examples", needed=CONFIG.dataset.min_rows, found=row_count)
    return InsufficientDataError(message)
