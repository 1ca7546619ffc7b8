"""Tests of variational mode decomposition and its fixed-frequency filter bank."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.fft import dct, idct
from vmdpy import VMD

from airq_core.errors import UsageError
from airq_core.numerics.filter_bank import build_filter_bank
from airq_core.numerics.vmd import decompose
from tests.support.synthetic_air import make_hourly_observations

PM25 = make_hourly_observations(days=365, cities=["北京"])["pm25"].to_numpy()
arbitrary_series = arrays(float, st.integers(2, 200), elements=st.floats(-1000, 1000))


@pytest.mark.parametrize(("length", "modes", "alpha"), [(168, 8, 672), (2000, 8, 672), (502, 2, 10), (300, 15, 1000)])
def test_agrees_with_vmdpy(length, modes, alpha):
    expected, _, centres = VMD(PM25[:length], alpha, 0, modes, 0, 1, 1e-7)

    result = decompose(PM25[:length], modes, alpha)

    np.testing.assert_allclose(result.modes, expected, atol=1e-4)
    np.testing.assert_allclose(result.centres, centres[-1], atol=1e-5)


def test_separates_two_tones():
    tones = np.cos(2 * np.pi * np.outer([0.02, 0.3], np.arange(1000) + 0.5)) * [[3], [1]]

    result = decompose(tones.sum(axis=0), modes=2)

    np.testing.assert_allclose(result.centres, [0.02, 0.3], atol=1e-6)
    np.testing.assert_allclose(result.modes, tones, atol=1e-3)


def test_odd_length_keeps_last_sample():
    result = decompose(np.append(PM25[:168], 300))

    assert result.modes.shape == (8, 169)
    assert result.modes[:, -1].sum() > 250


def test_year_of_hourly_samples_allocates_under_3_mb():
    decompose(PM25[:10])
    tracemalloc.start()
    decompose(PM25)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert peak_bytes < 3e6


@given(arbitrary_series, st.integers(1, 15), st.floats(1, 5000))
def test_modes_and_residual_sum_to_series(series, modes, alpha):
    original = series.copy()

    result = decompose(series, modes, alpha)

    np.testing.assert_allclose(result.modes.sum(axis=0) + result.residual, original, atol=1e-6, equal_nan=False)
    np.testing.assert_array_equal(series, original)
    assert ((result.centres >= 0) & (result.centres <= 0.5)).all()


@pytest.mark.parametrize("level", [0, 35])
def test_constant_series_is_entirely_in_first_mode(level):
    np.testing.assert_allclose(decompose([level] * 50, modes=3).modes, np.outer([level, 0, 0], np.ones(50)), atol=1e-9)


def test_lists_series_and_strided_arrays_give_equal_modes():
    expected = decompose(PM25[:200:2].copy()).modes

    for values in PM25[:200:2], list(PM25[:200:2]), pd.Series(PM25[:200:2], dtype="Int64"):
        np.testing.assert_array_equal(decompose(values).modes, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, np.nan, 3],), "nan at position 1"),
        (([1, 2, np.inf],), "inf at position 2"),
        ((np.ma.masked_equal([1, -999, 3], -999),), "nan at position 1"),
        (([1, 1e200],), "1e.200 at position 1"),
        (([],), "at least 2 samples"),
        ((np.ones((5, 2)),), r"shape \(5, 2\)"),
        (([[1, 2], [3]],), "series of numbers"),
        ((["a", "b"],), "series of numbers"),
        (([1j, 2],), "complex"),
        (([1, 2], 0), "modes from 1 to 100, not 0"),
        (([1, 2], 2.5), "not 2.5"),
        (([1, 2], 2, -1), "positive number, not -1"),
        (([1, 2], 2, np.nan), "positive number, not nan"),
        ((np.broadcast_to(1.0, 10**7), 8), "Split the series"),
    ],
)
def test_invalid_input_raises_with_offending_value(arguments, message):
    with pytest.raises(UsageError, match=message):
        decompose(*arguments)


def test_filter_bank_reproduces_converged_modes():
    series = idct(dct(PM25[:168])[:-1], n=168)  # without the top coefficient, which the reference code counts twice
    result = decompose(series, modes=4)

    components = build_filter_bank(result.centres, 672, 168) @ series

    np.testing.assert_allclose(components, [*result.modes, result.residual], atol=1e-3)


@given(arrays(float, st.integers(1, 15), elements=st.floats(0, 0.5)), st.floats(10, 1000), st.integers(2, 40))
def test_filter_bank_components_sum_to_identity(centres, alpha, length):
    np.testing.assert_allclose(build_filter_bank(centres, alpha, length).sum(axis=0), np.eye(length), atol=1e-9)
