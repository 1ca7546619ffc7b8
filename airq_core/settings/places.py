"""The `[places]` and `[groups]` tables."""

import re
from collections.abc import Iterable, Mapping
from math import dist
from typing import Self

from pydantic import Field, model_validator

from airq_core.domain.places import (
    Place,
    find_city,
    find_matching_cities,
    infer_place,
    is_all_keyword,
    list_province_cities,
    normalize_spelling,
)
from airq_core.errors import UnknownCityError
from airq_core.settings.section import SettingsSection

# Names must be safe in comma-separated lists, URLs and spreadsheet cells.
_NAME_PATTERN = re.compile(r"[^\W_][\w .·()（）-]{0,59}")
MAX_SAME_CITY_DEGREES = 3


class PlaceSettings(SettingsSection):
    """One `[places.NAME]` table."""

    latitude: float | None = Field(None, ge=-90, le=90, description="Degrees north. Without it, that of its city.")
    longitude: float | None = Field(None, ge=-180, le=180, description="Degrees east.")
    city: str | None = Field(None, coerce_numbers_to_str=True, description="The city that it lies in.")

    @model_validator(mode="after")
    def _require_both_coordinates(self) -> Self:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("Give both latitude and longitude, or neither")
        return self


def build_declared_places(places: Mapping[str, PlaceSettings]) -> list[Place]:
    """Convert the `[places]` tables to `Place`s of the kind "declared", each with its `city` as the parent.

    Raises:
        ValueError: If a name is invalid, is a province or is a listed city elsewhere, or if a `city` is unknown.
    """
    _validate_names(places)
    declared_names = {normalize_spelling(name): infer_place(name).name for name in places}
    declared_places = []
    for name, settings in places.items():
        if list_province_cities(name):
            raise ValueError(f"{name!r} is a province. Give the place another name")
        parent = None
        if settings.city:
            try:
                parent = declared_names.get(normalize_spelling(settings.city)) or find_city(settings.city).name
            except UnknownCityError as error:
                raise ValueError(f"The city of {name!r} is wrong. {error}") from None
        place = Place(
            name.strip(), latitude=settings.latitude, longitude=settings.longitude, kind="declared", parent=parent
        )
        matches = find_matching_cities(name)
        if len(matches) == 1 and _is_far_from(place.inherit_position(), matches[0]):
            raise ValueError(
                f"{name!r} is the listed city {matches[0].name}, which lies elsewhere. Choose another name"
            )
        declared_places.append(place)
    return declared_places


def validate_groups(groups: Mapping[str, list[str]], place_names: Iterable[str]) -> None:
    """Raise ValueError if a group is empty, or if its name is invalid, a listed city or one of `place_names`."""
    _validate_names(groups)
    place_spellings = {normalize_spelling(name) for name in place_names}
    for name, members in groups.items():
        if find_matching_cities(name) or normalize_spelling(name) in place_spellings:
            raise ValueError(f"{name!r} is a place already. Give the group another name")
        if not members:
            raise ValueError(f"The group {name!r} is empty")


def _validate_names(names: Iterable[str]) -> None:
    """Raise ValueError if a name is malformed or reserved, or differs from another only in case or punctuation."""
    names_by_spelling: dict[str, str] = {}
    for name in names:
        spelling = normalize_spelling(name)
        if not _NAME_PATTERN.fullmatch(name) or not spelling or is_all_keyword(spelling):
            raise ValueError(f"{name!r} cannot name a place or group. Use up to 60 letters, digits, spaces and hyphens")
        first_name = names_by_spelling.setdefault(spelling, name)
        if first_name != name:
            raise ValueError(f"{first_name!r} and {name!r} are one name, since case and punctuation do not count")


def _is_far_from(place: Place, city: Place) -> bool:
    """Return whether both positions are known and more than `MAX_SAME_CITY_DEGREES` apart."""
    return bool(place.position and city.position and dist(place.position, city.position) > MAX_SAME_CITY_DEGREES)
