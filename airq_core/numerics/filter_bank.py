"""VMD with fixed centre frequencies. It is then a linear filter, which needs no iteration and so no Numba."""

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct, idct


def build_filter_bank(centres: NDArray, alpha: float, length: int) -> NDArray:
    """Build the matrices that map a window of `length` samples to each VMD mode and, last, to the residual.

    The VMD iteration converges to the gains g_k / (1 + Σ g_j), where g_k = 1 / (α (f − w_k)²).

    Args:
        centres: [mode] centre frequencies w_k, in cycles per sample.
        alpha: VMD's bandwidth penalty.
        length: Number of samples in the window.

    Returns:
        [mode + 1, output sample, input sample].
    """
    frequency_offsets = np.arange(length) / (2 * length) - centres[:, None]
    gains = np.vstack([1 / np.maximum(alpha * frequency_offsets**2, 1e-30), np.ones(length)])
    normalized_gains = gains / gains.sum(axis=0)
    return idct(normalized_gains[:, :, None] * dct(np.eye(length), axis=0), axis=1)
