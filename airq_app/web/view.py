"""The moment that a page shows: the query parameters `at` and `outcome`, and the links that keep them."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, Request

from airq_app.web.context import CurrentContext
from airq_app.web.parameters import OptionalTime
from airq_core.clock import to_end_of_minute
from airq_core.i18n.catalogue import Language


@lru_cache(maxsize=4096)  # a page can link to every city
def build_url(path: str, /, **parameters: Any) -> str:
    """Percent-encode `path`, and append the `parameters` that are not None as its query string."""
    query = urlencode({name: value for name, value in parameters.items() if value is not None})
    return quote(path) + (f"?{query}" if query else "")


def format_time_parameter(time: datetime) -> str:
    """Format `time` for a URL, to the minute unless it has seconds."""
    return time.isoformat(timespec="seconds" if time.second else "minutes")


@dataclass(frozen=True)
class PageView:
    """The moment that a page shows. Templates receive it as `view`."""

    now: datetime
    at: datetime | None = None  # a time before `now`, or None for the present
    shows_outcome: bool = False  # whether a past view adds what was observed afterwards

    @property
    def is_past(self) -> bool:
        return self.at is not None

    @property
    def as_of(self) -> datetime:
        """The cutoff of what the page knows: the end of the minute of `at`, or else `now`."""
        return min(to_end_of_minute(self.at), self.now) if self.at else self.now

    @property
    def observed_until(self) -> datetime:
        """The cutoff of the observations that the page may show: `now` with the outcome, and otherwise `as_of`."""
        return self.now if self.shows_outcome else self.as_of

    @property
    def parameters(self) -> dict[str, str]:
        """The query parameters that select this view. They are empty for the present."""
        if self.at is None:
            return {}
        return {"at": format_time_parameter(self.at)} | ({"outcome": "1"} if self.shows_outcome else {})

    def build_url(self, path: str, /, **parameters: Any) -> str:
        """Build the URL of another page in this view. `parameters` take precedence, and None omits one."""
        inherited = {name: value for name, value in self.parameters.items() if name not in parameters}
        return build_url(path, **parameters, **inherited)


async def parse_view(
    request: Request,
    context: CurrentContext,
    at: OptionalTime = None,
    outcome: bool = False,
    lang: Language | None = None,
) -> PageView:
    """Validate the query parameters of every page, and keep the view in `request.state` for `render_page`.

    An `at` in the future is the present. `lang` is only validated here, and read by `create_page_translator`.
    """
    now = context.clock()
    view = PageView(now, at, outcome) if at and at <= now else PageView(now, None, outcome)
    request.state.view = view
    return view


CurrentView = Annotated[PageView, Depends(parse_view)]
