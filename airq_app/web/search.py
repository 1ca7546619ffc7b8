"""Suggest place names for the search box, and similar names after a failed search.

Each name comes with its aliases, which a browser also matches against the typed text.
"""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from html import escape

from airq_app.web.context import AppContext, get_cached_place
from airq_core.domain.places import Place, find_province, list_cities, normalize_spelling

MAX_SIMILAR_NAMES = 8
# One wrong character is half of most Chinese names, while letters and digits often match by chance.
MIN_ASCII_SIMILARITY = 0.7
MIN_CHINESE_SIMILARITY = 0.5


def get_suggestions(context: AppContext, watched: Sequence[str] = ()) -> dict[str, str]:
    """Map each suggested name to its aliases.

    The order is: `watched` places, other declared and stored places, groups and provinces, and lastly stations.
    """
    gazetteer = context.get_gazetteer()
    names = [*watched, *(place.name for place in gazetteer.declared), *gazetteer.stored_names]
    places = [gazetteer.get_place(name) for name in names]
    aliases = {place.name: _format_aliases(place) for place in places}
    cities = {place.name: aliases[place.name] for place in places if place.kind != "station" or place.name in watched}
    return cities | get_regions(context, names) | aliases


def get_regions(context: AppContext, names: Iterable[str]) -> dict[str, str]:
    """Map the groups in the settings, and then the provinces of the places `names`, to their English names or ""."""
    codes = filter(None, (get_cached_place(name).code for name in names))
    regions = dict.fromkeys(context.settings.groups, "")
    for code_prefix in sorted({code // 10_000 for code in codes}):
        if province := find_province(f"{code_prefix}0000"):
            regions[province.name] = province.english
    return regions


def render_search_options(context: AppContext, watched: Sequence[str] = ()) -> str:
    """Render the result of `get_suggestions` as the escaped `<option>` elements of a datalist."""

    def render_options() -> str:
        return "".join(_render_option(name, aliases) for name, aliases in get_suggestions(context, watched).items())

    with context.database.read() as connection:
        return context.get_cached(connection, ("search options", *watched), render_options)


def find_similar_names(context: AppContext, text: str) -> dict[str, str]:
    """Return up to `MAX_SIMILAR_NAMES` names that resemble `text`, with their aliases, the most similar first.

    Among equally similar names, stored places come first.
    """
    query = normalize_spelling(text)
    if not query:
        return {}
    candidates = get_suggestions(context) | {city.name: _format_aliases(city) for city in list_cities()}
    similarities = {name: _compute_similarity(query, name, aliases) for name, aliases in candidates.items()}
    min_similarity = MIN_ASCII_SIMILARITY if query.isascii() else MIN_CHINESE_SIMILARITY
    matches = [name for name, similarity in similarities.items() if similarity >= min_similarity]
    matches.sort(key=lambda name: -similarities[name])
    return {name: candidates[name] for name in matches[:MAX_SIMILAR_NAMES]}


def _compute_similarity(query: str, name: str, aliases: str) -> float:
    """Score the best match of `query` with `name` or one of the space-separated `aliases`, in normalised spelling.

    The score is 2 if they are equal, 1 if `query` is a prefix, and otherwise difflib's ratio from 0 to 1.
    """
    spellings = {normalize_spelling(word) for word in (name, aliases, *aliases.split())}
    if query in spellings:
        return 2
    if any(spelling.startswith(query) for spelling in spellings):
        return 1
    return max(SequenceMatcher(None, query, spelling).ratio() for spelling in spellings)


@lru_cache(maxsize=8192)  # a page lists every station
def _render_option(name: str, aliases: str) -> str:
    return f'<option value="{escape(name)}">{escape(aliases)}</option>'


def _format_aliases(place: Place) -> str:
    """Join the parent city, label and pinyin of `place` with spaces, omitting those that it lacks."""
    return " ".join(filter(None, (place.parent, place.label, place.pinyin)))
