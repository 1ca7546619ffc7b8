"""Test the arithmetic of a region's paragraph and advice: bands, sub-regions, the regional rule and its stages."""

from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_core.alerts.mask_runs import find_true_runs
from airq_core.aqi.index import compute_sub_index
from airq_core.bulletin.advice import smooth_ranks
from airq_core.bulletin.amending import RejectedChangeError, create_validated_prediction
from airq_core.bulletin.ozone import compute_ozone_range
from airq_core.bulletin.regional_rule import RegionalRule
from airq_core.bulletin.summary import group_into_bands
from airq_core.domain.places import Place, find_city, list_province_cities, list_provinces, read_data_table
from airq_core.domain.sub_regions import cover_cities, list_sub_regions
from airq_core.settings.advice import AdviceSettings

LEVEL_RANGES = st.tuples(st.integers(1, 5), st.booleans()).map(lambda pair: (pair[0], pair[0] + pair[1]))


@given(st.dictionaries(st.integers(0, 20).map(str), LEVEL_RANGES, min_size=1))
def test_each_city_is_in_one_band_of_at_most_two_levels(level_ranges):
    bands = group_into_bands(level_ranges)

    assert sorted(city for band in bands for city in band.cities) == sorted(level_ranges)
    for (low, high), cities in bands:
        assert high - low <= 1
        assert all(low <= level_ranges[city][0] and level_ranges[city][1] <= high for city in cities)


def test_listed_sub_regions_lie_in_the_direction_of_their_names():
    directions = {"north": (0, 1), "south": (0, -1), "east": (1, 1), "west": (1, -1)}
    provinces = [list_province_cities(province.name) for province in list_provinces()]
    for row in read_data_table("sub_regions.csv"):
        cities = row["cities"].split()
        (province,) = [members for members in provinces if set(cities) <= set(members)]
        for word, (axis, sign) in directions.items():
            if word in row["english"]:
                centre, province_centre = (
                    fmean(find_city(city).position[axis] for city in names) for names in (cities, province)
                )
                assert sign * (centre - province_centre) > 0, row["name"]


def test_cover_prefers_the_largest_sub_region_and_marks_a_partial_one():
    shandong = list_province_cities("山东")
    cities = ["德州", "聊城", "滨州", "菏泽", "济宁", "枣庄", "青岛"]

    sub_regions, other_cities = cover_cities(cities, list_sub_regions(shandong, shandong, {}))

    assert [(region.name, region.is_partial) for region in sub_regions] == [("鲁西南", False), ("鲁西北", True)]
    assert other_cities == ["青岛"]


@given(st.lists(st.integers(0, 10), min_size=6, max_size=6))
def test_regional_chance_is_the_weakest_city_of_the_best_chain(tenths):
    places = [Place(str(index), latitude=30 + 1.5 * index, longitude=115) for index in range(6)]  # 167 km apart
    probabilities = np.array(tenths) / 10
    chains = [indices for indices in combinations(range(6), 3) if indices[2] - indices[0] == 2]

    chance = RegionalRule.from_settings(AdviceSettings(), places).compute_chance(probabilities)

    assert chance == max(probabilities[list(chain)].min() for chain in chains)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12).map(np.array))
def test_smoothing_only_raises_days_and_leaves_no_gap_of_one_day(ranks):
    smoothed = smooth_ranks(ranks, 0)

    assert (smoothed >= ranks).all()
    assert smoothed.max() == ranks.max()
    assert all(len(run) > 1 or run.start == 0 or run.stop == len(ranks) for run in find_true_runs(smoothed == 0))


@given(st.integers(1, 200))
def test_ozone_range_inverts_the_sub_index(aqi):
    concentration, _ = compute_ozone_range(aqi, aqi)

    assert abs(compute_sub_index("o3", concentration, "daily", 2026) - aqi) <= 1


@pytest.mark.parametrize(("low", "high", "reason"), [(0, 100, "too wide"), (90, 160, "spans 3 levels")])
def test_range_that_cannot_be_filed_is_refused(low, high, reason):
    with pytest.raises(RejectedChangeError, match=reason):
        create_validated_prediction(low, high, None, ["pm25"])
