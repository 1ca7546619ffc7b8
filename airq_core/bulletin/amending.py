"""Apply a forecaster's changes to a bulletin.

Load the bulletin in the write transaction that changes it, so that no concurrent change is missed. Conflicts are
detected optimistically: `last_seen_id` is the ID of the newest entry that the forecaster's page showed. Changes are
idempotent, so a form that is submitted twice is recorded once.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection

from airq_core.aqi.filing_range import get_spanned_levels
from airq_core.aqi.levels import get_aqi_level
from airq_core.bulletin.bulletin import Bulletin, BulletinVersion, load_bulletin
from airq_core.bulletin.days import DayPrediction, FiledDay
from airq_core.domain.variables import POLLUTANTS
from airq_core.errors import UsageError
from airq_core.i18n.messages import Message
from airq_core.store.amendments import Amendment, Paragraph, save_amendment, save_paragraph

# A range may be this wide, or as wide as its lower end. The model's ranges are at most 50 wide.
MAX_RANGE_WIDTH = 60


class RejectedChangeError(UsageError):
    """The change is invalid, and nothing was saved."""


class EditConflictError(RejectedChangeError):
    """Another forecaster saved a change first. Resubmitting from a page that shows that change succeeds."""


@dataclass(frozen=True)
class CellEdit:
    """The grid cells to change, which are one day of one or more issues, with the author and the reason."""

    issue_ids: Collection[int]
    day: datetime
    last_seen_id: int
    author: str
    reason: str


def create_validated_prediction(low: int, high: int, level: int | None, primary: Collection[str]) -> DayPrediction:
    """Validate a forecaster's AQI range, level and primary pollutants, and return them as a `DayPrediction`.

    `level` defaults to the level of the range's midpoint. `primary` is dropped if the whole range is in level 1,
    which has no primary pollutant.

    Raises:
        RejectedChangeError: If the range is reversed, is too wide to file or does not span `level`, or if a level
            above 1 has no `primary`.
    """
    if low > high:
        raise RejectedChangeError(Message("bulletin.range_reversed", low=low, high=high))
    spanned_levels = get_spanned_levels(low, high)
    if len(spanned_levels) > 2:
        raise RejectedChangeError(Message("bulletin.range_spans_levels", low=low, high=high, count=len(spanned_levels)))
    max_high = low + max(MAX_RANGE_WIDTH, low)
    if high > max_high:
        raise RejectedChangeError(Message("bulletin.range_too_wide", low=low, high=high, limit=max_high))
    level = level or get_aqi_level((low + high) / 2).number
    if level not in spanned_levels:
        raise RejectedChangeError(Message("bulletin.level_outside_range", low=low, high=high))
    if level > 1 and not primary:
        raise RejectedChangeError(Message("bulletin.primary_required"))
    pollutants = [name for name in POLLUTANTS if name in primary] if spanned_levels[-1] > 1 else []
    return DayPrediction(low, high, level, " ".join(pollutants))


def amend_cells(
    connection: Connection, bulletin: Bulletin, edit: CellEdit, prediction: DayPrediction, *, is_dust: bool = False
) -> None:
    """Save `prediction` as an amendment to each cell of `edit`, skipping cells that already have that amendment.

    `is_dust` marks the day as led by dust. It is ignored unless PM10 is a primary pollutant of `prediction`.

    Raises:
        RejectedChangeError: If an issue is superseded or the day cannot be amended.
        EditConflictError: If a cell has an entry newer than `edit.last_seen_id`.
    """
    is_dust = is_dust and "pm10" in prediction.primary.split()
    now = bulletin.version.as_of
    for issue_id, filed_day in _iter_edited_cells(bulletin, edit):
        amendment = Amendment(issue_id, edit.day, *prediction, edit.author, edit.reason, now, dust=is_dust)
        if filed_day.amendment and _is_duplicate(filed_day.amendment, amendment):
            continue
        _check_no_conflict(bulletin, amendment, edit.last_seen_id)
        save_amendment(connection, amendment)


def withdraw_amendments(connection: Connection, bulletin: Bulletin, edit: CellEdit) -> None:
    """Restore the model's forecast in each amended cell of `edit`, by logging a withdrawal.

    It raises the same errors as `amend_cells`.
    """
    if not set(edit.issue_ids) <= set(bulletin.version.issue_ids):
        raise RejectedChangeError(Message("bulletin.withdrawal_superseded"))
    now = bulletin.version.as_of
    for issue_id, filed_day in _iter_edited_cells(bulletin, edit):
        if not filed_day.amendment:
            continue
        withdrawal = Amendment(
            issue_id, edit.day, *filed_day.model_prediction, edit.author, edit.reason, now, "withdrawn"
        )
        _check_no_conflict(bulletin, withdrawal, edit.last_seen_id)
        save_amendment(connection, withdrawal)


def carry_amendments(connection: Connection, bulletin: Bulletin, amendment_ids: Collection[int], author: str) -> None:
    """Copy the amendments with `amendment_ids` from earlier issues into the bulletin's issues, keeping their reasons.

    IDs that are not in `bulletin.carryable_amendments` are ignored, so a day that was amended meanwhile is unchanged.
    """
    now = bulletin.version.as_of
    for amendment in bulletin.carryable_amendments:
        if amendment.id in amendment_ids:
            issue_id = bulletin.forecasts[amendment.city].issue.id
            carried = replace(amendment, issue_id=issue_id, author=author, amended_at=now, action="carried")
            save_amendment(connection, carried)


def rewrite_paragraph(
    connection: Connection, bulletin: Bulletin, text: str, author: str, seen_version: BulletinVersion
) -> None:
    """Save `text` as a group's regional paragraph, unless it is unchanged. Empty `text` restores the generated one.

    The paragraph records the grid of `seen_version`, which its author saw. So after an unseen amendment it is saved,
    but is outdated at once.

    Raises:
        RejectedChangeError: If an issue of `seen_version` is superseded.
        EditConflictError: If the current paragraph is newer than `seen_version`.
    """
    check_issues_are_current(bulletin, seen_version.issue_ids)
    seen_bulletin = load_bulletin(connection, bulletin.name, bulletin.cities, seen_version, include_details=False)
    seen_digest = seen_bulletin.grid_digest if seen_bulletin else ""
    current = bulletin.custom_paragraph
    if current is None and not text:
        return
    if current and current.text == text and current.figures in (seen_digest, bulletin.grid_digest):
        return
    if current and current.id > seen_version.last_paragraph_id:
        raise EditConflictError(Message("bulletin.paragraph_conflict", author=current.author, text=current.text))
    origin = bulletin.newest_issue.origin
    paragraph = Paragraph(bulletin.name, origin, seen_digest, text, author, bulletin.version.as_of)
    save_paragraph(connection, paragraph)


def check_issues_are_current(bulletin: Bulletin, issue_ids: Collection[int]) -> None:
    """Raise `RejectedChangeError` if any of `issue_ids` is no longer one of the bulletin's issues."""
    if not set(issue_ids) <= set(bulletin.version.issue_ids):
        raise RejectedChangeError(Message("bulletin.newer_issue"))


def _iter_edited_cells(bulletin: Bulletin, edit: CellEdit) -> Iterator[tuple[int, FiledDay]]:
    """Yield the issue ID and the filed day of each cell of `edit`. Raise `RejectedChangeError` for a read-only cell."""
    check_issues_are_current(bulletin, edit.issue_ids)
    days_by_issue = {forecast.issue.id: forecast.days for forecast in bulletin.forecasts.values()}
    for issue_id in dict.fromkeys(edit.issue_ids):
        if bulletin.is_past or edit.day not in days_by_issue.get(issue_id, {}):
            raise RejectedChangeError(Message("bulletin.day_not_amendable"))
        yield issue_id, days_by_issue[issue_id][edit.day]


def _is_duplicate(existing: Amendment, new: Amendment) -> bool:
    """Return whether two amendments have the same prediction, dust mark, author and reason."""
    has_same_prediction = DayPrediction.from_amendment(existing) == DayPrediction.from_amendment(new)
    has_same_source = existing.author == new.author and existing.reason == new.reason
    return has_same_prediction and has_same_source and existing.dust == new.dust


def _check_no_conflict(bulletin: Bulletin, amendment: Amendment, last_seen_id: int) -> None:
    """Raise `EditConflictError` if the log has an entry after `last_seen_id` for the issue and day of `amendment`."""
    for entry in bulletin.amendment_log:
        if entry.id > last_seen_id and entry.issue_id == amendment.issue_id and entry.day == amendment.day:
            if amendment.action == "withdrawn":
                raise EditConflictError(Message("bulletin.withdrawal_conflict"))
            raise EditConflictError(Message("bulletin.amendment_conflict"))
