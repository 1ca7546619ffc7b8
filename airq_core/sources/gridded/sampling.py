"""Location of sites in a grid, and bilinear interpolation of the grid's values at them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from airq_core.errors import OutOfAreaError, UnreadableFileError
from airq_core.tabular.validation.ranges import MIN_FLOAT_FILL_VALUE

if TYPE_CHECKING:
    from pyproj import Proj

KM_PER_DEGREE = 111.2
# The radius in metres of the sphere on which WRF and CMAQ define their projections.
MODEL_EARTH_RADIUS = 6_370_000.0
# The assumed spacing of an axis with a single point, which is ERA5's.
DEFAULT_CELL_DEGREES = 0.25
MAX_NEWTON_STEPS = 20
INDEX_TOLERANCE = 1e-3  # in cells
MAX_CACHED_GRIDS = 32
# Fill values that a file may not declare. Interpolation would blend them into plausible values.
UNDECLARED_FILL_VALUES = np.array([999_999, 99_999, 32_767, 9_999, -999, -999.9, -9_999, -32_767, -99_999], np.float32)
MAX_NAMES_IN_ERROR = 3


@dataclass(frozen=True)
class Sampler:
    """The interpolation weights of the sites that lie inside one grid."""

    site_count: int  # including the sites outside the grid
    site_indices: NDArray  # [inside site]
    window: tuple[slice, slice]  # the rows and columns that contain every corner
    corners: NDArray  # [corner, inside site], as flat indices into the window
    weights: NDArray  # [corner, inside site]
    cell_km: float
    rotation: NDArray  # [site], the degrees anticlockwise from east to the grid's x axis

    def sample_values(self, values: NDArray, *, nearest: bool = False) -> NDArray:
        """Interpolate `values` [step, row, column], which cover `window`, and return [step, site].

        Missing corners are left out of the mean. A site outside the grid, or with no valid corner, is NaN. With
        `nearest`, each site takes the value of its nearest point, as an angle must.
        """
        corner_values = values.reshape(len(values), -1).take(self.corners, axis=1)
        weights = self.weights
        if nearest:
            weights = np.arange(len(weights))[:, None] == weights.argmax(axis=0)
        if _may_hold_fill_values(corner_values):
            is_valid = (np.abs(corner_values) < MIN_FLOAT_FILL_VALUE) & ~np.isin(corner_values, UNDECLARED_FILL_VALUES)
            corner_values = np.where(is_valid, corner_values, 0)
            weights = weights * is_valid
            with np.errstate(invalid="ignore"):
                weights = weights / weights.sum(axis=1, keepdims=True)
        samples = np.full((len(values), self.site_count), np.nan)
        samples[:, self.site_indices] = (corner_values * weights).sum(axis=1)
        return samples


@dataclass(frozen=True)
class Sites:
    """The places at which an import extracts values."""

    names: Sequence[str]
    latitudes: NDArray  # [site], degrees north
    longitudes: NDArray  # [site], degrees east
    _samplers: dict[Hashable, Sampler] = field(default_factory=dict)

    def get_sampler(self, grid_key: Hashable, load_coordinates: Callable[[], tuple[NDArray, NDArray]]) -> Sampler:
        """Return the sampler of the grid that `grid_key` identifies, which the files of a run share.

        `load_coordinates` returns the latitudes and longitudes of the grid's points, as arrays that broadcast to
        [row, column], or as [point] for a reduced grid, which is sampled as a single row.

        Raises:
            UnreadableFileError: If the coordinates are invalid.
            OutOfAreaError: If no site lies inside the grid.
        """
        if grid_key not in self._samplers:
            if len(self._samplers) >= MAX_CACHED_GRIDS:
                self._samplers.clear()
            self._samplers[grid_key] = _build_sampler(self, *load_coordinates())
        return self._samplers[grid_key]


def unproject_grid(projection: "Proj", x: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
    """Return the latitudes and longitudes [row, column] of the grid with the axes `x` and `y`, in metres."""
    grid_x, grid_y = np.meshgrid(x, y)
    longitudes, latitudes = projection(grid_x, grid_y, inverse=True)
    return latitudes, longitudes


def _may_hold_fill_values(values: NDArray) -> bool:
    """Return whether `values` have a NaN, or a range that includes a fill value. This is faster than a search."""
    minimum = float(values.min())
    maximum = float(values.max())
    is_ordinary = minimum > -MIN_FLOAT_FILL_VALUE and maximum < MIN_FLOAT_FILL_VALUE
    return not is_ordinary or any(minimum <= value <= maximum for value in UNDECLARED_FILL_VALUES.tolist())


def _build_sampler(sites: Sites, latitudes: NDArray, longitudes: NDArray) -> Sampler:
    """Locate `sites` by the method that suits the coordinates. See `Sites.get_sampler`."""
    latitudes, longitudes = np.broadcast_arrays(np.asarray(latitudes, float), np.asarray(longitudes, float))
    if not (latitudes.size and (np.abs(latitudes) <= 90.001).all() and (np.abs(longitudes) <= 720).all()):
        raise UnreadableFileError("Its latitudes or longitudes are missing or invalid.")
    if latitudes.ndim == 1:
        sampler = _sample_reduced_grid(sites, latitudes, longitudes)
    else:
        sampler = _sample_structured_grid(sites, latitudes, longitudes)
    if not len(sampler.site_indices):
        examples = ", ".join(sites.names[:MAX_NAMES_IN_ERROR])
        raise OutOfAreaError(
            f"No place lies inside its grid, which covers latitudes {latitudes.min():.1f} to {latitudes.max():.1f} and "
            f"longitudes {longitudes.min():.1f} to {longitudes.max():.1f}. {len(sites.names):,} places were tried, "
            f"such as {examples}. Check the file's area, or name a place inside it with --city."
        )
    return sampler


def _sample_structured_grid(sites: Sites, latitudes: NDArray, longitudes: NDArray) -> Sampler:
    """Return the sampler of a grid with coordinates [row, column]. It extends half a cell beyond its outer points."""
    row_count, column_count = latitudes.shape
    is_rectilinear = (latitudes == latitudes[:, :1]).all() and (longitudes == longitudes[:1]).all()
    if is_rectilinear:
        rows = _locate_on_axis(latitudes[:, 0], sites.latitudes)
        columns = _locate_on_longitudes(longitudes[0], sites.longitudes)
    else:
        rows, columns = _locate_in_curvilinear_grid(sites, latitudes, longitudes)
    is_inside = (np.abs(rows - (row_count - 1) / 2) <= row_count / 2) & (
        np.abs(columns - (column_count - 1) / 2) <= column_count / 2
    )
    site_indices = np.flatnonzero(is_inside)
    rows = rows[is_inside].clip(0, row_count - 1)
    columns = columns[is_inside].clip(0, column_count - 1)
    corner_rows, corner_columns, weights = _find_corners(rows, columns, latitudes.shape)

    rotation = np.zeros(len(sites.names), np.float32)
    if not is_rectilinear:
        rotation[site_indices] = _measure_rotation(latitudes, longitudes, corner_rows, corner_columns)
    first_row = int(corner_rows.min(initial=row_count))
    first_column = int(corner_columns.min(initial=column_count))
    row_stop = int(corner_rows.max(initial=0)) + 1
    column_stop = int(corner_columns.max(initial=0)) + 1
    if column_stop - first_column > column_count / 2:  # whole rows are contiguous, so they are read faster
        first_column = 0
        column_stop = column_count
    window = (slice(first_row, row_stop), slice(first_column, column_stop))
    corners = (corner_rows - first_row) * (column_stop - first_column) + corner_columns - first_column
    cell_km = _measure_cell_size(latitudes, longitudes)
    return Sampler(len(sites.names), site_indices, window, corners, weights, cell_km, rotation)


def _sample_reduced_grid(sites: Sites, latitudes: NDArray, longitudes: NDArray) -> Sampler:
    """Return the sampler of points [point] that form rows of equal latitude and different lengths."""
    row_starts = np.append(np.flatnonzero(np.diff(latitudes, prepend=np.nan)), len(latitudes))
    row_latitudes = latitudes[row_starts[:-1]]
    rows = _locate_on_axis(row_latitudes, sites.latitudes)
    is_inside = np.abs(rows - (len(row_latitudes) - 1) / 2) <= len(row_latitudes) / 2
    row_pairs, row_weights = _bracket_indices(rows.clip(0, len(row_latitudes) - 1), len(row_latitudes))
    corners = np.zeros((2, 2, len(rows)), int)  # [row, column, site]
    weights = np.zeros(corners.shape)
    for side, side_rows in enumerate(row_pairs):
        for row in np.unique(side_rows):
            in_row = side_rows == row
            row_longitudes = longitudes[row_starts[row] : row_starts[row + 1]]
            length = len(row_longitudes)
            columns = _locate_on_longitudes(row_longitudes, sites.longitudes[in_row])
            is_inside[in_row] &= np.abs(columns - (length - 1) / 2) <= length / 2
            column_pairs, column_weights = _bracket_indices(columns.clip(0, length - 1), length)
            corners[side][:, in_row] = row_starts[row] + column_pairs
            weights[side][:, in_row] = row_weights[side, in_row] * column_weights
    window = (slice(0, 1), slice(0, len(latitudes)))
    cell_km = _measure_cell_size(row_latitudes[:, None], np.zeros((len(row_latitudes), 1)))
    site_indices = np.flatnonzero(is_inside)
    rotation = np.zeros(len(rows), np.float32)
    corners = corners.reshape(4, -1)[:, is_inside]
    weights = weights.reshape(4, -1)[:, is_inside]
    return Sampler(len(rows), site_indices, window, corners, weights, cell_km, rotation)


def _locate_on_axis(axis: NDArray, positions: NDArray) -> NDArray:
    """Return the fractional index of each of `positions` on a monotonic `axis`, extrapolated by up to one cell."""
    if len(axis) == 1:
        return (positions - axis[0]) / DEFAULT_CELL_DEGREES
    if axis[0] > axis[-1]:
        return _locate_on_axis(-axis, -positions)
    if not (np.diff(axis) > 0).all():
        raise UnreadableFileError("Its latitudes or longitudes are not in order, so it is not a grid.")
    extended_axis = np.pad(axis, 1, mode="reflect", reflect_type="odd")
    return np.interp(positions, extended_axis, np.arange(-1.0, len(axis) + 1))


def _locate_on_longitudes(axis: NDArray, longitudes: NDArray) -> NDArray:
    """Apply `_locate_on_axis` to `longitudes`. The axis may run from 0 or from -180, and may wrap around."""
    axis = np.unwrap(axis, period=360)
    centre = (axis[0] + axis[-1]) / 2
    return _locate_on_axis(axis, centre + _wrap_degrees(longitudes - centre))


def _locate_in_curvilinear_grid(sites: Sites, latitudes: NDArray, longitudes: NDArray) -> tuple[NDArray, NDArray]:
    """Return each site's fractional row and column, which are NaN or beyond the grid for a site outside it.

    Newton's method inverts the bilinear map from indices to a stereographic plane about the grid's centre. That map is
    nearly linear for any projected or rotated grid, so the file's own projection is not needed.
    """
    row_count, column_count = latitudes.shape
    if min(latitudes.shape) < 2:
        raise UnreadableFileError("Its projected grid has a single row or column. Give at least two of each.")
    centre = (row_count // 2, column_count // 2)
    origin = (latitudes[centre], longitudes[centre])
    targets = _project_stereographic(sites.latitudes, sites.longitudes, origin)
    rows = np.full(len(targets), float(centre[0]))
    columns = np.full(len(targets), float(centre[1]))
    for _ in range(MAX_NEWTON_STEPS):
        corner_rows, corner_columns, weights = _find_corners(rows, columns, latitudes.shape)
        corners = (corner_rows, corner_columns)
        points = _project_stereographic(latitudes[corners], longitudes[corners], origin)
        residuals = targets - (points * weights).sum(axis=0)
        per_column = (points[1] - points[0] + points[3] - points[2]) / 2
        per_row = (points[2] - points[0] + points[3] - points[1]) / 2
        with np.errstate(all="ignore"):  # a degenerate cell gives NaN, which never converges
            determinants = (per_column.conj() * per_row).imag
            row_steps = (per_column.conj() * residuals).imag / determinants
            column_steps = (residuals.conj() * per_row).imag / determinants
        next_rows = np.nan_to_num(rows + row_steps).clip(-1, row_count)
        next_columns = np.nan_to_num(columns + column_steps).clip(-1, column_count)
        has_stopped = np.hypot(next_rows - rows, next_columns - columns) < INDEX_TOLERANCE
        rows = next_rows
        columns = next_columns
        if has_stopped.all():
            break
    has_converged = np.hypot(row_steps, column_steps) < INDEX_TOLERANCE
    return np.where(has_converged, rows, np.nan), columns


def _project_stereographic(latitudes: NDArray, longitudes: NDArray, origin: tuple[float, float]) -> NDArray:
    """Return points as complex numbers in the stereographic plane about `origin`, a latitude and a longitude.

    pyproj is not used, because loading it takes longer than locating thousands of sites.
    """
    latitudes = np.radians(latitudes)
    offsets = np.radians(longitudes - origin[1])
    origin_latitude = np.radians(origin[0])
    meridional = np.cos(latitudes) * np.cos(offsets)
    eastward = np.cos(latitudes) * np.sin(offsets)
    northward = np.cos(origin_latitude) * np.sin(latitudes) - np.sin(origin_latitude) * meridional
    upward = np.sin(origin_latitude) * np.sin(latitudes) + np.cos(origin_latitude) * meridional
    return (eastward + 1j * northward) / np.maximum(1 + upward, np.finfo(float).eps)


def _bracket_indices(positions: NDArray, length: int) -> tuple[NDArray, NDArray]:
    """Return the two indices [side, site] around each fractional position on an axis, and their linear weights."""
    lower = np.floor(positions).clip(0, max(length - 2, 0)).astype(int)
    fractions = positions - lower
    return np.stack([lower, np.minimum(lower + 1, length - 1)]), np.stack([1 - fractions, fractions])


def _find_corners(rows: NDArray, columns: NDArray, shape: tuple[int, ...]) -> tuple[NDArray, NDArray, NDArray]:
    """Return the rows, columns and bilinear weights [corner, site] of each site's cell, in row-major order."""
    row_pairs, row_weights = _bracket_indices(rows, shape[0])
    column_pairs, column_weights = _bracket_indices(columns, shape[1])
    row_sides = [0, 0, 1, 1]
    column_sides = [0, 1, 0, 1]
    return row_pairs[row_sides], column_pairs[column_sides], row_weights[row_sides] * column_weights[column_sides]


def _measure_rotation(latitudes: NDArray, longitudes: NDArray, rows: NDArray, columns: NDArray) -> NDArray:
    """Return the degrees [site] anticlockwise from east to the grid's x axis, given corners [corner, site]."""
    corner_latitudes = latitudes[rows, columns]
    corner_longitudes = longitudes[rows, columns]
    northward = (corner_latitudes[1::2] - corner_latitudes[::2]).sum(axis=0)
    eastward = _wrap_degrees(corner_longitudes[1::2] - corner_longitudes[::2]).sum(axis=0)
    return np.degrees(np.arctan2(northward, eastward * np.cos(np.radians(corner_latitudes.mean(axis=0)))))


def _measure_cell_size(latitudes: NDArray, longitudes: NDArray) -> float:
    """Return the km between two adjacent rows at the centre of a grid with coordinates [row, column]."""
    if len(latitudes) == 1:
        return round(DEFAULT_CELL_DEGREES * KM_PER_DEGREE, 1)
    row = len(latitudes) // 2
    column = latitudes.shape[1] // 2
    northward = latitudes[row, column] - latitudes[row - 1, column]
    eastward = _wrap_degrees(longitudes[row, column] - longitudes[row - 1, column])
    return round(float(np.hypot(northward, eastward * np.cos(np.radians(latitudes[row, column]))) * KM_PER_DEGREE), 1)


def _wrap_degrees(angles: NDArray) -> NDArray:
    """Return `angles` in the range from -180 to 180."""
    return (angles + 180) % 360 - 180
