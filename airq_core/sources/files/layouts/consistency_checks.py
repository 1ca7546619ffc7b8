"""Checks for tables that parse correctly but are mislabelled: shifted columns, index values and monthly means.

The checks rest on many rows, so that a single outlier never rejects a file. `values` is always [row, pollutant] in the
stored units, and `times` is [row].
"""

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.index import compute_sub_indices, get_edition_for_timestamp
from airq_core.domain.variables import LABELS, POLLUTANTS, Resolution
from airq_core.errors import UnreadableFileError
from airq_core.tabular.times import MONTHLY_DATA_MESSAGE

INDEX_VALUES_MESSAGE = (
    "It holds index values (US AQI, as aqicn exports them, or sub-indices), not concentrations: {}. "
    "Import concentrations instead."
)
MISALIGNED_COLUMNS_MESSAGE = "Its columns sit off their headers (shifted or swapped): {}. Correct the header."
MIN_ROW_COUNT = 3
# This many consecutive rows with a wrong AQI indicate a pasted month whose columns have another order.
MISMATCH_RUN_LENGTH = 20
PM25_INDEX = POLLUTANTS.index("pm25")
PM10_INDEX = POLLUTANTS.index("pm10")
CO_INDEX = POLLUTANTS.index("co")


def find_rows_shifted_onto_co(co: NDArray, is_short: NDArray) -> NDArray:
    """Return a mask [row] of the `is_short` rows whose `co` is far above that of the complete rows.

    Such a row lost a cell in the middle and not at the end, so another pollutant's value lies in the CO column.
    """
    reference = co[~is_short & (co > 0)]
    if not len(reference):
        return np.zeros_like(is_short)
    return is_short & (co > max(10, 3 * reference.max()))


def check_not_monthly(times: NDArray) -> None:
    """Raise `UnreadableFileError` if all `times` fall on the same day of the month, or all on the last day.

    Excel converts 2014-01 to the month's first day, and pandas to its last. Fewer than `MIN_ROW_COUNT` dates pass.
    """
    dates = np.unique(times.astype("M8[D]"))
    if len(dates) < MIN_ROW_COUNT:
        return
    for shifted_dates in (dates, dates + 1):
        days_of_month = shifted_dates - shifted_dates.astype("M8[M]")
        if (days_of_month == days_of_month[0]).all():
            raise UnreadableFileError(MONTHLY_DATA_MESSAGE)


def is_24_hour_mean(concentrations: NDArray) -> bool:
    """Return whether `concentrations` [row] are mostly multiples of 1/24 that no mean of 6 to 8 integers can give."""
    concentrations = concentrations[np.isfinite(concentrations)]
    if not len(concentrations):
        return False
    tolerance = 0.0051 if len(concentrations) >= 10 else 0.0006  # for rounding to two or three decimals

    def is_mean_of_integers(count: int) -> NDArray:
        return np.abs(concentrations - np.rint(concentrations * count) / count) < tolerance

    fits_day = is_mean_of_integers(24)
    fits_window = is_mean_of_integers(8) | is_mean_of_integers(7) | is_mean_of_integers(6)
    return bool(fits_day.mean() > 0.6 and (fits_day & ~fits_window).mean() > 0.2)


def check_co_column(values: NDArray, times: NDArray) -> None:
    """Raise `UnreadableFileError` if another pollutant's column holds CO, the only one with small fractional values."""
    co = values[:, CO_INDEX]
    min_suspicious_co = 0 if _is_mostly_true(co >= 3, np.isfinite(co)) else 20
    is_suspicious = (co > min_suspicious_co) & (co < 300)  # above 300, it is CO in µg/m³
    for name, column in zip(POLLUTANTS, values.T, strict=True):
        if name != "co" and _is_mostly_true((column < 3) & (column % 1 > 0), is_suspicious & np.isfinite(column)):
            problem = f"from {str(times[is_suspicious][0])[:10]} the values under {LABELS[name]} look like CO's"
            raise UnreadableFileError(MISALIGNED_COLUMNS_MESSAGE.format(problem))


def check_against_aqi(values: NDArray, aqi: NDArray, times: NDArray, resolution: Resolution, ignore_flag: str) -> None:
    """Raise `UnreadableFileError` if the table's `aqi` [row] contradicts the AQI computed from `values`.

    That is when it is far off in most rows, far too low in `MISMATCH_RUN_LENGTH` consecutive rows, or usually the row's
    largest value, as with sub-indices. The error suggests `ignore_flag`, which skips the AQI column.
    """
    editions = get_edition_for_timestamp(times, resolution)
    computed_aqi = np.fmax.reduce(compute_sub_indices(values, resolution, editions), axis=1)
    aqi_2012 = np.fmax.reduce(compute_sub_indices(values, resolution, 2012), axis=1)  # some sites kept that scale
    is_comparable = (aqi > 0) & np.isfinite(computed_aqi)
    error = np.abs(np.clip(aqi, aqi_2012, computed_aqi) - aqi)
    differs = error > 3
    is_row_maximum = aqi == np.fmax.reduce(values, axis=1)
    if _is_mostly_true(is_row_maximum, is_comparable & differs, 0.9) and _is_mostly_true(differs, is_comparable):
        raise UnreadableFileError(INDEX_VALUES_MESSAGE.format("its AQI is the largest value of each row"))

    # A missing pollutant can explain a stated AQI that is too high, but not one that is too low.
    is_understated = aqi_2012 > aqi
    is_mismatch = (error > np.maximum(10, aqi / 4)) & (np.isfinite(values).all(axis=1) | is_understated)
    is_far_too_low = (is_mismatch & is_understated)[is_comparable]
    window_counts = is_far_too_low
    if len(is_far_too_low) >= MISMATCH_RUN_LENGTH:
        window_counts = np.convolve(is_far_too_low, np.ones(MISMATCH_RUN_LENGTH), "same")
    if not _is_mostly_true(is_mismatch, is_comparable) and window_counts.max(initial=0) < MISMATCH_RUN_LENGTH:
        return
    if is_far_too_low.any():
        row = np.flatnonzero(is_comparable)[window_counts.argmax()]
    else:
        row = (is_mismatch & is_comparable).argmax()
    example = f"on {str(times[row])[:10]} its AQI is {aqi[row]:g}, but its concentrations give {computed_aqi[row]:g}"
    raise UnreadableFileError(
        f"{MISALIGNED_COLUMNS_MESSAGE.format(example)} If that AQI is on another scale, add {ignore_flag}."
    )


def check_not_index(values: NDArray, has_aqicn_header: bool) -> None:
    """Raise `UnreadableFileError` if `values`, from a table without an AQI column, look like sub-indices.

    The evidence is PM2.5 usually above PM10, or only integers under aqicn's header. PM2.5 is part of PM10, so its
    concentration is the lower, but its sub-index is usually the higher.
    """
    pm25 = values[:, PM25_INDEX]
    pm10 = values[:, PM10_INDEX]
    has_both_sizes = np.isfinite(pm25 + pm10)
    are_integers = not (values % 1 > 0).any()
    if _is_mostly_true(pm25 > pm10, has_both_sizes):
        template = INDEX_VALUES_MESSAGE if are_integers else MISALIGNED_COLUMNS_MESSAGE
        raise UnreadableFileError(template.format("PM2.5 is usually above PM10, of which it is a part"))
    if has_aqicn_header and are_integers and (np.isfinite(values[:, CO_INDEX]).any() or not has_both_sizes.any()):
        raise UnreadableFileError(INDEX_VALUES_MESSAGE.format("it has aqicn's header and only whole numbers"))


def _is_mostly_true(condition: NDArray, row_mask: NDArray, min_fraction: float = 0.6) -> bool:
    """Return whether `row_mask` selects at least `MIN_ROW_COUNT` rows, and `condition` holds in over `min_fraction`."""
    return bool(row_mask.sum() >= MIN_ROW_COUNT and condition[row_mask].mean() > min_fraction)
