"""Parsing of a column heading into its meaning, unit, averaging period and time zone.

The vocabulary is in `spellings` and `units`. This module holds only the grammar around it.
"""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from airq_core.domain.variables import EMISSION_VARIABLES, POLLUTANTS
from airq_core.errors import UnreadableFileError, UsageError
from airq_core.tabular.column_flags import MAX_HEADING_LENGTH, format_column_flag
from airq_core.tabular.spellings import MEASURES, SPELLINGS
from airq_core.tabular.time_text import BEIJING_UTC_OFFSET
from airq_core.tabular.units import UNITS, convert_units

_LEAD_UNITS = ("h", "hours", "d", "days")
_PATTERN_BY_MEANING = {
    meaning: "|".join([meaning.replace("_", ""), *spellings.split()]) for meaning, spellings in SPELLINGS.items()
}
_MEANING = re.compile("|".join(f"(?P<{meaning}>{pattern})" for meaning, pattern in _PATTERN_BY_MEANING.items()))
_FORECAST_WORD = re.compile("预[报测]|模拟|forecast|fcst|pred(?:icted)?|sim(?:ulated)?")
_OBSERVED_WORD = re.compile("实测|监测|观测|observed|obs")
_BRACKETS = re.compile(r"[(\[【](.*?)[)\]】]")

_POLLUTANT_NAMES = "|".join(_PATTERN_BY_MEANING[meaning] for meaning in (*POLLUTANTS, *EMISSION_VARIABLES))
_FILLER_WORDS = (
    f"{_FORECAST_WORD.pattern}|{_OBSERVED_WORD.pattern}|"
    "浓度|小时平?均|日?平?均|滑动|日?最[大高]|值|排放量?|颗粒物|实况|标况|参比|"
    "审核[前后]?|原始|mda|concentration|conc|daily|hourly|mean|average|avg|maximum|max|emissions?|(?<=pp[bm])v"
)
# Groups: a prefix of filler words and averaging periods, the name, the name again in another language, and the suffix.
_POLLUTANT_HEADING = re.compile(
    rf"((?:{_FILLER_WORDS}|i?aqi|(?:24|8|1)(?:hours?|hr|h|小时)?){{0,6}})({_POLLUTANT_NAMES})({_POLLUTANT_NAMES})?(.*)"
)
_EXPLICIT_SPAN = re.compile("(24|8|1)(?:hours?|hr|h|小时|$)")
_IMPLIED_SPANS = {"8": "mda8", "other": "最[大高]|max", "24": "日平?均|daily", "1": "小时|hourly", "mean": "均|mean|av"}
_INDEX_WORD = re.compile("i?aqi|分?指数|index")
_STATISTIC_WORD = re.compile("最[小低]|min|[同环]比|[月年]平?均|百分位|9[058](th|per)")
# Other quantities whose headings equal a pollutant's once punctuation is removed: PM1.0, the nitrite ion NO2-,
# a percentage, and a ratio such as PM2.5/PM10.
_OTHER_QUANTITY = re.compile(
    r"pm[\W_]?1[._,]0|no2[-−] *(?:\(|$)|(?:pm[\d._]+|[sn]o2|o3|\bco) ?(?:\(%\)|/ ?(?:pm|[sn]o|o[3x]|co\b))"
)
# a34004 and a34002 are HJ 212's codes, and FSP and RSP are Hong Kong's names.
_POLLUTANT_MENTION = re.compile(
    r"(?P<pm25>pm[\W_]?2[\W_p]?5|细颗粒|a34004|\bfsp\b)|(?P<pm10>pm[\W_]?10|可吸入|a34002|\brsp\b)|"
    r"(?P<pm>(?<![a-z])pm(?![a-z]|[\W_]?\d)|颗粒物|partic(?:le|ulate))|(?P<so2>so2|二氧化硫)|(?P<no2>no2|二氧化氮)|"
    r"(?P<o3>(?<![ncs])o3|臭氧|ozone|mda8)|(?P<co>(?<![a-z])co(?![a-z2])|一氧化碳)"
)

_TIME_ZONE = re.compile(
    r"(?:(?:(?<![a-z])|(?<=time|date))(?:utc|gmt|zulu)(?=time|date|hour|[^a-z]|$)|\((?:z|ut)\)|"
    r"(?:协调)?(?:世界|国际|格林[尼威]治)(?:协调|标准)?时间?) ?(?P<offset>[-+]\d\d?)?(?::?00)?|"
    r"(?P<beijing>(?:北京|[当本]地)时间?|beijing[ _]time|bjt|\bcst(?![a-z])|"
    r"local(?:[ _]?time)? in (?!.*(?:utc|gmt)).+|local(?=[ _]?(?:standard )?(?:time|date|hour)|\W*$))"
)
_UNSUPPORTED_TIME_ZONE = re.compile("[jkecmp][sd]t|ces?t")


@dataclass(frozen=True)
class Column:
    """A parsed heading.

    Attributes:
        heading: The original text.
        meaning: A key of `SPELLINGS`, "sub_index", or None for a column that is not read.
        unit: The normalized unit, or "" if the heading states none.
        span: A pollutant's averaging period in hours: "1", "8", "24" or "8 24". It is "mean" for an unspecified
            average, "other" for another statistic such as a maximum, and "" if the heading states none.
        is_forecast: True or False if the heading states that the values are forecast or observed, otherwise None.
        utc_offset: The hours ahead of UTC, if the heading states a time zone.
        resembles: For an unknown heading, the pollutant that it mentions, or "pm" for particles of no stated size.
        model_unit: For a numerical model's variable name, the unit in which the model writes it.
        is_differenced: Whether the values were computed from a running total.
    """

    heading: str
    meaning: str | None = None
    unit: str = ""
    span: str = ""
    is_forecast: bool | None = None
    utc_offset: int | None = None
    resembles: str | None = None
    model_unit: str = ""
    is_differenced: bool = False

    def to_stored_unit(self, values: Any) -> Any:
        """Convert `values` from this column's unit. Raise `UnreadableFileError` if that unit is unknown."""
        units = UNITS.get(self.meaning or "")
        if not self.unit or units is None:
            return values
        if self.unit not in units:
            flag = format_column_flag(self.heading, f"{self.meaning} (UNIT)")
            known_units = ", ".join(filter(str.isascii, units))
            raise UnreadableFileError(
                f"The unit of the column {self.heading!r} is not known. If it is one of {known_units}, add {flag}."
            )
        return convert_units(values, str(self.meaning), self.unit)


def normalize_heading(text: str) -> str:
    """Reduce `text` to lower-case letters and digits, with μ as u: the form in which spellings and units are matched.

    >>> {normalize_heading(text) for text in ("PM2.5", "pm2_5", "PM₂.₅", "ＰＭ２．５")}
    {'pm25'}
    """
    text = unicodedata.normalize("NFKC", text).lower().replace("μ", "u")
    return "".join(character for character in text if character.isalnum())


@lru_cache(maxsize=8192)
def parse_heading(heading: str) -> Column:
    """Parse `heading`. The result's `meaning` is None if the heading is unknown.

    >>> column = parse_heading("臭氧最大八小时滑动平均 (mg/m³)")
    >>> column.meaning, column.unit, column.span
    ('o3', 'mgm3', '8')
    """
    text = unicodedata.normalize("NFKC", heading[:MAX_HEADING_LENGTH]).lower()
    text = text.replace("?g/", "ug/")  # GBK has no micro sign
    text = text.replace("二十四小时", "24小时").replace("八小时", "8小时").replace("一小时", "1小时")
    if re.search(r"\.\d$", text):  # pandas appends ".1" to a duplicate heading
        original = parse_heading(text[:-2])
        if original.meaning:
            return replace(original, heading=heading)
    if _OTHER_QUANTITY.search(text):
        return Column(heading)
    if column := _parse_pollutant_heading(heading, text) or _parse_general_heading(heading, text):
        return column
    mention = _POLLUTANT_MENTION.search(text)
    return Column(heading, resembles=mention.lastgroup if mention else None)


def split_unit(heading: str) -> tuple[str, str]:
    """Return the lower-case name in `heading`, and the normalized unit in its brackets, which may be empty."""
    text = unicodedata.normalize("NFKC", heading).lower()
    return _BRACKETS.sub("", text).strip(), normalize_heading("".join(_BRACKETS.findall(text)))


def parse_utc_offset(text: str) -> int | None:
    """Return the hours ahead of UTC that `text` states, or None. Beijing time takes precedence over other zones."""
    offsets = [
        BEIJING_UTC_OFFSET if match["beijing"] else int(match["offset"] or 0)
        for match in _TIME_ZONE.finditer(text.lower())
    ]
    if BEIJING_UTC_OFFSET in offsets:
        return BEIJING_UTC_OFFSET
    return offsets[0] if offsets else None


def is_qualifier(cell: str) -> bool:
    """Return whether `cell`, below a heading, states a unit, an averaging period, an index or a forecast."""
    column = parse_heading(f"so2 {cell}")
    if column.meaning == "sub_index" or column.span or column.is_forecast or column.unit in UNITS["so2"]:
        return True
    return any(normalize_heading(cell) in units for units in UNITS.values())


def check_column_meanings(columns: Mapping[str, str]) -> None:
    """Raise `UsageError` unless `columns`, from `--column`, maps non-empty headings to known meanings and units."""
    for heading, meaning in columns.items():
        column = parse_heading(meaning)
        known_units = UNITS.get(column.meaning or "", _LEAD_UNITS)
        has_unknown_unit = column.unit and column.unit not in known_units and column.meaning != "value"
        if not normalize_heading(heading) or not column.meaning or has_unknown_unit:
            raise UsageError(
                f"{heading}={meaning} is not a heading and its meaning. A meaning is a heading that is known, with any "
                "unit or zone in brackets, such as pm25 (mg/m3), o3_8h, time (UTC), city, station or ignore."
            )


def _parse_forecast_marker(text: str) -> bool | None:
    """Return True if `text` has a word for a forecast, False if it has one for an observation, and otherwise None."""
    if _FORECAST_WORD.search(text):
        return True
    return False if _OBSERVED_WORD.search(text) else None


def _parse_general_heading(heading: str, text: str) -> Column | None:
    """Parse `text`, the lower-case `heading`, as `name (unit)` or `name/unit`. Return None if the name is unknown."""
    utc_offset = parse_utc_offset(text)
    without_zone = _TIME_ZONE.sub("", text)
    bracket_form = (_BRACKETS.sub("", without_zone), "".join(_BRACKETS.findall(without_zone)))
    before_slash, _, after_slash = without_zone.partition("/")  # 风速/m/s
    for name_text, unit_text in (bracket_form, (before_slash, after_slash)):
        name = normalize_heading(name_text)
        if not name and utc_offset is not None:
            name = "time"
        unit = _FORECAST_WORD.sub("", normalize_heading(unit_text))
        match = _MEANING.fullmatch(name) or _MEANING.fullmatch(_FORECAST_WORD.sub("", name))
        if not match:
            continue
        is_metal = match.lastgroup == "lead" and "gm" in unit  # Lead (µg/m³)
        if not is_metal and not _UNSUPPORTED_TIME_ZONE.fullmatch(unit):
            is_forecast = _parse_forecast_marker(text)
            return Column(heading, match.lastgroup, unit, is_forecast=is_forecast, utc_offset=utc_offset)
    return None


def _parse_pollutant_heading(heading: str, text: str) -> Column | None:
    """Parse `text`, the lower-case `heading`, as a pollutant or emission, or return None if it is neither.

    The averaging period, filler words and unit may surround the name in any order.
    """
    match = _POLLUTANT_HEADING.fullmatch(normalize_heading(text))
    if not match:
        return None
    prefix, name, second_name, suffix = match.groups()
    meaning = next(measure for measure in MEASURES if name in _PATTERN_BY_MEANING[measure].split("|"))
    if second_name and (second_name not in _PATTERN_BY_MEANING[meaning].split("|") or name * 2 in text):
        return None  # two different pollutants, or a word such as coco
    span, unit = _split_span_and_unit(prefix, suffix)
    unknown_text = _STATISTIC_WORD.sub("", _INDEX_WORD.sub("", unit))
    if name == "co" and unknown_text not in ("", *UNITS["co"]) and not re.search("co(?![a-z])", text):
        return None  # a word that only starts with "co", as in comfort_index
    if _INDEX_WORD.search(unit):
        return Column(heading, "sub_index")
    is_forecast = _parse_forecast_marker(text)
    if _STATISTIC_WORD.search(prefix + suffix):
        return Column(heading, meaning, span="other", is_forecast=is_forecast)
    bracketed_text = normalize_heading("".join(_BRACKETS.findall(text)))
    if not unit or unit in UNITS.get(meaning, ()) or bracketed_text.endswith(unit):
        return Column(heading, meaning, unit, span, is_forecast)
    return None


def _split_span_and_unit(prefix: str, suffix: str) -> tuple[str, str]:
    """Return the averaging period in the text around a pollutant's name, and what remains without filler words."""
    fragments = [re.sub(_FILLER_WORDS, "", _EXPLICIT_SPAN.sub(r"\1h", part)) for part in (prefix, suffix)]
    explicit_spans = [span for fragment in fragments for span in _EXPLICIT_SPAN.findall(fragment)]
    unit = "".join(_EXPLICIT_SPAN.sub("", fragment) for fragment in fragments)
    if explicit_spans:
        return " ".join(dict.fromkeys(explicit_spans)), unit
    implied_spans = (span for span, pattern in _IMPLIED_SPANS.items() if re.search(pattern, prefix + suffix))
    return next(implied_spans, ""), unit
