"""The definition of a study, the request for one run of it, and the check that stored data covers the request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pkgutil import resolve_name

from numpy.typing import NDArray

from airq_core.clock import DAY, floor_day
from airq_core.domain.variables import LABELS, Resolution
from airq_core.errors import AirqError, UsageError
from airq_core.history import TIME_STEPS, History
from airq_core.studies.report import Report

# The fraction of the training period, and of the test period, that must be observed.
MIN_COVERAGE = 0.6
EARLIEST_DATE = datetime(2000, 1, 1)  # before any city published these observations


@dataclass(frozen=True)
class StudyRequest:
    """The cities and dates of one run. Dates are midnights, and `end` is inclusive: it lasts until `end + DAY`."""

    cities: tuple[str, ...]
    start: datetime
    test_start: datetime
    end: datetime
    quick: bool = False
    seed: int = 0

    def format_settings(self) -> dict[str, str]:
        """Format the cities, dates and seed as labelled entries for the report's list of settings."""
        return {
            "Cities": ", ".join(self.cities),
            "Data": f"{self.start:%Y-%m-%d} to {self.end:%Y-%m-%d}",
            "Tested from": f"{self.test_start:%Y-%m-%d}",
            "Seed": str(self.seed),
        }


@dataclass(frozen=True)
class Study:
    """One paper's comparisons: the data that they require, and the function that runs them."""

    paper_request: StudyRequest  # the cities and dates that the paper used
    resolution: Resolution
    variables: tuple[str, ...]  # the required ones
    minimum_days: int  # of observations before the test period
    required_data: str  # completes the sentence "Import ..." in error messages
    run: Callable[[History, StudyRequest], Report]  # the history ends with the request, but may begin before it

    def build_request(
        self,
        history: History,
        cities: Sequence[str],
        *,
        start: datetime | None = None,
        test_start: datetime | None = None,
        end: datetime | None = None,
        quick: bool = False,
        seed: int = 0,
    ) -> StudyRequest:
        """Build a request for `cities`, with defaults for omitted dates, and check that `history` covers it.

        The paper's cities default to the paper's dates. So do other cities if `history` covers those dates, and
        otherwise they default to their newest days. Periods default to the lengths of the paper's, but a default test
        period is at most a quarter of the whole. All dates are floored to midnight.

        Raises:
            UsageError: The dates are out of order.
            AirqError: A city has too few observations in the training or the test period.
        """
        paper = self.paper_request
        stored_ranges = [self._get_stored_range(history, city) for city in cities]
        first_stored = max(first_day for first_day, _ in stored_ranges)
        last_stored = min(last_day for _, last_day in stored_ranges)
        total_span = paper.end - paper.start
        test_span = paper.end - paper.test_start

        if end is None:
            has_paper_dates = first_stored <= paper.start and paper.end <= last_stored
            if test_start:
                end = min(test_start + test_span, last_stored)
            elif start:
                end = min(start + total_span, last_stored)
            elif has_paper_dates or set(cities) <= set(paper.cities):
                end = paper.end
            else:
                end = last_stored
        end = floor_day(end)
        if start is None:
            start = max(end - total_span, first_stored) if first_stored < end else end - total_span
        start = floor_day(start)
        if test_start is None:
            test_start = end - min(test_span, (end - start) / 4)
        test_start = floor_day(test_start)

        if not start < test_start <= end:
            raise UsageError(
                f"The start ({start:%Y-%m-%d}), the test's start ({test_start:%Y-%m-%d}) and the end "
                f"({end:%Y-%m-%d}) must come in that order. "
                f"Stored data runs from {first_stored:%Y-%m-%d} to {last_stored:%Y-%m-%d}."
            )
        request = StudyRequest(tuple(cities), start, test_start, end, quick, seed)
        for city in cities:
            self._check_coverage(history, city, request)
        return request

    def _get_observation_dates(self, history: History, city: str) -> NDArray:
        """Return the date of each row of `city` that has all of `variables`. An hourly study has up to 24 per date."""
        table = history.get_panel(self.resolution).table(city)[list(self.variables)].dropna()
        # An hour is stamped at its end, so 00:00 belongs to the previous date.
        period_starts = table.index - TIME_STEPS["hourly"] if self.resolution == "hourly" else table.index
        return period_starts.normalize().to_pydatetime()

    def _get_stored_range(self, history: History, city: str) -> tuple[datetime, datetime]:
        """Return the first and last dates on which `city` has all of `variables`. Raise `AirqError` if it has none."""
        dates = self._get_observation_dates(history, city)
        if not len(dates):
            raise AirqError(
                f"No {self._variables_label} is stored for {city}. Import {self.required_data} with `airq import`."
            )
        return dates[0], dates[-1]

    def _check_coverage(self, history: History, city: str, request: StudyRequest) -> None:
        """Raise `AirqError` if `city` has too few observed days in the training or the test period of `request`."""
        dates = self._get_observation_dates(history, city)
        rows_per_day = DAY // TIME_STEPS[self.resolution]
        training_period = (request.start, request.test_start - DAY, self.minimum_days)
        test_period = (request.test_start, request.end, 1)
        for first_day, last_day, min_days in (training_period, test_period):
            in_period = (first_day <= dates) & (dates <= last_day)
            observed_days = int(in_period.sum()) // rows_per_day
            period_days = (last_day - first_day).days + 1
            required_days = max(min_days, int(MIN_COVERAGE * period_days))
            if observed_days < required_days:
                raise AirqError(
                    f"The study needs {required_days} days of {self._variables_label} for {city} from "
                    f"{first_day:%Y-%m-%d} to {last_day:%Y-%m-%d} and has {observed_days}. "
                    f"Stored data runs from {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}. "
                    f"Import {self.required_data} with `airq import`, or set --start and --end."
                )

    @property
    def _variables_label(self) -> str:
        """The resolution and the required variables for messages, such as "hourly PM2.5"."""
        return f"{self.resolution} {', '.join(LABELS[variable] for variable in self.variables)}"


def load_study(name: str) -> Study:
    """Import and return `STUDY` from the subpackage `name`. Studies load lazily, because they import slow libraries."""
    return resolve_name(f"{__package__}.{name.replace('-', '_')}.study:STUDY")
