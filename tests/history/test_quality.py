"""Quality flags from a place's own series."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_core.domain.variables import POLLUTANTS, RESOLUTIONS
from airq_core.history.quality import FLAG_LOOKBACK_STEPS, QualityFlag, compute_quality_flags

CLEAN = {"pm25": 10, "pm10": 25, "so2": 3, "no2": 15, "co": 0.4, "o3": 18}
NAN = np.nan


def make_values(**series):
    """Return [row, pollutant]: clean air, except for the pollutants in `series`."""
    return np.column_stack(np.broadcast_arrays(*(CLEAN | series).values())).astype(float)


def find_flags(values, resolution="hourly", *times_and_series):
    """Return the flag of each flagged value, by row and pollutant."""
    flags = compute_quality_flags(values, resolution, *times_and_series)
    return {(row, POLLUTANTS[column]): QualityFlag(flags[row, column]) for row, column in np.argwhere(flags).tolist()}


@pytest.mark.parametrize(
    ("series", "name", "rows", "flag"),
    [
        ({"pm10": [20, -999, 99_999]}, "pm10", [1, 2], QualityFlag.IMPOSSIBLE),
        ({"pm25": [999, 999, 12, 999.9]}, "pm25", [0, 1, 3], QualityFlag.SENTINEL),
        ({"pm25": [150, 152, 154], "pm10": [200, 9_999, 999]}, "pm10", [1, 2], QualityFlag.SENTINEL),
        ({"co": [99.9, 0.4]}, "co", [0], QualityFlag.SENTINEL),
        ({"pm25": [985, 985, 980]}, "pm25", [0, 1, 2], QualityFlag.MISMATCH),
        ({"pm25": [10, 120]}, "pm25", [1], QualityFlag.MISMATCH),
        ({"pm25": [8, 5, 5], "pm10": [13, 2_738, 4_106]}, "pm10", [1, 2], QualityFlag.MISMATCH),
        ({"pm25": [10, 985, 12], "pm10": NAN}, "pm25", [1], QualityFlag.SPIKE),
        ({"pm25": [100, 105, 104], "pm10": [130, NAN, 985]}, "pm10", [2], QualityFlag.SPIKE),
        ({"o3": [40, 700, 42]}, "o3", [1], QualityFlag.SPIKE),
        ({"no2": [20, 400, 410, 405]}, "no2", [1], QualityFlag.SPIKE),
        ({"pm10": [70, *[80] * 13, 81]}, "pm10", [12, 13], QualityFlag.STUCK),
    ],
)
def test_a_fault_is_flagged_and_adjacent_values_are_not(series, name, rows, flag):
    assert find_flags(make_values(**series)) == {(row, name): flag for row in rows}


@pytest.mark.parametrize("hour_count", [1, 40])
@pytest.mark.parametrize(
    "fault",
    [
        {"pm25": 985, "pm10": 985},
        {"pm25": 999, "pm10": 1_000},
        {"pm25": 1_000, "pm10": 10_000},
        {"pm25": 500, "pm10": 500},
        {"pm25": 800, "pm10": 900},
        {"pm10": 985},
        {"so2": 985},
        {"o3": 700},
    ],
    ids=str,
)
def test_a_full_scale_run_is_flagged_throughout_despite_jitter_and_gaps(fault, hour_count):
    jitter = np.zeros(hour_count)
    jitter[5::9] = -1
    jitter[7::10] = NAN
    values = make_values(
        **{name: [CLEAN[name]] * 4 + [*(jitter + value), CLEAN[name]] for name, value in fault.items()}
    )

    assert set(find_flags(values)) == {(4 + row, name) for row in np.flatnonzero(~np.isnan(jitter)) for name in fault}


def test_one_faulty_value_is_not_evidence_for_another():
    assert set(find_flags(make_values(pm25=[10, 999], pm10=[25, 9_999]))) == {(1, "pm25"), (1, "pm10")}
    assert find_flags(make_values(no2=[20, 999, 600]))[2, "no2"] == QualityFlag.SPIKE


@pytest.mark.parametrize(
    "series",
    [
        pytest.param({"pm25": [20, 287], "pm10": [28, 5_783]}, id="a dust front"),
        pytest.param({"pm25": [66, 1_301], "pm10": [289, NAN]}, id="dust beyond the PM10 instrument's range"),
        pytest.param({"pm25": [20, 150], "pm10": [60, 999]}, id="dust that passes through a sentinel"),
        pytest.param({"pm25": [40, 600], "pm10": [55, 640], "so2": [8, 240]}, id="fireworks"),
        pytest.param({"pm25": [40, 985], "pm10": [55, 990], "so2": [8, 240]}, id="fireworks at full scale"),
        pytest.param({"pm25": [184, 571], "pm10": [190, 575], "co": [1, 2.4]}, id="smoke from straw"),
        pytest.param({"pm25": np.linspace(400, 900, 15), "pm10": 9_984}, id="a storm that holds PM10 at full scale"),
        pytest.param({"pm25": [190, 200], "pm10": [230, 20], "co": 1.8}, id="smog while PM10 reads low"),
        pytest.param({"pm25": [20, *[NAN] * 5, 300], "pm10": NAN}, id="smog that built up in a gap"),
        pytest.param({"pm10": [8] * 200}, id="clean air that reads the same for days"),
    ],
)
def test_real_extreme_events_are_not_flagged(series):
    assert not find_flags(make_values(**series))


def test_daily_values_are_flagged_for_sentinels_but_not_for_jumps():
    assert find_flags(make_values(pm25=[20, 300, 20, 999], pm10=NAN), "daily") == {(3, "pm25"): QualityFlag.SENTINEL}


def test_a_gap_or_another_series_ends_a_run():
    days = np.datetime64("2020-01-01") + np.array([0, 1, 2, 3, 4, 6, 7, 8, 9, 10])

    assert find_flags(make_values(pm10=[80] * 10), "daily", days, np.array([0] * 9 + [1])) == {
        (4, "pm10"): QualityFlag.STUCK
    }


@given(st.integers(0, 10**6), st.sampled_from(RESOLUTIONS))
def test_a_flag_depends_only_on_the_lookback_and_not_on_the_array_layout(seed, resolution):
    rng = np.random.default_rng(seed)
    distinct_rows = rng.choice([5, 30, 80, 700, 705, 985, 999, -1, NAN], (40, 2, 6))
    values = distinct_rows.repeat(rng.choice([1, 1, 1, 13], 40), axis=0)
    values[rng.random(len(values)) < 0.1] = NAN
    row = rng.integers(len(values))
    lookback_window = values[max(row - FLAG_LOOKBACK_STEPS[resolution], 0) : row + 1]
    cities, steps = np.nonzero(np.isfinite(values).any(axis=-1).T)
    times = np.datetime64("2020-01-01", "h" if resolution == "hourly" else "D") + steps

    expected = compute_quality_flags(values, resolution)

    assert (compute_quality_flags(lookback_window, resolution)[-1] == expected[row]).all()
    assert (compute_quality_flags(values[steps, cities], resolution, times, cities) == expected[steps, cities]).all()
