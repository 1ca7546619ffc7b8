"""`Gazetteer`: the places and groups that one installation knows, whether listed, stored or declared by its user."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from airq_core.domain.places import (
    Place,
    find_city,
    find_matching_cities,
    find_province,
    find_station,
    infer_place,
    is_all_keyword,
    list_province_cities,
    list_stations,
    normalize_spelling,
    resolve_station,
)
from airq_core.errors import UnknownCityError
from airq_core.i18n.messages import Message, join_sentences

MAX_CHOICES_IN_ERROR = 6


class Gazetteer:
    """Resolves the names that users type to the canonical names that the store uses.

    >>> gazetteer = Gazetteer([Place("site-A", kind="declared")], groups={"region": ["Site A", "1001A", "海南"]})
    >>> gazetteer.resolve_names(["region", "Jinan"])
    ['site-A', '1001A', '海口', '三亚', '三沙', '儋州', '济南']
    """

    def __init__(
        self,
        declared: Iterable[Place] = (),
        groups: Mapping[str, Sequence[str]] | None = None,
        stored: Iterable[Place] = (),
        with_data: Iterable[str] = (),
    ) -> None:
        """Index the places. `stored` and `with_data` are iterated only when first needed.

        Args:
            declared: The places declared in the settings.
            groups: The member names of each group in the settings.
            stored: The places in the store.
            with_data: The names that `all` stands for.
        """
        self._stored_iterable = stored
        self._with_data_iterable = with_data
        self._group_names = list(groups or {})
        self._members_by_spelling = {normalize_spelling(name): members for name, members in (groups or {}).items()}
        self._declared_by_spelling = {
            normalize_spelling(place.name): self._merge_declaration(place) for place in declared
        }
        self._declared_by_name = {place.name: place for place in self._declared_by_spelling.values()}

    @property
    def declared(self) -> list[Place]:
        return list(self._declared_by_name.values())

    @property
    def stored_names(self) -> list[str]:
        return sorted(self._stored_by_name)

    def get_place(self, name: str) -> Place:
        """Return the place with the canonical `name`: as declared, or else as stored, or else as inferred."""
        return self._declared_by_name.get(name) or self._stored_by_name.get(name) or infer_place(name)

    def find_declared(self, text: str) -> Place | None:
        """Return the declared place spelt `text`, or None."""
        return self._declared_by_spelling.get(normalize_spelling(text))

    def find_matching_places(self, text: str) -> list[Place]:
        """Return every place spelt `text`. A station matches only by its code, because station names repeat."""
        if place := self.find_declared(text):
            return [place]
        if cities := find_matching_cities(text):
            return [self.get_place(city.name) for city in cities]
        if station := find_station(text):
            return [self.get_place(station.code)]
        place = self._stored_by_name.get(text) or self._stored_by_spelling.get(normalize_spelling(text))
        return [place] if place else []

    def find_place(self, text: str) -> Place:
        """Return the single place that `text` names. Among stations that share a name, stored ones take precedence.

        Raises:
            UnknownCityError: If `text` is unknown, is ambiguous, or names a group or a province.
        """
        matches = self.find_matching_places(text)
        if len(matches) == 1:
            return matches[0]
        if self.find_group_name(text):
            raise UnknownCityError(Message("place.is_group", text=text))
        stations = [] if matches else self._stations_by_spelling.get(normalize_spelling(text), [])
        stations = [station for station in stations if station.name in self._stored_by_name] or stations
        if len(stations) == 1:
            return self.get_place(stations[0].name)
        if stations:
            choices = ", ".join(f"{station.name} ({station.parent})" for station in stations[:MAX_CHOICES_IN_ERROR])
            raise UnknownCityError(Message("place.ambiguous_station", count=len(stations), text=text, choices=choices))
        return find_city(text, [*self._declared_by_name, *self._group_names])

    def find_group_name(self, text: str) -> str | None:
        """Return the canonical name of the group or province spelt `text`, or None.

        A declared place takes precedence over a province of the same name.
        """
        for name in self._group_names:
            if normalize_spelling(name) == normalize_spelling(text):
                return name
        province = find_province(text)
        return province.name if province and not self.find_declared(text) else None

    def get_group_members(self, name: str) -> list[str] | None:
        """Return the places of the group or province `name` in order, or None for any other name."""
        if normalize_spelling(name) in self._members_by_spelling:
            return self.resolve_setting([name], "groups", [])
        return list_province_cities(name)

    def normalize_name(self, name: str) -> str:
        """Return a place's canonical name, or raise as `find_place` does. `all`, provinces and groups are unchanged."""
        return name if is_all_keyword(name) or self.get_group_members(name) else self.find_place(name).name

    def resolve_names(self, names: Iterable[str]) -> list[str]:
        """Expand `names` of places, groups, provinces and `all` to distinct canonical place names, in order.

        Raises:
            UnknownCityError: If a name or a group's member is unknown or ambiguous.
        """
        return self._expand_names(name for name, _ in self._flatten_groups(names))

    def resolve_arguments(self, names: Iterable[str]) -> list[str]:
        """Expand `names` like `resolve_names`, but skip a group's unknown members, which are errors of the settings."""
        canonical_names = [self.find_group_name(name) or self.normalize_name(name) for name in names]
        return self.resolve_setting(canonical_names, "cities", [])

    def resolve_explicit_names(self, names: Iterable[str]) -> list[str]:
        """Return the places that `names` and their groups list individually, ignoring provinces and `all`.

        Missing data is a fault only for these places. Unknown names are skipped.
        """
        valid_names = self.flatten_setting(names, "cities", [])
        return self._expand_names(
            name for name in valid_names if not is_all_keyword(name) and list_province_cities(name) is None
        )

    def resolve_setting(self, names: Iterable[str], setting: str, problems: list[str]) -> list[str]:
        """Expand the `names` of `setting` like `resolve_names`, but append a message to `problems` for unknown ones."""
        return self._expand_names(self.flatten_setting(names, setting, problems))

    def flatten_setting(self, names: Iterable[str], setting: str, problems: list[str]) -> list[str]:
        """Return the valid names, with groups replaced by their members. Provinces and `all` are not expanded.

        Each unknown name adds a message to `problems`, which names `setting` or else the group that lists it.
        """
        valid_names = []
        for name, group in self._flatten_groups(names):
            try:
                self._expand_name(name)
            except UnknownCityError as error:
                source = f"groups.{group}" if group else setting
                problems.append(join_sentences(Message("settings.unknown_city", setting=source), str(error)))
            else:
                valid_names.append(name)
        return valid_names

    def resolve_station_name(self, city: str, text: str) -> str:
        """Return the canonical name of the station or county of `city` whose code or name is `text`."""
        declared = self.find_declared(text)
        if declared and declared.kind != "city" and declared.parent in (None, city):
            return declared.name
        return resolve_station(city, text).name

    def find_declared_in_text(self, text: str) -> list[Place]:
        """Return the declared places that a title or file name mentions as whole words: site-A1 is not site-A."""
        places = []
        # Each match is removed, longest first, so that a name does not also match inside a longer one.
        characters = re.sub(r"[\W_]", "", text.lower())  # a name's pattern is compiled only if it can match
        candidates = [spelling for spelling in self._declared_by_spelling if spelling in characters]
        for spelling in sorted(candidates, key=len, reverse=True):
            name_pattern = r"[\W_]*".join(map(re.escape, spelling))
            text, match_count = re.subn(rf"(?<![a-z0-9]){name_pattern}(?![a-z0-9])", " ", text.lower())
            if match_count:
                places.append(self._declared_by_spelling[spelling])
        return places

    def _flatten_groups(self, names: Iterable[str], parents: tuple[str, ...] = ()) -> Iterator[tuple[str, str | None]]:
        """Yield each name that is not a group, with the group that lists it. `parents` are the groups being expanded.

        Inside a group, its own name means the province, if there is one, and otherwise adds nothing.
        """
        for name in names:
            spelling = normalize_spelling(name)
            is_group = spelling in self._members_by_spelling
            if is_group and spelling not in map(normalize_spelling, parents):
                group_name = self.find_group_name(name) or name
                yield from self._flatten_groups(self._members_by_spelling[spelling], (*parents, group_name))
            elif not is_group or list_province_cities(name) is not None:
                yield name, parents[-1] if parents else None

    def _expand_names(self, names: Iterable[str]) -> list[str]:
        """Apply `_expand_name` to each name, and drop duplicates."""
        return list(dict.fromkeys(place for name in names for place in self._expand_name(name)))

    def _expand_name(self, name: str) -> list[str]:
        """Return the canonical place names of `all`, a province or a single place."""
        places = self._names_with_data if is_all_keyword(name) else list_province_cities(name)
        return [self.find_place(name).name] if places is None else places

    def _merge_declaration(self, declared: Place) -> Place:
        """Return `declared` under its canonical name, merged with the listed city or the station that it refers to.

        The declared parent and position take precedence over the known ones. If it refers to neither, only its name can
        change: it takes that of a stored place with the same spelling.
        """
        existing = infer_place(declared.name)
        if existing.kind == "station":
            existing = self._stored_by_name.get(existing.name, existing)
        elif find_matching_cities(declared.name) != [existing]:
            # A place keeps its data when its name is respelt, and when it is declared after a file named it.
            stored = self._stored_by_spelling.get(normalize_spelling(existing.name))
            station = resolve_station(declared.parent, declared.name) if declared.parent else existing
            if stored or not (station.name in self._stored_by_name or find_station(station.name)):
                return replace(declared, name=(stored or existing).name)
            existing = self._stored_by_name.get(station.name, station)
        position_source = declared if declared.position else existing
        return replace(
            existing,
            parent=declared.parent or existing.parent,
            latitude=position_source.latitude,
            longitude=position_source.longitude,
        )

    @cached_property
    def _stored_by_name(self) -> dict[str, Place]:
        return {place.name: place for place in self._stored_iterable}

    @cached_property
    def _stored_by_spelling(self) -> dict[str, Place]:
        return {normalize_spelling(name): place for name, place in self._stored_by_name.items()}

    @cached_property
    def _names_with_data(self) -> list[str]:
        return list(self._with_data_iterable)

    @cached_property
    def _stations_by_spelling(self) -> dict[str, list[Place]]:
        """The listed and stored stations by each spelling of their names, with and without their city as a prefix."""
        listed = {station.code: infer_place(station.code) for station in list_stations()}
        stations_by_spelling: dict[str, list[Place]] = {}
        for place in (listed | self._stored_by_name).values():
            if place.kind != "station":
                continue
            names = filter(None, (place.label, listed.get(place.name, place).label, place.pinyin))
            for spelling in {normalize_spelling(f"{prefix}{name}") for name in names for prefix in ("", place.parent)}:
                stations_by_spelling.setdefault(spelling, []).append(place)
        return stations_by_spelling
