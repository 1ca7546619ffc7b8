"""`Place`, and look-ups of the listed cities, stations and provinces by any of their names.

The lists are constant tables that ship in `data/`. `Gazetteer` adds the places of one installation.
"""

import csv
import re
import shlex
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache, lru_cache, reduce
from pathlib import Path
from typing import Literal, Self

from airq_core.errors import UnknownCityError
from airq_core.i18n.catalogue import Language
from airq_core.i18n.messages import Message, join_sentences

DATA_DIRECTORY = Path(__file__).with_name("data")
STATION_CODE_PATTERN = re.compile(r"[0-9]{4,6}[A-Z]", re.IGNORECASE)
# Joins a city to a station or county that has no code, since such names repeat between cities: 淄博·临淄区.
PARENT_SEPARATOR = "·"
# Fuzzy matching is slow on long text, so only this many characters are compared.
MAX_SUGGESTION_INPUT_LENGTH = 40

PlaceKind = Literal["city", "station", "declared"]


@dataclass(frozen=True)
class Place:
    """A city, a station or county, or a site that the user declared."""

    name: str  # the key in the store: a city's short Chinese name, or a station's code
    pinyin: str | None = None
    code: int | None = None  # CNEMC's city code
    latitude: float | None = None
    longitude: float | None = None
    kind: PlaceKind = "city"  # a county counts as a station
    parent: str | None = None  # the city that it lies in
    label: str | None = None  # a station's name, as opposed to its code

    @property
    def position(self) -> tuple[float, float] | None:
        """The latitude and longitude, or None if either is unknown."""
        return None if self.latitude is None or self.longitude is None else (self.latitude, self.longitude)

    def get_display_name(self, language: Language) -> str:
        """Return the name to show in `language`. A station is shown by its label, and not only by its code.

        >>> [infer_place(name).get_display_name(language) for name in ("1001A", "济南") for language in ("zh", "en")]
        ['北京·万寿西宫', 'Wanshouxigong', '济南', 'Jinan']
        """
        if language == "en" and self.pinyin:
            return self.pinyin
        if not (self.label and STATION_CODE_PATTERN.fullmatch(self.name)):
            return self.name
        if language == "zh":
            return PARENT_SEPARATOR.join(filter(None, [self.parent, self.label]))
        return f"{self.name} {self.label}"

    def inherit_position(self, parent: "Place | None" = None) -> Self:
        """Return this place with its parent's position if it has none. `parent` defaults to the listed city."""
        if self.position or not self.parent:
            return self
        parent = parent or infer_place(self.parent)
        return replace(self, latitude=parent.latitude, longitude=parent.longitude)


@dataclass(frozen=True)
class Station:
    """A listed monitoring station."""

    code: str
    name: str
    city: str
    background: bool  # a background (control) station is excluded from its city's mean
    pinyin: str = ""  # as spelt in the files of the Beijing sites


@dataclass(frozen=True)
class Province:
    """A listed province."""

    name: str  # without its suffix, unless a city has that name too
    english: str
    number: int  # the first two digits of its cities' codes


def quote_for_shell(name: str) -> str:
    """Quote `name` for a shell command if it needs quoting. `shlex.quote` alone would quote every Chinese name."""
    return name if re.fullmatch(r"[\w/.-]+", name) else shlex.quote(name)


def is_all_keyword(name: str) -> bool:
    """Return whether `name` is the keyword `all`, which stands for every city with data."""
    return name.strip().lower() == "all"


def find_city(text: str | int, other_names: Iterable[str] = ()) -> Place:
    """Return the listed city whose name, pinyin, alias or code is `text`.

    >>> {find_city(text).name for text in ("北京", "北京市", "Beijing", "110000")}
    {'北京'}

    Raises:
        UnknownCityError: If no city or several match. The message may suggest a city or one of `other_names`.
    """
    matches = find_matching_cities(str(text))
    if len(matches) == 1:
        return matches[0]
    if matches:
        choices = _join_alternatives([f"{city.name} ({city.code})" for city in matches])
        raise UnknownCityError(Message("place.ambiguous_city", text=text, choices=choices))
    suggestions = _suggest_names(str(text), other_names)
    if suggestions:
        hint = Message("place.suggestion", choices=_join_alternatives(suggestions))
    else:
        hint = Message("place.name_examples")
    raise UnknownCityError(join_sentences(Message("place.unknown_city", text=text), hint))


def _suggest_names(text: str, other_names: Iterable[str]) -> list[str]:
    """Return the closest fuzzy match to `text`: one of `other_names`, or the listed cities as "name (pinyin)".

    The result is empty if no spelling is close, or if the closest is a city code.
    """
    other_names_by_spelling = {normalize_spelling(name): name for name in other_names}
    candidates = [*_index_cities_by_spelling(), *other_names_by_spelling]
    query = normalize_spelling(text)[:MAX_SUGGESTION_INPUT_LENGTH]
    close_matches = get_close_matches(query, candidates, n=1, cutoff=0.6)
    if not close_matches:
        return []
    spelling = close_matches[0]
    if spelling in other_names_by_spelling:
        return [other_names_by_spelling[spelling]]
    if spelling.isdigit():  # a similar code does not indicate a similar city
        return []
    return [f"{city.name} ({city.pinyin})" for city in _index_cities_by_spelling()[spelling]]


def _join_alternatives(names: list[str]) -> str:
    """Join `names` with a translatable "or"."""
    return reduce(lambda joined, name: Message("text.either", one=joined, other=name), names)


@lru_cache(maxsize=16384)
def infer_place(name: str) -> Place:
    """Build a `Place` from `name` and the listed tables alone.

    A station code or `city·name` gives a station, and any other name a city. An unlisted name is not an error, because
    a feed or the archive may report a city that is not listed.
    """
    if STATION_CODE_PATTERN.fullmatch(name):
        if station := find_station(name):
            return Place(station.code, station.pinyin or None, kind="station", parent=station.city, label=station.name)
        return Place(name.upper(), kind="station")
    if PARENT_SEPARATOR in name:
        city, label = name.split(PARENT_SEPARATOR, 1)
        return Place(name, kind="station", parent=city, label=label)
    matches = find_matching_cities(name)
    return matches[0] if len(matches) == 1 else Place(_strip_city_suffix(name.strip()))


def find_matching_cities(text: str) -> list[Place]:
    """Return every listed city whose name, pinyin, alias or code is spelt `text`. Several may share a pinyin."""
    return _index_cities_by_spelling().get(normalize_spelling(text), [])


def list_cities() -> list[Place]:
    """Return every listed city."""
    return list(_load_cities())


def find_station(code: str) -> Station | None:
    """Return the listed station with a `code` such as 1001A, or None."""
    return _load_stations().get(code.strip().upper())


def list_stations() -> list[Station]:
    """Return every listed station."""
    return list(_load_stations().values())


def resolve_station(city: str, text: str) -> Place:
    """Return the station or county of `city` whose code or name is `text`. An unlisted one is named `city·text`.

    >>> [resolve_station("北京", text).name for text in ("1002a", "Dingling", "定陵(对照点)", "密云区")]
    ['1002A', '1002A', '1002A', '北京·密云区']
    """
    if STATION_CODE_PATTERN.fullmatch(text):
        station = infer_place(text)
        if station.parent in (None, city):
            return replace(station, parent=city or None)
    codes = _index_station_codes().get((city, normalize_station_name(text, city)), set())
    if len(codes) == 1:
        return infer_place(min(codes))
    label = text.replace("/", "-")  # the name becomes a segment of a URL path
    return infer_place(f"{city}{PARENT_SEPARATOR}{label}")


def find_province(text: str) -> Province | None:
    """Return the province spelt `text`, or None. A name that a city also has means the city.

    >>> find_province("Shandong").name, find_province("Jilin Province").name, find_province("吉林")
    ('山东', '吉林省', None)
    """
    return None if find_matching_cities(text) else _load_provinces().get(normalize_spelling(text))


def list_provinces() -> list[Province]:
    """Return every listed province."""
    return list(dict.fromkeys(_load_provinces().values()))


def list_province_cities(text: str) -> list[str] | None:
    """Return the cities of the province spelt `text` in the official order, or None if it is not a province.

    A county-level city is omitted if its prefecture is listed.

    >>> list_province_cities("吉林省")[:3], list_province_cities("吉林"), list_province_cities("Hainan")[0]
    (['长春', '吉林', '四平'], None, '海口')
    """
    province = find_province(text)
    if not province:
        return None
    names_by_code = {
        city.code: city.name for city in _load_cities() if city.code and city.code // 10_000 == province.number
    }
    names = []
    for code in sorted(names_by_code):
        prefecture_code = code - code % 100
        if code == prefecture_code or prefecture_code not in names_by_code:
            names.append(names_by_code[code])
    return names


def is_background_station(station: str, city: str) -> bool:
    """Return whether `station` is a background (control) station, which is excluded from the mean of `city`.

    True if `station` contains 对照 or 背景, or is the code, name or pinyin of a listed one in `city`.
    """
    if re.search("对照|背景", station):
        return True
    return (normalize_station_name(station, city), city) in _index_background_stations()


def _strip_city_suffix(name: str) -> str:
    """Remove a final 市 or 地区, if at least two characters remain."""
    return re.sub(r"(?<=..)(市|地区)$", "", name)


@lru_cache(maxsize=16384)
def normalize_spelling(text: str) -> str:
    """Return the look-up key of a name: lower case, without accents, spaces, punctuation or a suffix for "city"."""
    characters = unicodedata.normalize("NFKD", text).lower()
    alphanumeric = "".join(character for character in characters if character.isalnum())
    return _strip_city_suffix(alphanumeric.removesuffix("city"))


def normalize_station_name(text: str, city: str = "") -> str:
    """Return the look-up key of a station's name, without `city` as a prefix or a suffix that means "station".

    >>> {normalize_station_name(text, "北京") for text in ("定陵(对照点)", "定陵子站", "北京市定陵")}
    {'定陵'}
    """
    prefix = rf"^{re.escape(city)}市?[-_· ]?(?=..)"
    suffix = r"(?<=..)([(（](对照|背景|国控)[点站]?[)）]|(空气|监测|子)?站点?|监测点|[-_ ](aq|station|site))$"
    return normalize_spelling(re.sub(f"{prefix}|{suffix}", "", text, flags=re.IGNORECASE))


def read_data_table(file_name: str) -> list[dict[str, str]]:
    """Read the CSV file `file_name` in DATA_DIRECTORY as one dictionary for each row, by column name."""
    return list(csv.DictReader((DATA_DIRECTORY / file_name).read_text("utf-8").splitlines()))


@cache
def _load_cities() -> dict[Place, list[str]]:
    """Return each listed city with all its names: Chinese, pinyin, code and aliases."""
    names_by_city = {}
    for row in read_data_table("cities.csv"):
        if row["code"]:
            city = Place(row["name"], row["pinyin"], int(row["code"]), float(row["latitude"]), float(row["longitude"]))
        else:
            city = Place(row["name"], row["pinyin"])
        names = [row["name"], row["pinyin"], row["code"], *row["aliases"].split()]
        names_by_city[city] = [name for name in names if name]
    return names_by_city


@cache
def _index_cities_by_spelling() -> dict[str, list[Place]]:
    """Return the listed cities by each normalised spelling of their name, pinyin, code and aliases."""
    cities_by_spelling: dict[str, list[Place]] = {}
    for city, names in _load_cities().items():
        for spelling in {normalize_spelling(name) for name in names}:
            cities_by_spelling.setdefault(spelling, []).append(city)
    return cities_by_spelling


@cache
def _load_stations() -> dict[str, Station]:
    """Return the listed stations by code."""
    return {
        row["code"]: Station(row["code"], row["name"], row["city"], row["background"] == "1", row["pinyin"])
        for row in read_data_table("stations.csv")
    }


@cache
def _index_station_codes() -> dict[tuple[str, str], set[str]]:
    """Return the codes of the listed stations by city and normalised station name, in Chinese and in pinyin."""
    codes: dict[tuple[str, str], set[str]] = {}
    for station in _load_stations().values():
        for name in filter(None, (station.name, station.pinyin)):
            codes.setdefault((station.city, normalize_station_name(name, station.city)), set()).add(station.code)
    return codes


@cache
def _load_provinces() -> dict[str, Province]:
    """Return the provinces by each normalised spelling of their names and codes."""
    provinces: dict[str, Province] = {}
    for row in read_data_table("provinces.csv"):
        english_names = row["english"].split(";")
        names = [row["name"] + suffix for suffix in ("", row["ending"], "省")]
        names += [name + suffix for name in english_names for suffix in ("", " Province", " Sheng")]
        names.append(f"{row['code']}0000")
        canonical_name = row["name"] + (row["ending"] if find_matching_cities(row["name"]) else "")
        province = Province(canonical_name, english_names[0], int(row["code"]))
        provinces |= dict.fromkeys(map(normalize_spelling, names), province)
    return provinces


@cache
def _index_background_stations() -> set[tuple[str, str]]:
    """Return a (normalised name, city) pair for the code, name and pinyin of each listed background station."""
    return {
        (normalize_station_name(name, station.city), station.city)
        for station in _load_stations().values()
        if station.background
        for name in (station.code, station.name, station.pinyin)
        if name
    }
