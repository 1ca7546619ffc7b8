"""Compress one issue's forecast values into the bytes of `issues.packed`, and decompress them.

Why it exists: every model stores an issue for every city each hour, so issues would soon outweigh the observations.
This codec exploits two properties that a general-purpose compressor cannot: forecasts are smooth along the leads, and
a quantile curves like its median. On the test dumps, an hourly issue takes under half the bytes that it does with zlib.

Format: values are rounded to hundredths, with -1 for a missing one, and compressed as one row of `byte_planes`. That
row holds, for each column in turn:

1. the unit: the greatest common divisor of 100 and the column's hundredths;
2. the index of its reference column, which is its median for a quantile, and otherwise the column itself;
3. the slope, in sixteenths, of its second differences regressed on those of the reference column;
4. for each lead, its second difference in units, minus the slope times that of the reference column.

The issue's row in `layouts` names the columns and the leads. NumPy is imported late, so that quick commands stay quick.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from airq_core.store.byte_planes import compress_rows, decompress_row, decompress_rows

if TYPE_CHECKING:
    from numpy.typing import NDArray

MAX_VALUE = 10_000_000
_SCALE = 100  # values are stored as hundredths
_MISSING = -1
_HEADER_LENGTH = 3  # the unit, the reference column's index and the slope
# These two limits keep the product of a second difference and a slope within 32 bits.
_MAX_SECOND_DIFFERENCE = 2**15
_MAX_SLOPE = 1000


def encode_forecasts(values: "NDArray", column_names: Sequence[str]) -> list[bytes]:
    """Compress `values`, [issue, column, lead], and return the bytes of each issue.

    Values are clipped to 0..MAX_VALUE and rounded to hundredths. NaN and infinities are stored as missing.
    `column_names` are those of `Forecast.get_columns`, and tell which quantiles belong to which median.
    """
    import numpy as np

    scaled = np.rint(np.clip(values, 0, MAX_VALUE) * _SCALE)
    hundredths = np.where(np.isfinite(values), scaled, _MISSING).astype(np.int32)
    units = np.gcd.reduce(np.maximum(hundredths, 0), axis=-1, keepdims=True, initial=_SCALE)
    second_differences = np.diff(hundredths // units, 2, prepend=np.zeros((*hundredths.shape[:2], 2), np.int32))

    reference_indices = np.array(_find_reference_columns(column_names))
    references = second_differences[:, reference_indices].clip(-_MAX_SECOND_DIFFERENCE, _MAX_SECOND_DIFFERENCE)
    references = references.astype(np.int64)
    slopes = _fit_slopes(second_differences, references)
    slopes[:, reference_indices == np.arange(len(reference_indices))] = 0

    header = np.broadcast_arrays(units, reference_indices[:, None], slopes)
    residuals = second_differences - _multiply_by_slope(references, slopes)
    rows = np.concatenate([*header, residuals], axis=-1, dtype=np.int32)
    return compress_rows(rows.reshape(len(rows), -1))


def decode_forecasts(packed_issues: Sequence[bytes], column_count: int, lead_count: int) -> "NDArray":
    """Decompress issues of one layout into floats of [issue, column, lead], with NaN for missing values."""
    import numpy as np

    rows = decompress_rows(packed_issues, (column_count, _HEADER_LENGTH + lead_count)).astype(np.int32)
    units = rows[..., :1]
    reference_indices = rows[..., 1]
    slopes = rows[..., 2:_HEADER_LENGTH]
    second_differences = rows[..., _HEADER_LENGTH:]
    if slopes.any():
        references = second_differences[np.arange(len(rows))[:, None], reference_indices]
        references = references.clip(-_MAX_SECOND_DIFFERENCE, _MAX_SECOND_DIFFERENCE)
        second_differences += _multiply_by_slope(references, slopes)
    hundredths = second_differences.cumsum(axis=-1, dtype=np.int32).cumsum(axis=-1, dtype=np.int32) * units
    values = hundredths / _SCALE
    values[hundredths < 0] = np.nan
    return values


def decode_forecast_without_numpy(packed: bytes, column_count: int, lead_count: int) -> list[list[float | None]]:
    """Decompress one issue into nested lists of [column][lead], with None for missing values."""
    row_length = _HEADER_LENGTH + lead_count
    integers = decompress_row(packed, column_count * row_length)
    rows = [integers[start : start + row_length] for start in range(0, len(integers), row_length)]
    columns = []
    for unit, reference_index, slope, *residuals in rows:
        references = (
            min(max(difference, -_MAX_SECOND_DIFFERENCE), _MAX_SECOND_DIFFERENCE)
            for difference in rows[reference_index][_HEADER_LENGTH:]
        )
        second_differences = (
            residual + _multiply_by_slope(reference, slope)
            for residual, reference in zip(residuals, references, strict=True)
        )
        unit_counts = accumulate(accumulate(second_differences))
        columns.append([unit * count / _SCALE if count >= 0 else None for count in unit_counts])
    return columns


def _find_reference_columns(column_names: Sequence[str]) -> list[int]:
    """Return, for each column, the index of its median (`pm25` for `pm25_q10`), or its own index if it has none."""
    indices = {name: index for index, name in enumerate(column_names)}
    return [indices.get(name.partition("_q")[0], index) for index, name in enumerate(column_names)]


def _fit_slopes(second_differences: "NDArray", references: "NDArray") -> "NDArray":
    """Regress `second_differences` on `references`, both [issue, column, lead], through the origin.

    Returns the integer slopes in sixteenths, as [issue, column, 1].
    """
    import numpy as np

    # The first two leads hold the column's level, not its curvature.
    targets = second_differences[..., 2:]
    predictors = references[..., 2:]
    slopes = 16 * np.vecdot(targets, predictors) // np.maximum(np.vecdot(predictors, predictors), 1)
    return slopes.clip(-_MAX_SLOPE, _MAX_SLOPE)[..., None]


def _multiply_by_slope(references: Any, slopes: Any) -> Any:
    """Multiply `references` by `slopes`, which are in sixteenths, and round. Both are integers or integer arrays."""
    return (slopes * references + 8) >> 4
