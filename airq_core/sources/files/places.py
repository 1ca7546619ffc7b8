"""Resolution of a row's city from a column, its station, `--city`, the title, or the name of the sheet or file."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import islice
from pathlib import PurePosixPath

from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.places import (
    find_city,
    find_matching_cities,
    find_station,
    infer_place,
    list_stations,
    normalize_station_name,
)
from airq_core.errors import UnknownCityError, UnreadableFileError
from airq_core.tabular.cells import clean_cell

MAX_CITY_NAME_LENGTH = 12
MAX_SAMPLED_NAMES = 500
CHINESE_NAME = re.compile("[一-鿿]{2,20}")
_FALSE_CITY_MENTION = re.compile(r"北京时间?|beijing[ _]time|asia/shanghai|日照时[数长间]", re.IGNORECASE)
_NON_CITY_SUFFIX = re.compile("区(?!域)|[省县镇路街]")  # 朝阳区, 吉林省 and 南京路 are not those cities
_PROVINCE_HEADING = re.compile("省|prov", re.IGNORECASE)
_WHOLE_CITY_NAMES = ("", "全市", "全州", "市")
_NOTE_LINE = re.compile(r"\W*(数据来源|资料来源|来源|备?注|说明|制表|(data )?source|notes?\b)", re.IGNORECASE)
_AQISTUDY_TITLE = re.compile(r"\d月份? ?([一-鿿]{2,})空气质量指数日历史数据")
_POSSIBLE_PLACE_NAME = re.compile("(?!.*([年月季日时表旬据]|汇总|天气|气象|排放|空气|污染))[一-鿿]{2,5}")


@dataclass
class PlaceResolver:
    """Finds the city of the tables in one file that have no city column."""

    file_name: str  # with its parent directories and zips
    gazetteer: Gazetteer
    city_option: str | None = None  # from `--city`
    is_only_file: bool = True  # among other files, `--city` must not relabel a file that names another city
    _has_listed_sheet: bool = field(default=False, init=False)  # a sheet so far was named after a known place
    _unlisted_sheet: str = field(default="", init=False)  # the last sheet that seemed named after an unknown place

    def find_station_name(self, sheet_name: str) -> str:
        """Return the name of the sheet or file if it is a listed station's name or code, and otherwise ""."""
        for name in map(clean_cell, (sheet_name, PurePosixPath(self.file_name).stem)):
            is_station = find_station(name) or normalize_station_name(name) in _index_cities_by_station_name()
            if is_station and not find_cities_in_text(name):
                return name
        return ""

    def resolve_station_cities(self, sheet_name: str, title: str, stations: list[str]) -> list[str]:
        """Return the city of each of `stations`, which are codes, names, or "" for rows without a station.

        A code determines its city. A name is the last resort, since several cities use the same names.
        """
        cities_by_code = [station.city if station else None for station in map(find_station, stations)]
        declared_places = list(filter(None, map(self.gazetteer.find_declared, stations)))
        if len(declared_places) == len(stations):  # a declared place needs no city
            named_cities = self._find_named_places(sheet_name, title, find_cities_in_text)
            default_city = self.city_option or next(iter(named_cities), None)
            return [
                city or place.parent or default_city or place.name
                for city, place in zip(cities_by_code, declared_places, strict=True)
            ]
        if len(set(cities_by_code) - {None}) > 1 and None in cities_by_code:
            unlisted_station = stations[cities_by_code.index(None)]
            raise UnreadableFileError(f"The station {unlisted_station!r} is not listed. Add a city column.")
        table_city = next(filter(None, cities_by_code), None) or self.resolve_city(sheet_name, title, stations)
        return [city or table_city for city in cities_by_code]

    def resolve_city(self, sheet_name: str, title: str, stations: Sequence[str] = ()) -> str:
        """Return a table's one city, from `--city`, its title, its sheet, its path, or else its `stations`.

        Raises:
            UnreadableFileError: If they name no city, or several.
        """
        if not self.gazetteer.find_declared_in_text(title):
            title = " ".join(find_place_lines(title))
        self._reject_unlisted_place("" if any(stations) else sheet_name, title)
        candidates = self._find_named_places(sheet_name, title, self._find_places_in_text)
        if stations and not candidates and not self.city_option:
            cities_by_name = _index_cities_by_station_name()
            city_sets = [cities_by_name.get(normalize_station_name(name), set()) for name in stations]
            candidates = set.intersection(*city_sets)
        if self.city_option:
            if self.is_only_file or not candidates or self.city_option in candidates:
                return self.city_option
            raise UnreadableFileError(
                f"It names {' and '.join(sorted(candidates))}, not {self.city_option}. Import it on its own."
            )
        if not candidates:
            raise UnreadableFileError("No column, title or file name gives its city. Add --city NAME.")
        if len(candidates) > 1:
            choices = " or ".join(sorted(candidates))
            raise UnreadableFileError(f"Its name or title could mean {choices}. Add --city NAME.")
        return candidates.pop()

    def _find_named_places(self, sheet_name: str, title: str, find_places: Callable[[str], Sequence[str]]) -> set[str]:
        """Return the places named by both content and file name, else by either, else by the nearest directory."""
        *directories, base_name = self.file_name.split("/")
        content_places = set(find_places(f"{sheet_name} {title}"))
        file_name_places = set(find_places(base_name))
        if content_places or file_name_places:
            return (content_places & file_name_places) or (content_places | file_name_places)
        for directory in reversed(directories):
            if places := find_places(directory):
                return set(places)
        return set()

    def _find_places_in_text(self, text: str) -> list[str]:
        """Return the declared places and cities in `text`, except each declared place's own city."""
        declared_places = self.gazetteer.find_declared_in_text(clean_cell(text))
        implied_cities = {
            city for place in declared_places for city in (place.parent, *find_cities_in_text(place.name))
        }
        cities = [city for city in find_cities_in_text(text) if city not in implied_cities]
        return [place.name for place in declared_places] + cities

    def _reject_unlisted_place(self, sheet_name: str, title: str) -> None:
        """Raise `UnreadableFileError` for an unlisted town's table, which would get the file name's city."""
        if self._find_places_in_text(sheet_name):
            self._has_listed_sheet = True
        elif _POSSIBLE_PLACE_NAME.fullmatch(sheet_name) and not self._find_places_in_text(title):
            self._unlisted_sheet = sheet_name
        unlisted_names = [name for name in _AQISTUDY_TITLE.findall(title) if not self._find_places_in_text(name)]
        if self._has_listed_sheet and self._unlisted_sheet and not self.city_option:
            unlisted_names.append(self._unlisted_sheet)
        if unlisted_names and not (self.city_option and self.is_only_file):
            raise UnreadableFileError(
                f"It has a table of {unlisted_names[0]!r}, which is no listed city. Remove that table, or put it in a "
                "file of its own and add --city NAME."
            )


def find_place_lines(title: str) -> list[str]:
    """Return the lines of `title` that name the table's place. Notes and a copied web page's menus are excluded."""
    lines = [line for line in title.splitlines() if not _NOTE_LINE.match(line)]
    aqistudy_lines = [line for line in lines if _AQISTUDY_TITLE.search(line)]
    return aqistudy_lines[-1:] or [line for line in lines if find_cities_in_text(line)]


@lru_cache(maxsize=256)
def find_cities_in_text(text: str) -> tuple[str, ...]:
    """Return the sorted cities that a title or file name mentions, in Chinese, in pinyin or by code.

    >>> find_cities_in_text("2014年1月马鞍山空气质量指数日历史数据"), find_cities_in_text("aqi_wuhan_2020.csv")
    (('马鞍山',), ('武汉',))
    """
    text = _FALSE_CITY_MENTION.sub(" ", clean_cell(text))
    words = re.findall(r"[A-Za-z']{4,}|(?<!\d)\d{6}(?!\d)", text)
    words += re.findall(r"[A-Z][a-z']{3,}(?=[A-Z])", text)  # CamelCase
    for phrase in CHINESE_NAME.findall(text):
        words += _segment_city_names(phrase)
    return tuple(sorted({city.name for word in words for city in find_matching_cities(word)}))


def is_city_column(heading: str, cells: Iterable[str], gazetteer: Gazetteer) -> bool:
    """Return whether most distinct non-numeric `cells` are cities or declared places. Provinces are excluded."""
    if _PROVINCE_HEADING.search(heading):
        return False
    names = [name for name in islice(dict.fromkeys(cells), MAX_SAMPLED_NAMES) if not name.isdigit()]
    place_count = sum(bool(find_matching_cities(name) or gazetteer.find_declared(name)) for name in names)
    return place_count > len(names) / 2


def resolve_city_cell(cell: str, gazetteer: Gazetteer, city_option: str | None, is_only_name: bool) -> str:
    """Return the place that a city column's `cell` names. Raise `UnreadableFileError` if it is unknown or ambiguous.

    If `cell` does not match exactly one place, `city_option` is returned when it is among the matches, or when `cell`
    is the only distinct name in its column (`is_only_name`).
    """
    candidates = [place.name for place in gazetteer.find_matching_places(cell)]
    if len(candidates) == 1:
        return candidates[0]
    if city_option and (is_only_name or city_option in candidates):
        return city_option
    try:
        return find_city(cell, [place.name for place in gazetteer.declared]).name
    except UnknownCityError as error:
        advice = "--city NAME settles it." if candidates or is_only_name else "Correct or remove its rows."
        if not candidates:
            advice += f' If it is a place of your own, add [places."{cell[:60]}"] to airq.toml.'
        raise UnreadableFileError(f"{error} {advice}") from None


def resolve_county_cell(city: str, cell: str, gazetteer: Gazetteer) -> str:
    """Return the place name under which the county `cell` of `city` is stored.

    A county is a separate place, and is not part of its city's mean. Some are listed cities, as 昆山 is in 苏州.
    """
    if cell in _WHOLE_CITY_NAMES:
        return city
    matches = find_matching_cities(cell)
    city_code = infer_place(city).code
    # The first four of a code's six digits identify the prefecture.
    if len(matches) == 1 and city_code and (matches[0].code or 0) // 100 == city_code // 100:
        return matches[0].name
    return gazetteer.resolve_station_name(city, cell)


def _segment_city_names(phrase: str) -> Iterator[str]:
    """Split a Chinese `phrase` into the longest city names and single characters, omitting names of other places."""
    start = 0
    while start < len(phrase):
        lengths = range(MAX_CITY_NAME_LENGTH, 1, -1)
        length = next((length for length in lengths if find_matching_cities(phrase[start : start + length])), 1)
        name = phrase[start : start + length]
        start += length
        if name.endswith("市") or not _NON_CITY_SUFFIX.match(phrase, start):
            yield name


@cache
def _index_cities_by_station_name() -> dict[str, set[str]]:
    """Return, for each normalized station name, the cities that have a station of that name."""
    cities: dict[str, set[str]] = {}
    for station in list_stations():
        for name in filter(None, (station.name, station.pinyin)):
            cities.setdefault(normalize_station_name(name), set()).add(station.city)
    return cities
