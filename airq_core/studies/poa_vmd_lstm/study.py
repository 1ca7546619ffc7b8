"""Define the POA–VMD–LSTM study: its training and test hours, its model sizes and its report."""

from dataclasses import dataclass
from datetime import datetime

import pandas as pd

from airq_core.clock import DAY, HOUR
from airq_core.errors import UsageError
from airq_core.history import History
from airq_core.models.poa_vmd_lstm.inputs import DECOMPOSED_HOURS
from airq_core.models.poa_vmd_lstm.model import PoaVmdLstm
from airq_core.settings.models import ModelSettings, PoaVmdLstmSettings
from airq_core.studies.poa_vmd_lstm import learners, report_sections
from airq_core.studies.poa_vmd_lstm.experiment import UNTUNED_VMD_PARAMETERS, run_city_experiment
from airq_core.studies.report import Report
from airq_core.studies.study import Study, StudyRequest

PAPER_REQUEST = StudyRequest(
    cities=("北京", "天津", "唐山"),
    start=datetime(2023, 2, 1),
    test_start=datetime(2023, 4, 25),
    end=datetime(2023, 4, 30),
)
PAPER_TRAINING_HOURS = 2000
MAX_CITIES = 30  # each city takes minutes, and adds a row to each figure


@dataclass(frozen=True)
class StudySize:
    """The hyperparameters that determine the study's run time."""

    units: tuple[int, ...]  # of each LSTM layer
    epochs: int
    population: int  # of a VMD parameter search
    rounds: int  # of a VMD parameter search

    def __str__(self) -> str:
        return (
            f"LSTMs of {' and '.join(map(str, self.units))} units for {self.epochs} epochs, "
            f"and searches of {self.population} by {self.rounds}"
        )


FULL_SIZE = StudySize(units=(100, 50), epochs=100, population=20, rounds=20)
QUICK_SIZE = StudySize(units=(32, 16), epochs=20, population=8, rounds=6)


@dataclass(frozen=True)
class StudyPeriod:
    """The timestamps that delimit the training and test hours, all inclusive."""

    first_hour: datetime
    first_test_hour: datetime
    last_hour: datetime


def run_study(history: History, request: StudyRequest) -> Report:
    """Run the leaking and the causal protocol for each city in `request`, and return the report.

    A quick run takes only as many cities as the paper has. More than `MAX_CITIES` raise `UsageError`.
    """
    size = QUICK_SIZE if request.quick else FULL_SIZE
    cities = request.cities[: len(PAPER_REQUEST.cities)] if request.quick else request.cities
    if len(cities) > MAX_CITIES:
        raise UsageError(f"The study takes at most {MAX_CITIES} cities at once, and {len(cities)} were given.")

    period = _get_period(request)
    lstm = learners.LstmLearner(size.units, size.epochs, request.seed)
    search_settings = PoaVmdLstmSettings(pelicans=size.population, rounds=size.rounds)
    settings = ModelSettings(seed=request.seed, poa_vmd_lstm=search_settings)
    results = []
    for city in cities:
        observed = _select_observations(history, city, period, request.quick)
        training_hours = int((observed.index < period.first_test_hour).sum())
        results.append(
            run_city_experiment(city, observed, training_hours, lstm, settings, include_whale_search=city == cities[0])
        )

    has_paper_city = any(city in PAPER_REQUEST.cities for city in request.cities)
    include_published = _has_paper_dates(request) and has_paper_city
    return Report(
        title="POA–VMD–LSTM: hourly PM2.5, one hour ahead",
        summary=report_sections.build_summary(results, include_published),
        sections=report_sections.build_sections(results, include_published),
        settings=_describe_settings(period, size),
        quick_run_notes=_list_quick_run_notes(request, len(cities), period) if request.quick else [],
    )


def _has_paper_dates(request: StudyRequest) -> bool:
    paper = PAPER_REQUEST
    return (request.start, request.test_start, request.end) == (paper.start, paper.test_start, paper.end)


def _get_period(request: StudyRequest) -> StudyPeriod:
    """Convert the dates of `request` to hours. The paper's dates get its exact split, which falls within a day."""
    if _has_paper_dates(request):
        # The paper's days run from 00:00 to 23:00, and ours from 01:00 to 24:00.
        return StudyPeriod(request.start, request.start + PAPER_TRAINING_HOURS * HOUR, request.end + DAY - HOUR)
    return StudyPeriod(request.start + HOUR, request.test_start + HOUR, request.end + DAY)


def _select_observations(history: History, city: str, period: StudyPeriod, quick: bool) -> pd.Series:
    """Return the hourly PM2.5 of `city` in `period`, from its first observed hour, with NaN in gaps.

    If `quick`, the series starts late enough to hold at most `PAPER_TRAINING_HOURS` observed training hours.
    """
    hours = pd.date_range(period.first_hour, period.last_hour, freq="h")
    observed = history.hourly.table(city)["pm25"].reindex(hours)
    training_times = observed[: period.first_test_hour - HOUR].dropna().index
    if quick:
        training_times = training_times[-PAPER_TRAINING_HOURS:]
    return observed[training_times[0] :]


def _list_quick_run_notes(request: StudyRequest, city_count: int, period: StudyPeriod) -> list[str]:
    """List how a quick run on `city_count` cities differs from the full study of `request`."""
    notes = [f"{QUICK_SIZE}, in place of {FULL_SIZE}."]
    if city_count < len(request.cities):
        notes.append(f"Only the first {city_count} cities.")
    if period.first_hour + PAPER_TRAINING_HOURS * HOUR < period.first_test_hour:
        notes.append(f"Only the newest {PAPER_TRAINING_HOURS:,} observed training hours of each city.")
    return notes


def _describe_settings(period: StudyPeriod, size: StudySize) -> dict[str, str]:
    """Describe the periods and the models' configurations for the report's list of settings."""
    return {
        "Training hours": f"{period.first_hour:%Y-%m-%d %H:%M} to {period.first_test_hour - HOUR:%Y-%m-%d %H:%M}",
        "Test hours": f"{period.first_test_hour:%Y-%m-%d %H:%M} to {period.last_hour:%Y-%m-%d %H:%M}",
        "Sizes": str(size),
        "Inputs": f"the last {learners.LOOKBACK_HOURS} hours, standardised by the training hours",
        "LSTM training": f"Adam, falling from {learners.LEARNING_RATE}, on batches of {learners.BATCH_SIZE}",
        "BP": f"{learners.BP_NODES} hidden nodes, {learners.BP_ITERATIONS} iterations of L-BFGS",
        "ELM": f"{learners.ELM_NODES} hidden nodes",
        "VMD–LSTM": f"{UNTUNED_VMD_PARAMETERS[0]} modes, penalty {UNTUNED_VMD_PARAMETERS[1]:.0f}",
        "Honest window": f"{DECOMPOSED_HOURS} hours",
    }


STUDY = Study(
    paper_request=PAPER_REQUEST,
    resolution="hourly",
    variables=("pm25",),
    minimum_days=PoaVmdLstm.requirements.minimum_days,
    required_data="hourly PM2.5 (such as the national archive's china_cities files)",
    run=run_study,
)
