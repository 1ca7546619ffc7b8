"""Credit the sources of weather and pollutant guidance that a page's forecasts could read."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from airq_core.clock import floor_day
from airq_core.domain.variables import DEFAULT_WEATHER_SOURCE, MEMBER_SUFFIX
from airq_core.history.guidance.blocks import GuidanceKind
from airq_core.i18n.translator import Translator
from airq_core.settings.weather import CAMS_SOURCE, SIMULATED_WEATHER_MODEL
from airq_core.store.guidance.usage import SourceUsage, list_source_usages

if TYPE_CHECKING:
    from airq_app.web.context import AppContext

MAX_SAMPLED_CITIES = 20  # of a region, or of the watched cities


class Credit(NamedTuple):
    """The attribution of one source."""

    text: str
    url: str | None = None


OPEN_METEO_CREDIT = Credit("Weather data by Open-Meteo.com (CC BY 4.0)", "https://open-meteo.com/")
# By source name in lower case, without an ensemble member's suffix. These providers' terms ask for a credit.
PROVIDER_CREDITS = {
    "open-meteo": OPEN_METEO_CREDIT,
    CAMS_SOURCE: Credit(
        "Contains modified Copernicus Atmosphere Monitoring Service (CAMS) information",
        "https://atmosphere.copernicus.eu/",
    ),
    "ecmwf": Credit("Based on data and products of ECMWF", "https://www.ecmwf.int/"),
    "gfs": Credit("GFS data by NOAA/NCEP", "https://www.ncep.noaa.gov/"),
}


def list_credits(
    context: "AppContext", _: Translator, city: str | None, time: datetime, kind: GuidanceKind | None = None
) -> list[Credit]:
    """Return a credit for each source that had forecasts, at `time`, for that day or later.

    Args:
        city: A place, province or group. None stands for the watched cities.
        kind: Only weather or only pollutants. None gives both.
    """
    cities = context.resolve_cities(city) if city else context.list_watched_cities()
    with context.database.read() as connection:
        usages = list_source_usages(connection, cities[:MAX_SAMPLED_CITIES], time, floor_day(time))
    selected = [usage for usage in usages if kind in (None, usage.kind)]
    is_simulated = context.settings.weather.model == SIMULATED_WEATHER_MODEL
    return list(dict.fromkeys(_generate_credits(_, selected, is_simulated)))


def _generate_credits(_: Translator, usages: Sequence[SourceUsage], is_simulated: bool) -> Iterator[Credit]:
    """Yield the providers' credits, possibly repeated, and then one that names the other imported sources."""
    imported_names = []
    for usage in usages:
        if usage.is_fetched and is_simulated:
            yield Credit(_("The weather forecasts are simulated from observed weather"))
            continue
        if usage.is_fetched:
            yield OPEN_METEO_CREDIT
        name = MEMBER_SUFFIX.sub("", usage.source)
        if name.lower() in PROVIDER_CREDITS:
            yield PROVIDER_CREDITS[name.lower()]
        elif not usage.is_fetched:
            imported_names.append(_("weather forecasts") if name == DEFAULT_WEATHER_SOURCE else name)
    if imported_names:
        yield Credit(_("Imported data: {names}", names=", ".join(dict.fromkeys(imported_names))))
