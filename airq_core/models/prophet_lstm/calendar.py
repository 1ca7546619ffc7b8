"""Prophet's periodic and holiday terms (equations 5 and 6) as columns, so that forecasting needs no Prophet."""

from collections.abc import Mapping
from datetime import date, timedelta
from functools import cache

import holidays
import numpy as np
from numpy.typing import NDArray

YEARLY_FOURIER_ORDER = 4
WEEKLY_FOURIER_ORDER = 2
# Inclusive day offsets from the lunar New Year's Day: the fireworks, the week off, and the slow return to work.
SPRING_FESTIVAL_SPANS = ((0, 0), (-3, 6), (7, 14))
SINGLE_DAY_HOLIDAY_KEYWORDS = ("New Year's Day", "Tomb", "Dragon", "Autumn")
MONDAY = 0
TUESDAY = 1
THURSDAY = 3
SATURDAY = 5
SUNDAY = 6

YEARLY_TERMS = [f"yearly_{index}" for index in range(2 * YEARLY_FOURIER_ORDER)]
WEEKLY_TERMS = [f"weekly_{index}" for index in range(2 * WEEKLY_FOURIER_ORDER)]
HOLIDAY_TERMS = ["spring_festival_day", "spring_festival_week", "after_spring_festival", "other_holiday"]
CALENDAR_TERMS = YEARLY_TERMS + WEEKLY_TERMS + HOLIDAY_TERMS


def compute_calendar_terms(days: NDArray) -> NDArray:
    """Compute the Fourier terms and holiday indicators [day, CALENDAR_TERMS] of `days`, which are datetime64[D]."""
    epoch_days = days.astype(int)
    years = np.unique(days.astype("M8[Y]").astype(int)) + 1970
    festival_starts, days_off = zip(*(_get_holidays(int(year)) for year in years), strict=True)
    festival_offsets = epoch_days[:, None] - np.array(festival_starts)  # [day, year]
    in_festival_span = np.stack(
        [
            ((first <= festival_offsets) & (festival_offsets <= last)).any(axis=1)
            for first, last in SPRING_FESTIVAL_SPANS
        ],
        axis=1,
    )
    is_other_holiday = np.isin(epoch_days, np.concatenate(days_off)) & ~in_festival_span.any(axis=1)
    yearly_terms = _compute_fourier_terms(epoch_days / 365.25, YEARLY_FOURIER_ORDER)
    weekly_terms = _compute_fourier_terms(epoch_days / 7, WEEKLY_FOURIER_ORDER)
    return np.column_stack([yearly_terms, weekly_terms, in_festival_span, is_other_holiday])


def _compute_fourier_terms(cycles: NDArray, order: int) -> NDArray:
    """Compute the sines, then the cosines, of harmonics 1 to `order` at times `cycles`, as [time, 2 * order]."""
    angles = 2 * np.pi * cycles[:, None] * np.arange(1, order + 1)
    return np.hstack([np.sin(angles), np.cos(angles)])


@cache
def _get_holidays(year: int) -> tuple[float, NDArray]:
    """Return the first day of the Spring Festival and all of China's days off in `year`, in days since 1970."""
    holiday_calendar = holidays.country_holidays("CN", years=year, language="en_US")
    festival_dates = holiday_calendar.get_named("Chinese New Year (Spring Festival)", lookup="exact")
    festival_start = min(np.array(festival_dates, "M8[D]").astype(int), default=np.nan)
    days_off = set(holiday_calendar)
    # For a year that is not yet announced, the library lists only the statutory days.
    if year > max(holiday_calendar.special_public_holidays):
        days_off |= estimate_days_off(holiday_calendar, year)
    return festival_start, np.array(sorted(days_off), "M8[D]").astype(int)


def estimate_days_off(statutory_holidays: Mapping[date, str], year: int) -> set[date]:
    """Estimate the weekdays off in `year` from its `statutory_holidays`, by the State Council's principles of 2024.

    The Spring Festival is excluded, because it has separate terms.
    """
    labour_day = date(year, 5, 1)
    national_day = date(year, 10, 1)
    new_years_eve = date(year, 12, 31)
    days_since_saturday = {SUNDAY: 1, MONDAY: 2, TUESDAY: 3}.get(labour_day.weekday(), 0)
    spans = [(labour_day - timedelta(days_since_saturday), 5), (national_day, 7)]  # (first day, length)
    for day, name in statutory_holidays.items():
        if "Mid-Autumn" in name and day >= national_day - timedelta(1):
            spans.append((min(day, national_day), 8))
        elif "observed" not in name and any(keyword in name for keyword in SINGLE_DAY_HOLIDAY_KEYWORDS):
            # A bridge day joins a single holiday to a weekend that is one day away.
            bridge_offset = {TUESDAY: -1, THURSDAY: 1}.get(day.weekday(), 0)
            spans.append((day + timedelta(bridge_offset), 1))
    if new_years_eve.weekday() == MONDAY:  # the bridge day to the next New Year's Day
        spans.append((new_years_eve, 1))
    days = {first_day + timedelta(offset) for first_day, length in spans for offset in range(length)}
    return {day for day in days if day.weekday() < SATURDAY}
