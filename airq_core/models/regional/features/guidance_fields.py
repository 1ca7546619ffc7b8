"""The fields of guidance that the networks read, and how each is derived from stored fields and normalised."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import POLLUTANTS, WEATHER_VARIABLES, Resolution
from airq_core.history.guidance.blocks import GuidanceKind
from airq_core.models.regional.axes import LOG_SHIFTS, TYPICAL_LOGS
from airq_core.models.regional.config import CONFIG

# The source name, in layouts and stored fits, of the weather that is fused from all sources.
WEATHER_SOURCE = ""
_SHORT_WINDOW_DAYS = CONFIG.guidance.short_window_days


@dataclass(frozen=True)
class GuidanceField:
    """One input field, whose value is `(transform(*stored_fields) - centre) / scale`."""

    stored_fields: tuple[str, ...]
    scale: float  # the size of a typical anomaly
    # If None, the networks get only the anomaly, because the level would only identify the date or the altitude.
    centre: float | None = None
    transform: Callable[..., NDArray] = np.asarray
    window_days: int = CONFIG.observed.window_days  # of its rolling mean
    gradient_factor: float = 0  # brings its spatial gradient to about one; if 0, the neighbours' values are not read
    prior_correlation: float = 0.88  # of a forecast anomaly at a lead of zero with the true one, before any is measured


def _compute_eastward_wind(speed: NDArray, direction: NDArray) -> NDArray:
    """Return the eastward component of a wind that blows from `direction` degrees."""
    return -speed * np.sin(np.radians(direction))


def _compute_northward_wind(speed: NDArray, direction: NDArray) -> NDArray:
    """Return the northward component of a wind that blows from `direction` degrees."""
    return -speed * np.cos(np.radians(direction))


def _create_log_transform(shift: float) -> Callable[[NDArray], NDArray]:
    """Return a function that computes `log(max(values, 0) + shift)`."""
    return lambda values: np.log(np.maximum(values, 0) + shift)


_WIND = ("wind_speed", "wind_direction")
_LOG1P = _create_log_transform(1)
# Stored fits refer to these keys.
WEATHER_FIELDS = {
    "east": GuidanceField(_WIND, scale=2, centre=0, transform=_compute_eastward_wind, gradient_factor=3),
    "north": GuidanceField(_WIND, scale=2, centre=0, transform=_compute_northward_wind, gradient_factor=3),
    "wind_speed": GuidanceField(("wind_speed",), scale=0.35, centre=1.3, transform=_LOG1P, gradient_factor=3),
    "temperature": GuidanceField(
        ("temperature",), scale=3, window_days=_SHORT_WINDOW_DAYS, gradient_factor=4, prior_correlation=0.93
    ),
    "humidity": GuidanceField(("humidity",), scale=13, centre=65, gradient_factor=3),
    # Shifted towards zero, so that float16 loses little precision.
    "pressure": GuidanceField(
        ("pressure",),
        scale=4,
        transform=lambda hpa: hpa - 1000,
        window_days=_SHORT_WINDOW_DAYS,
        gradient_factor=6,
        prior_correlation=0.96,
    ),
    "precipitation": GuidanceField(
        ("precipitation",), scale=0.7, centre=0.3, transform=_LOG1P, gradient_factor=3, prior_correlation=0.7
    ),
    "sunshine": GuidanceField(("sunshine",), scale=3.6, centre=6),
    "temperature_max": GuidanceField(("temperature_max",), scale=3.5, window_days=_SHORT_WINDOW_DAYS),
    "dew_point": GuidanceField(("dew_point",), scale=4, window_days=_SHORT_WINDOW_DAYS),
    "boundary_layer_height": GuidanceField(
        ("boundary_layer_height",), scale=0.45, centre=6.2, transform=_create_log_transform(100)
    ),
    "radiation": GuidanceField(("radiation",), scale=80, centre=170),
    "cloud_cover": GuidanceField(("cloud_cover",), scale=30, centre=50),
    "wind_speed_100m": GuidanceField(("wind_speed_100m",), scale=0.35, centre=1.6, transform=_LOG1P),
    "inversion_925": GuidanceField(("temperature_925", "temperature"), scale=2.5, transform=np.subtract),
    "inversion_850": GuidanceField(("temperature_850", "temperature"), scale=3, transform=np.subtract),
}
POLLUTANT_FIELDS = {
    name: GuidanceField((name,), scale=0.4, centre=float(typical_log), transform=_create_log_transform(float(shift)))
    for name, typical_log, shift in zip(POLLUTANTS, TYPICAL_LOGS, LOG_SHIFTS, strict=True)
}
FIELDS_BY_KIND: dict[GuidanceKind, Mapping[str, GuidanceField]] = {
    "weather": WEATHER_FIELDS,
    "pollutants": POLLUTANT_FIELDS,
}
# Factors that bring an hourly total to about the range of a daily total.
_HOURLY_TOTAL_FACTORS = {"precipitation": 5, "sunshine": 14}


def encode_fields(values: NDArray, kind: GuidanceKind, field_names: Sequence[str], resolution: Resolution) -> NDArray:
    """Derive the normalised float32 [..., field] values of `field_names` from a source's stored `values`.

    The last axis of `values` is `WEATHER_VARIABLES` or `POLLUTANTS`, according to `kind`.
    """
    stored_names = WEATHER_VARIABLES if kind == "weather" else POLLUTANTS
    stored = dict(zip(stored_names, np.moveaxis(values, -1, 0), strict=True))
    if resolution == "hourly":
        stored |= {name: stored[name] * factor for name, factor in _HOURLY_TOTAL_FACTORS.items() if name in stored}
    encoded = np.empty((*values.shape[:-1], len(field_names)), np.float32)
    for index, field_name in enumerate(field_names):
        field = FIELDS_BY_KIND[kind][field_name]
        arguments = [stored[name] for name in field.stored_fields]
        encoded[..., index] = (field.transform(*arguments) - (field.centre or 0)) / field.scale
    return encoded
