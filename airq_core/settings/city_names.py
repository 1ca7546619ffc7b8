"""The type of a setting that lists cities."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator
from pydantic_settings import NoDecode


def _split_city_names(value: Any) -> Any:
    """Convert a list, a comma-separated string or a numeric code to a list of names. Leave other types unchanged.

    ASCII and Chinese commas and semicolons all separate names. Brackets, quotes and empty names are dropped.
    """
    if not isinstance(value, list | str | int):
        return value
    items = value if isinstance(value, list) else [value]
    parts = [part for item in items for part in re.split("[,，、;；]", str(item))]
    names = [part.strip("[]\"'“” \u3000") for part in parts]
    return [name for name in names if name]


CityNames = Annotated[list[str], NoDecode, BeforeValidator(_split_city_names)]
