"""Select VMD's mode count and penalty by minimum envelope entropy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, rfft

from airq_core.numerics.pelican import minimize_with_pelicans
from airq_core.numerics.search import SearchAlgorithm, SearchProgress
from airq_core.numerics.vmd import decompose

# (modes, alpha)
LOWER_BOUNDS = (2, 10)
UPPER_BOUNDS = (15, 1000)


@dataclass(frozen=True)
class TuningResult:
    """The selected VMD parameters, and the best (modes, alpha) and entropy after each round of the search."""

    modes: int
    alpha: float
    progress: SearchProgress


def compute_envelope_entropy(modes: NDArray) -> NDArray:
    """Compute the entropy, in nats, of the Hilbert envelope of each row of `modes` [..., sample].

    The entropy is ln(sample count) for a constant envelope, and lower for one with bursts.
    """
    length = modes.shape[-1]
    hilbert_transform = irfft(-1j * rfft(modes), length)
    envelope = np.sqrt(modes**2 + hilbert_transform**2) + 1e-300  # an all-zero mode counts as constant
    probabilities = envelope / envelope.sum(axis=-1, keepdims=True)
    return -(probabilities * np.log(probabilities)).sum(axis=-1)


def _compute_vmd_modes(values: NDArray, modes: int, alpha: float) -> NDArray:
    return decompose(values, modes, alpha).modes


def tune_vmd_parameters(
    values: NDArray,
    rng: np.random.Generator,
    *,
    search: SearchAlgorithm = minimize_with_pelicans,
    population: int = 20,
    rounds: int = 20,
    compute_modes: Callable[[NDArray, int, float], NDArray] = _compute_vmd_modes,
) -> TuningResult:
    """Search for the integers (modes, alpha) that minimise the lowest envelope entropy among the modes of `values`.

    `compute_modes` is the VMD implementation: it maps (values, modes, alpha) to [mode, sample].
    """

    @cache
    def compute_min_entropy(modes: int, alpha: int) -> float:
        return float(compute_envelope_entropy(compute_modes(values, modes, alpha)).min())

    def evaluate_point(point: NDArray) -> float:
        return compute_min_entropy(round(point[0]), round(point[1]))

    progress = search(evaluate_point, LOWER_BOUNDS, UPPER_BOUNDS, population, rounds, rng)
    points = progress.points.round()
    return TuningResult(int(points[-1, 0]), float(points[-1, 1]), SearchProgress(points, progress.costs))
