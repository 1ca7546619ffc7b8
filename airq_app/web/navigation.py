"""Choose the city and the region that the navigation's links keep. `templates/navigation.html` lists the pages."""

from collections.abc import Sequence
from typing import NamedTuple

from airq_app.web.context import AppContext
from airq_core.domain.places import find_province, infer_place

# Query parameters that belong to one place's page, and that the search therefore drops.
PLACE_SPECIFIC_PARAMETERS = frozenset({"city", "page", "issue", "step", "edit", "since", "risen"})
# Query parameters that select a moment, and that the time control therefore replaces.
TIME_SPECIFIC_PARAMETERS = frozenset({"at", "page", "issue", "step", "edit", "since", "risen", "day"})


class NavigationTargets(NamedTuple):
    """The places to which the navigation links from one page."""

    city: str | None  # the page's place, or the first watched member of its group
    region: str | None  # the page's province or group, or the province of its place
    group: str | None  # `region`, if it is the page's own subject


def find_navigation_targets(context: AppContext, name: str | None, watched: Sequence[str]) -> NavigationTargets:
    """Return the targets for a page about `name`, which is the canonical name of a place, province or group."""
    if name is None:
        return NavigationTargets(None, None, None)
    if context.get_gazetteer().find_group_name(name):
        members = context.resolve_cities(name)
        city = next((city for city in watched if city in members), next(iter(members), None))
        return NavigationTargets(city, name, name)
    place = context.get_place(name)
    code = infer_place(place.parent).code if place.parent else place.code
    province = find_province(f"{code // 10_000}0000") if code else None
    return NavigationTargets(name, province.name if province else None, None)
