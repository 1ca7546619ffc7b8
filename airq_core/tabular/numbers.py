"""Parsing of numeric cells. A cell that is not a number becomes NaN, never zero."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from airq_core.errors import UnreadableFileError
from airq_core.tabular.cells import MISSING_MARKER, clean_cell

DecimalMark = Literal["point", "comma"]

# A positive exponent has at most two digits, so that no number overflows.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e(-\d{1,3}|\+?0?\d{1,2}))?", re.IGNORECASE)
_THOUSANDS_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}([,.' ])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_DECIMAL_FRACTION = re.compile(r"[-+]?[\d,.' ]*([.,])\d+")
_STORED_UNIT_SUFFIX = re.compile(r"(?<=\d) ?([μu]g/m3|°C?|%|hPa|m/s|mm)$")
_COMPASS_POINTS = (
    "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW",
    "北 北东北 东北 东东北 东 东东南 东南 南东南 南 南西南 西南 西西南 西 西西北 西北 北西北",
)
# Words that represent numbers, by the meaning of their column.
_NUMBER_WORDS = {
    "wind_direction": {point: 22.5 * step for points in _COMPASS_POINTS for step, point in enumerate(points.split())},
    "precipitation": {"微量": 0.0, "T": 0.0, "TRACE": 0.0},
}


def parse_numbers(
    cells: Sequence[str], decimal: DecimalMark | None = None, *, strict: bool = False
) -> tuple[NDArray, NDArray]:
    """Parse `cells` as floats.

    Args:
        cells: The text of the cells of one table.
        decimal: The decimal mark, or None to infer it from `cells`.
        strict: Reject decimal commas, thousands separators and units after a number. DataFrames are parsed this way,
            since their callers have no `--decimal` flag and no summary in which to see what was assumed.

    Returns:
        The numbers [cell], with NaN for any other cell, and a mask [cell] of the cells that are neither a number nor
        a marker of a missing value. Unless `strict`, the mask includes values below a detection limit, such as `<3`.

    Raises:
        UnreadableFileError: If the decimal mark must be inferred and is ambiguous.
    """
    if decimal != "comma" and not "".join(cells).strip("0123456789.-"):
        with suppress(ValueError):  # fast path: plain numbers need no regular expression
            return np.array([cell or "nan" for cell in cells], float), np.zeros(len(cells), bool)
    texts = [clean_cell(cell) for cell in cells]
    if strict:
        texts = [text.strip() for text in texts]
        literals = texts
    else:
        texts = [_STORED_UNIT_SUFFIX.sub("", text) for text in texts]
        decimal = decimal or _infer_decimal_mark(texts)
        literals = [_to_float_literal(text, decimal) for text in texts]
    numbers = np.array([float(literal) if _NUMBER.fullmatch(literal) else np.nan for literal in literals], float)
    is_marker = np.array([bool(MISSING_MARKER.fullmatch(text)) and (strict or "<" not in text) for text in texts], bool)
    return numbers, np.isnan(numbers) & ~is_marker


def parse_number_word(meaning: str, cell: str) -> float:
    """Parse a `cell` that is a number only in a column of this `meaning`, or return NaN.

    Such cells are compass points, a trace of precipitation, and negative temperatures in Excel's form `(3.5)`.
    """
    text = clean_cell(cell)
    if re.match("temp|dew", meaning) and (negative := re.fullmatch(r"\((\d+\.?\d*)\)", text)):
        return -float(negative[1])
    word = text.upper().removesuffix("风").removeprefix("WIND BLOWING FROM THE ")  # the prefix is rp5's
    abbreviation = re.sub("(NORTH|EAST|SOUTH|WEST)[- ]?", lambda point: point[1][0], word)
    return _NUMBER_WORDS.get(meaning, {}).get(abbreviation, np.nan)


def _infer_decimal_mark(texts: list[str]) -> DecimalMark:
    """Infer the one decimal mark of all `texts`: `0,7` in any cell disambiguates `1,667` in another.

    Raises:
        UnreadableFileError: If every comma could be either a decimal mark or a thousands separator.
    """
    if not any("," in text for text in texts):
        return "point"
    unambiguous_marks = set()
    texts_with_comma = []
    for fraction in filter(None, map(_DECIMAL_FRACTION.fullmatch, texts)):
        text, last_mark = fraction.group(0, 1)
        groups = _THOUSANDS_GROUPS.fullmatch(text)
        if not groups or groups[1] != last_mark:
            unambiguous_marks.add(last_mark)
        if "," in text:
            texts_with_comma.append(text)
    if texts_with_comma and not unambiguous_marks:
        raise UnreadableFileError(
            f"The comma in {texts_with_comma[0]!r} may mark decimals or thousands. "
            "Add --decimal comma or --decimal point."
        )
    return "comma" if unambiguous_marks == {","} else "point"


def _to_float_literal(text: str, decimal: DecimalMark) -> str:
    """Remove the thousands separators from `text`, and replace a decimal comma with a point."""
    decimal_character = "," if decimal == "comma" else "."
    groups = _THOUSANDS_GROUPS.fullmatch(text)
    if groups and (groups[1] != decimal_character or ("," in text and "." in text)):
        text = text.replace(groups[1], "")
    return text.replace(",", ".")
