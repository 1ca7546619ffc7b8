"""Select the issues that a city page's URL refers to, and build the parameters of its Earlier and Later links."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from sqlalchemy import Connection

from airq_app.web.context import require_published_issue
from airq_app.web.view import PageView
from airq_core.domain.variables import RESOLUTIONS, Resolution
from airq_core.store.issues import Issue, find_newest_issue


@dataclass(frozen=True)
class IssueView:
    """The hourly and the daily issue that were in effect at one time."""

    parameters: dict[str, Any]  # the query parameters that select this view; empty for the present
    as_of: datetime
    issues: dict[Resolution, Issue | None]

    @classmethod
    def from_page_view(cls, connection: Connection, city: str, view: PageView) -> Self:
        """Load the issues that were in effect at `view.as_of`."""
        parameters = {"at": view.parameters["at"]} if view.is_past else {}
        return cls(parameters, view.as_of, _find_effective_issues(connection, city, view.as_of))

    @classmethod
    def from_issue(cls, connection: Connection, city: str, issue_id: int) -> Self:
        """Load the issue `issue_id`, with the issue of the other resolution that was in effect when it took effect."""
        issue = require_published_issue(connection, issue_id, city)
        issues = _find_effective_issues(connection, city, issue.effective_from)
        issues[issue.resolution] = issue
        return cls({"issue": issue.id}, issue.effective_from, issues)


def get_step_parameters(target: Issue, start_view: IssueView, current_view: IssueView) -> dict[str, Any]:
    """Return the query parameters of the link that steps from `current_view` to the issue `target`.

    Several daily issues can accompany one hourly issue, and the reverse. So the URL keeps `start_view`, where the
    steps at one resolution began, and stepping back to its issue restores exactly that view.
    """
    current_issue = current_view.issues[target.resolution]
    is_same_resolution = current_issue is not None and current_view.parameters == {"issue": current_issue.id}
    if not is_same_resolution:
        start_view = current_view
    start_issue = start_view.issues[target.resolution]
    if start_issue and start_issue.id == target.id:
        return start_view.parameters
    return start_view.parameters | {"step": target.id}


def _find_effective_issues(connection: Connection, city: str, time: datetime) -> dict[Resolution, Issue | None]:
    """Return the published issue of `city` that was in effect at `time`, for each resolution."""
    return {resolution: find_newest_issue(connection, city, resolution, time) for resolution in RESOLUTIONS}
