"""Choose the sources and fields of guidance that a fit reads, from how many days of each are stored."""

from collections.abc import Iterable, Mapping, Sequence

from airq_core.domain.variables import Resolution
from airq_core.history.guidance import Guidance, GuidanceSource
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.guidance_fields import FIELDS_BY_KIND, WEATHER_SOURCE

GuidanceLayout = Mapping[str, Sequence[str]]  # the names of the fields that a fit reads, by source


def select_layout(guidance: Guidance, resolution: Resolution) -> GuidanceLayout:
    """Return the fields that have `min_days` of forecasts or, for the weather, of observations. The weather is first.

    A weather field that no stored source forecasts is omitted, unless there are no weather forecasts at all yet.
    """
    config = CONFIG.guidance
    weather_groups = guidance.group_forecast_sources("weather", config.max_member_number)
    forecast_sources = [members[0] for members in weather_groups.values()]
    weather_fields = _list_fields([*forecast_sources, *guidance.list_observed_weather()], resolution, config.min_days)
    if forecast_sources:
        forecast_fields = _list_fields(forecast_sources, resolution, min_days=1)
        weather_fields = [name for name in weather_fields if name in forecast_fields]
    layout = {WEATHER_SOURCE: weather_fields}
    for name, members in guidance.group_forecast_sources("pollutants", config.max_member_number).items():
        layout[name] = _list_fields(members[:1], resolution, config.min_days)
    return {source: field_names for source, field_names in layout.items() if field_names}


def _list_fields(sources: Iterable[GuidanceSource], resolution: Resolution, min_days: int) -> list[str]:
    """Return the fields that any of `sources`, which are all of one kind, gives on at least `min_days` days."""
    is_usable: dict[str, bool] = {}
    for source in sources:
        for name, field in FIELDS_BY_KIND[source.kind].items():
            is_usable[name] = is_usable.get(name) or source.count_days(resolution, field.stored_fields) >= min_days
    return [name for name in is_usable if is_usable[name]]
