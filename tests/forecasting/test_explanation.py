"""The sentence that describes a day's contributions, and their mean over a region."""

from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_core.clock import DAY
from airq_core.domain.contributions import FACTORS, Contributions
from airq_core.domain.variables import VARIABLES
from airq_core.forecasting.explanation import describe_parts
from airq_core.i18n.messages import render_message

TODAY = datetime(2023, 2, 10)


def build_contributions(first_day, daily_parts):
    """Build contributions with the [day, factor] `daily_parts` for every variable."""
    return Contributions(first_day, np.repeat(np.array(daily_parts, float)[:, None], len(VARIABLES), axis=1))


@pytest.mark.parametrize(
    ("parts", "kind", "expected"),
    [
        ({"weather": 4}, "smog", "接近常态水平（100）。"),
        ({"weather": -30, "upwind": 28}, "smog", "上风向及周边浓度偏高（+28）与气象条件有利于扩散（−30）大致抵消。"),
        ({"weather": 6, "local": 6}, "smog", "高于常态水平（100），由几项较小的影响叠加而成。"),
        ({"weather": -50, "local": 10}, "smog", "气象条件有利于扩散（−50），本地前期浓度偏高（+10）抵消了部分影响。"),
        ({"weather": 40}, "ozone", "主要原因是气象条件有利于臭氧生成（+40）。"),
        ({"dust": 60, "upwind": 90}, "dust", "主要原因是上风向及周边有沙尘（+90），其次是沙尘风险（+60）。"),
    ],
)
def test_sentence_names_the_significant_factors_in_the_terms_of_the_pollution(parts, kind, expected):
    sentence = describe_parts(dict.fromkeys(FACTORS, 0) | {"baseline": 100} | parts, kind, is_region=False)

    assert render_message(sentence, "zh").endswith(expected)


def test_region_mean_is_by_calendar_day_and_ignores_missing_forecasts():
    older = build_contributions(TODAY - DAY, np.outer([99, 10, np.nan], np.ones(len(FACTORS))))
    newer = build_contributions(TODAY, np.outer([20, 30, 40], np.ones(len(FACTORS))))

    mean = Contributions.average([older, newer])

    assert [mean.get_parts(TODAY + lead * DAY).get("weather") for lead in range(-1, 4)] == [None, 15, 30, 40, None]


@given(st.lists(st.floats(-200, 200), min_size=len(FACTORS), max_size=len(FACTORS)))
def test_rounded_parts_sum_to_the_rounded_total(parts):
    rounded = build_contributions(TODAY, [parts]).get_rounded_aqi_parts(TODAY)

    assert sum(rounded.values()) == round(sum(parts))
