"""Variational mode decomposition (Dragomiretskiy and Zosso, IEEE Trans. Signal Processing 62(3), 2014).

The reference code mirrors the series and takes an FFT. That equals a DCT-II, so the iteration here uses real
arithmetic on one coefficient per sample, and it keeps no earlier iterates.
"""

import math
from dataclasses import dataclass
from numbers import Integral, Real

import numba
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.fft import dct, idct

from airq_core.errors import UsageError

# The reference code returns its 498th iterate at the latest.
MAX_ITERATIONS = 498
TOLERANCE = 1e-7
MAX_MODES = 100
MAX_CELLS = 50_000_000  # modes times samples: 400 MB
MAX_MAGNITUDE = 1e100  # so that squares stay finite
_BLOCK_SIZE = 1024  # coefficients that stay in the L1 cache while every mode is updated


@dataclass(frozen=True)
class Decomposition:
    """The result of `decompose`. The modes and the residual add up to the series."""

    modes: NDArray  # [mode, sample]
    residual: NDArray  # [sample]
    centres: NDArray  # [mode]: centre frequencies in cycles per sample, from 0 to 0.5
    iterations: int


def decompose(values: ArrayLike, modes: int = 8, alpha: float = 672) -> Decomposition:
    """Split a regular series without gaps into `modes` narrow frequency bands. A larger `alpha` makes them narrower.

    The modes are those of vmdpy's `VMD(values, alpha, 0, modes, 0, 1, 1e-7)`, but an odd length keeps its last sample.
    Every sample of a mode depends on the whole series, later values included.

    Raises:
        UsageError: `values` is not one finite real series, or `modes` or `alpha` is out of range.

    >>> hours = np.arange(480)
    >>> result = decompose(50 + 10 * np.sin(2 * np.pi * hours / 4), modes=2)
    >>> result.modes.shape, result.centres.round(2).tolist()
    ((2, 480), [0.0, 0.25])
    """
    _check_parameters(modes, alpha)
    series = _to_valid_series(values, modes)
    spectra = np.zeros((modes, len(series)))
    centres = np.arange(modes) * (0.5 / modes)
    iterations = _iterate_until_converged(dct(series), spectra, centres, float(alpha))
    nyquist_amplitude = _compute_nyquist_amplitude(spectra)
    mode_series = idct(spectra, overwrite_x=True)
    mode_series[:, ::2] += nyquist_amplitude
    mode_series[:, 1::2] -= nyquist_amplitude
    return Decomposition(mode_series, series - mode_series.sum(axis=0), centres, iterations)


def _compute_nyquist_amplitude(spectra: NDArray) -> NDArray:
    """Compute the amplitude [mode, 1] of each mode's Nyquist component from its DCT `spectra` [mode, coefficient].

    The reference code fills its empty Nyquist bin from the bin below. This does the same, so that the results agree.
    """
    length = spectra.shape[1]
    return spectra[:, -1:] * (-math.cos(math.pi / (2 * length)) / (2 * length))


@numba.njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
def _iterate_until_converged(residual: NDArray, spectra: NDArray, centres: NDArray, alpha: float) -> int:
    """Run the VMD updates in place on the three arrays, and return the number of iterations.

    Args:
        residual: [coefficient] DCT of the series minus the sum of `spectra`.
        spectra: [mode, coefficient] DCT of each mode.
        centres: [mode] centre frequencies in cycles per sample.
        alpha: The bandwidth penalty.
    """
    mode_count, length = spectra.shape
    frequency_scale = np.sqrt(alpha)
    frequencies = np.arange(length) * (frequency_scale / (2 * length))
    energies = np.empty(mode_count)
    moments = np.empty(mode_count)
    for iteration in range(1, MAX_ITERATIONS + 1):
        squared_change = 0.0
        energies[:] = 0
        moments[:] = 0
        for start in range(0, length, _BLOCK_SIZE):
            # Signed indices need a wraparound check, which would prevent vectorisation.
            block = range(np.uint64(start), np.uint64(min(start + _BLOCK_SIZE, length)))
            for k in range(mode_count):
                centre = centres[k] * frequency_scale
                energy = 0.0
                moment = 0.0
                for i in block:
                    old = spectra[k, i]
                    unexplained = residual[i] + old
                    new = unexplained / (1 + (frequencies[i] - centre) ** 2)  # the Wiener filter, equation 27
                    spectra[k, i] = new
                    residual[i] = unexplained - new
                    squared_change += (new - old) ** 2
                    energy += new * new
                    moment += new * new * frequencies[i]
                energies[k] += energy
                moments[k] += moment
        for k in range(mode_count):
            if energies[k] > 0:
                centres[k] = moments[k] / energies[k] / frequency_scale  # equation 28
        if squared_change <= TOLERANCE * 2 * length:
            return iteration
    return MAX_ITERATIONS


def _check_parameters(modes: int, alpha: float) -> None:
    """Raise UsageError unless `modes` is an integer from 1 to MAX_MODES and `alpha` is a positive number."""
    if not isinstance(modes, Integral) or not 1 <= modes <= MAX_MODES:
        raise UsageError(f"VMD takes a whole number of modes from 1 to {MAX_MODES}, not {modes!r}.")
    if not isinstance(alpha, Real) or not 0 < alpha < MAX_MAGNITUDE:
        raise UsageError(f"VMD's penalty alpha must be a positive number, not {alpha!r}.")


def _to_valid_series(values: ArrayLike, modes: int) -> NDArray:
    """Convert `values` to a finite 1-D float array small enough to split into `modes` modes, or raise UsageError."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("these are complex")
        if isinstance(values, np.ma.MaskedArray):
            series = np.ma.filled(values.astype(float), np.nan)
        else:
            series = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise UsageError(f"VMD takes a series of numbers: {error}.") from None
    if series.ndim != 1 or len(series) < 2:
        raise UsageError(f"VMD takes one series of at least 2 samples, not an array of shape {series.shape}.")
    if len(series) * modes > MAX_CELLS:
        raise UsageError(f"{modes} modes of {len(series):,} samples pass {MAX_CELLS:,} values. Split the series.")
    is_valid = np.abs(series) < MAX_MAGNITUDE
    if not is_valid.all():
        index = int(is_valid.argmin())
        raise UsageError(f"VMD cannot use the value {series[index]} at position {index}. Fill gaps first.")
    return series
