"""Name a set of cities by the sub-regions that they fill, such as 冀中南."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from airq_core.domain.places import list_province_cities, list_provinces, read_data_table
from airq_core.i18n.catalogue import Language

MIN_SUB_REGION_SIZE = 2
MIN_MAJORITY_FRACTION = 0.75  # of a set of cities, for "most of" it


@dataclass(frozen=True)
class SubRegion:
    """A named part of a province or group."""

    name: str
    english: str
    cities: frozenset[str]
    is_partial: bool = False  # whether it stands for most of its cities, and not for all

    def get_display_name(self, language: Language) -> str:
        return self.english if language == "en" else self.name


def list_sub_regions(
    cities: Collection[str], forecast_cities: Collection[str], groups: Mapping[str, Sequence[str]]
) -> list[SubRegion]:
    """List the sub-regions of the region `cities`, each reduced to its members among `forecast_cities`.

    One of the user's `groups` that lies within `cities` is a sub-region, and replaces each default that shares a city
    with it. Any group replaces the default of the same name. The defaults are the listed sub-regions and provinces.
    A sub-region is omitted unless most of its cities, and not all of the region's, are in `forecast_cities`.
    """
    user_regions = [
        SubRegion(name, name, frozenset(members)) for name, members in groups.items() if set(members) < set(cities)
    ]
    grouped_cities = {city for region in user_regions for city in region.cities}
    defaults = [
        region
        for region in _load_default_sub_regions()
        if region.name not in groups and region.cities.isdisjoint(grouped_cities)
    ]
    sub_regions = []
    for region in [*user_regions, *defaults]:
        members = region.cities.intersection(forecast_cities)
        if MIN_SUB_REGION_SIZE <= len(members) < len(forecast_cities) and 2 * len(members) > len(region.cities):
            sub_regions.append(replace(region, cities=members))
    return sub_regions


def cover_cities(cities: Sequence[str], sub_regions: Sequence[SubRegion]) -> tuple[list[SubRegion], list[str]]:
    """Return the sub-regions that `cities` fill wholly or mostly, largest first, and the cities outside them."""
    remaining = set(cities)
    chosen: list[SubRegion] = []
    while True:
        candidates = [
            replace(region, is_partial=not region.cities <= remaining)
            for region in sub_regions
            if len(region.cities & remaining) >= MIN_MAJORITY_FRACTION * len(region.cities)
        ]
        if not candidates:
            return chosen, [city for city in cities if city in remaining]
        largest = max(candidates, key=lambda region: (len(region.cities & remaining), not region.is_partial))
        chosen.append(largest)
        remaining -= largest.cities


def locate_cities(cities: Sequence[str], sub_regions: Sequence[SubRegion]) -> list[SubRegion]:
    """Return the sub-region that best encloses most of `cities`, or else their cover if it holds most, or else []."""
    min_count = MIN_MAJORITY_FRACTION * len(cities)
    enclosing = [region for region in sub_regions if len(region.cities.intersection(cities)) >= min_count]
    if enclosing:
        return [max(enclosing, key=lambda region: (len(region.cities.intersection(cities)), -len(region.cities)))]
    covering, other_cities = cover_cities(cities, sub_regions)
    return covering if len(cities) - len(other_cities) >= min_count else []


@cache
def _load_default_sub_regions() -> list[SubRegion]:
    """Return each province, which a group may span, and the sub-regions in `sub_regions.csv`."""
    provinces = [
        SubRegion(province.name, province.english, frozenset(list_province_cities(province.name) or ()))
        for province in list_provinces()
    ]
    rows = read_data_table("sub_regions.csv")
    return provinces + [SubRegion(row["name"], row["english"], frozenset(row["cities"].split())) for row in rows]
