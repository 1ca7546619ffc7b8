"""Simulate the alerts that a backtest's forecasts would have raised, and score them against the observed episodes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from airq_core.alerts.mask_runs import find_true_runs
from airq_core.alerts.reviews import is_required_data_lost
from airq_core.alerts.rules import RuleEvaluation, apply_rule, get_max_lead
from airq_core.alerts.transitions import compute_transition
from airq_core.clock import DAY, HOUR, floor_day
from airq_core.domain.episode import COLOURS_BY_RANK, EpisodeState, TimeSpan
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import BASELINE, PUBLISHED, WARNING_COLOURS, Colour
from airq_core.forecasting.colours import build_central_path, compute_episode_mask, evaluate_ladder_steps
from airq_core.forecasting.recent_observations import OBSERVED_DAYS, RecentObservations
from airq_core.settings.alerts import AlertRule, AlertSettings
from airq_core.verification.backtest import BacktestBatch

# The advance notice that a province's heavy-pollution plan requires.
REQUIRED_NOTICE_HOURS = 48


@dataclass
class _ColourWarning:
    """A contiguous period in which an alert is at or above one colour."""

    # Each origin at which the colour fired, with the days that its forecast predicted for the episode.
    predictions: list[tuple[datetime, TimeSpan]] = field(default_factory=list)
    origin_count: int = 0
    ended_at: datetime = datetime.max

    def find_first_prediction(self, episode: TimeSpan) -> datetime | None:
        """Return the first origin, before the observed `episode` was over, that predicted any of its days.

        Return None if there is none, or if the warning ended before the episode began.
        """
        episode_start, episode_end = episode
        if self.ended_at <= episode_start:
            return None
        for origin, (first_day, last_day) in self.predictions:
            if first_day <= episode_end and episode_start <= last_day and origin < episode_end + DAY:
                return origin
        return None


@dataclass
class _SimulatedAlerts:
    """The alerts of one model for one city."""

    state: EpisodeState | None = None
    message_count: int = 0
    warnings_by_rank: dict[int, list[_ColourWarning]] = field(default_factory=lambda: defaultdict(list))

    @property
    def colour_rank(self) -> int:
        """The index of the current colour in COLOURS_BY_RANK."""
        return self.state.severity.colour if self.state else 0

    def apply_evaluation(
        self, evaluation: RuleEvaluation, horizon: timedelta, quiet_period: timedelta, data_lost: bool
    ) -> None:
        """Advance the state by `evaluation`, and start, extend or end each colour's warning.

        Predicted days count only up to `horizon` after the origin's date.
        """
        finding = evaluation.finding
        previous_rank = self.colour_rank
        change, self.state = compute_transition(self.state, evaluation, quiet_period=quiet_period, data_lost=data_lost)
        if change is not None:
            self.message_count += 1
        for rank in range(self.colour_rank + 1, previous_rank + 1):
            self.warnings_by_rank[rank][-1].ended_at = finding.origin
        for rank in range(1, self.colour_rank + 1):
            if rank > previous_rank:
                self.warnings_by_rank[rank].append(_ColourWarning())
            warning = self.warnings_by_rank[rank][-1]
            warning.origin_count += 1
            if finding.step_days and finding.severity.colour >= rank:
                first_day, last_day = finding.step_days
                last_day = min(last_day, floor_day(finding.origin) + horizon)
                warning.predictions.append((finding.origin, (first_day, last_day)))


class AlertScores:
    """Scores the alerts of a model and of persistence, using the service's rules and state machine."""

    def __init__(self, model: str, rules: Mapping[str, AlertRule], settings: AlertSettings) -> None:
        """Prepare to score `model`. `rules` holds each city's rule on daily AQI."""
        self.models = list(dict.fromkeys([model, BASELINE]))
        self.rules = rules
        self.settings = settings
        self._alerts: dict[tuple[str, str], _SimulatedAlerts] = defaultdict(_SimulatedAlerts)  # by model and city
        # By city and date. NaN for a day that is exempt from colours.
        self._observed_aqi: dict[str, dict[datetime, float]] = defaultdict(dict)
        self._observed_days: dict[str, set[datetime]] = defaultdict(set)
        self._origins: list[datetime] = []

    def add_batch(self, batch: BacktestBatch) -> None:
        """Simulate the alerts at each origin of `batch`. Batches must be added in time order."""
        cities = batch.truth.cities
        staleness_threshold = self.settings.lost_after_hours * HOUR
        quiet_period = self.settings.quiet_hours * HOUR
        for origin_index, origin in enumerate(batch.truth.origins.to_pydatetime()):
            self._origins.append(origin)
            recent_observations = RecentObservations.from_history(batch.history, cities, origin)
            for city_index, (city, recent) in enumerate(zip(cities, recent_observations, strict=True)):
                self._record_observations(city, origin, batch.truth.select_single(origin_index, city_index), recent)
                rule = self.rules[city]
                horizon = get_max_lead(rule) * DAY
                data_lost = is_required_data_lost(batch.history.get_freshness(city, origin, staleness_threshold))
                is_persistence = batch.is_persistence is not None and batch.is_persistence[origin_index, city_index]
                for model in self.models:
                    forecast = batch.forecasts[model].select_single(origin_index, city_index)
                    if np.isfinite(forecast.value).any():
                        evaluation = apply_rule(rule, forecast, recent, fallback=model == PUBLISHED and is_persistence)
                        self._alerts[model, city].apply_evaluation(evaluation, horizon, quiet_period, data_lost)

    def to_table(self) -> pd.DataFrame:
        """Return one row for each colour and model, with counts of episodes, warnings and false warnings.

        `caught` counts the episodes that were predicted, `caught_before` those predicted before their start, and
        `caught_in_time` those with `REQUIRED_NOTICE_HOURS`. `notice_hours` is the median notice, and `time_warned` the
        fraction of origins and cities under a warning. `messages` counts every change, with or without a colour.
        """
        return pd.DataFrame([self._build_row(colour, model) for colour in WARNING_COLOURS for model in self.models])

    def _record_observations(self, city: str, origin: datetime, truth: Forecast, recent: RecentObservations) -> None:
        """Record the daily AQI of `city` before `origin`, from `recent`, and after it, from `truth`."""
        dates = [floor_day(origin) + lead * DAY for lead in range(-OBSERVED_DAYS, len(truth.leads))]
        self._observed_aqi[city].update(zip(dates, build_central_path(truth, recent)[:, 0].tolist(), strict=True))
        is_observed = np.isfinite(truth.value[0, 0, :, AQI_INDEX])
        self._observed_days[city].update(truth.valid_at[0, is_observed].tolist())

    def _build_row(self, colour: Colour, model: str) -> dict[str, Any]:
        """Return the scores of `model` for `colour`, over all cities.

        An episode counts if it starts within the period of the origins. A warning that predicted no episode counts
        only if the last day of each of its predictions was observed.
        """
        counts = {"episodes": 0, "warnings": 0, "false_warnings": 0, "messages": 0}
        notice_hours: list[float] = []
        warned_origin_count = 0
        for city in self.rules:
            alerts = self._alerts[model, city]
            warnings = alerts.warnings_by_rank[COLOURS_BY_RANK.index(colour)]
            episodes = self._find_observed_episodes(city, colour)
            for episode in episodes:
                episode_start = episode[0]
                if not floor_day(self._origins[0]) <= episode_start <= self._origins[-1]:
                    continue
                counts["episodes"] += 1
                predictions = (warning.find_first_prediction(episode) for warning in warnings)
                if first_origin := next(filter(None, predictions), None):
                    notice_hours.append((episode_start - first_origin) / HOUR)
            for warning in warnings:
                warned_origin_count += warning.origin_count
                if any(warning.find_first_prediction(episode) for episode in episodes):
                    counts["warnings"] += 1
                elif all(last_day in self._observed_days[city] for _, (_, last_day) in warning.predictions):
                    counts["warnings"] += 1
                    counts["false_warnings"] += 1
            counts["messages"] += alerts.message_count
        return {
            "colour": colour,
            "model": model,
            **counts,
            "caught": len(notice_hours),
            "caught_before": sum(hours > 0 for hours in notice_hours),
            "caught_in_time": sum(hours >= REQUIRED_NOTICE_HOURS for hours in notice_hours),
            "notice_hours": np.median(notice_hours) if notice_hours else np.nan,
            "time_warned": warned_origin_count / (len(self._origins) * len(self.rules)),
        }

    def _find_observed_episodes(self, city: str, colour: Colour) -> list[TimeSpan]:
        """Return the first and last day of each observed episode of at least `colour` in `city`."""
        ladder = self.rules[city].ladder
        if not ladder:
            return []
        daily_aqi = pd.Series(self._observed_aqi[city]).sort_index().asfreq("D")
        is_step_met = evaluate_ladder_steps(ladder, daily_aqi.to_numpy()[:, None])
        in_episode = compute_episode_mask(ladder, is_step_met)[:, WARNING_COLOURS.index(colour), 0]
        return [(daily_aqi.index[run[0]], daily_aqi.index[run[-1]]) for run in find_true_runs(in_episode)]
