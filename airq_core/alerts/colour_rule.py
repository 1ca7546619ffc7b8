"""Decide which warning colour fires on a daily AQI forecast. `airq_core.domain.colour_ladder` defines the colours.

The `day` axis of every array here holds the OBSERVED_DAYS before the origin's date, followed by the forecast's leads.
The `colour` axis follows WARNING_COLOURS, so a colour's index on it is its rank minus 1.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from airq_core.alerts.hysteresis import HOLDING_DAYS, HOLDING_FRACTION, HOLDING_PROBABILITY, RED_HOLDING_PROBABILITY
from airq_core.alerts.mask_runs import find_true_runs
from airq_core.clock import DAY
from airq_core.domain.colour_ladder import DEFAULT_LADDER, LadderStep
from airq_core.domain.episode import COLOURS_BY_RANK
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.forecasting.colours import (
    build_central_path,
    compute_colour_probabilities,
    compute_episode_mask,
    evaluate_ladder_steps,
    sample_daily_paths,
)
from airq_core.forecasting.recent_observations import OBSERVED_DAYS, RecentObservations
from airq_core.settings.alerts import AlertRule

# The probabilities from which yellow, orange and red fire, unless a rule sets `chance`. They were chosen on November
# 2014 to February 2015, before any scored period.
COLOUR_TRIGGERS = np.array([0.45, 0.45, 0.5])
# A plan needs 48 hours' notice, and red is seldom likely that far ahead. So it has a lower trigger at the leads of the
# second and third day of an episode that starts in 48 hours. About half of its warnings were false in the same period.
EARLY_WARNING_LEADS = (3, 4)
EARLY_COLOUR_TRIGGERS = np.array([0.45, 0.45, 0.25])


class ColourDays(NamedTuple):
    """Every colour of one city by day. A day in an episode of one colour also counts for each lower colour."""

    is_likely: NDArray  # [day, colour]: the days of the episodes that fire
    probabilities: NDArray  # [day, colour]. NaN if the forecast has no interval


class ColourEvaluation(NamedTuple):
    finding_fields: dict[str, Any]  # the `Finding` fields of the highest colour that fires. Empty if none does
    holding_rank: int  # of the highest colour that fires or is within the margins of `hysteresis`
    days: ColourDays


def evaluate_colours(
    rule: AlertRule,
    forecast: Forecast,
    recent: RecentObservations,
    in_horizon: NDArray,
    fallback: bool,
    minimum_aqi: NDArray | None,
) -> ColourEvaluation:
    """Find the highest colour of `rule.ladder` that fires, and the highest that holds.

    A colour fires on a day of the [lead] mask `in_horizon` if the central values meet its condition or its probability
    reaches the trigger. With `fallback` or `rule.chance`, only the probability counts, unless the forecast has no
    interval. The other arguments are those of `apply_rule`.
    """
    if rule.lead is not None:
        forecast = forecast.reindex_leads(range(min(rule.lead + 1, forecast.leads.stop)))
    ladder = rule.ladder
    lead_count = len(forecast.leads)
    day_in_horizon = np.append(np.zeros(OBSERVED_DAYS, bool), in_horizon[:lead_count])
    lower_bounds = np.zeros((OBSERVED_DAYS + lead_count, 1))
    if minimum_aqi is not None:
        lower_bounds[OBSERVED_DAYS:, 0] = minimum_aqi[:lead_count]

    central_path = np.maximum(build_central_path(forecast, recent), lower_bounds)
    is_met, is_nearly_met = _evaluate_central_path(ladder, central_path)
    has_interval = np.isfinite(forecast.q90[..., AQI_INDEX]).any()
    if has_interval and (fallback or rule.chance is not None):  # then only the probability can fire a colour
        is_met = np.zeros_like(is_met)

    # Sampling is slow, so it is skipped where the stored probabilities already show that nothing fires.
    triggers = _get_triggers(rule, len(day_in_horizon), fallback)
    stored_probabilities = _get_stored_probabilities(rule, forecast)
    probabilities = np.zeros(is_met.shape)
    if (
        stored_probabilities is None
        or lower_bounds.any()
        or is_met[day_in_horizon].any()
        or (stored_probabilities >= triggers[OBSERVED_DAYS:])[in_horizon].any()
    ):
        paths = np.maximum(sample_daily_paths(forecast, recent, fallback), lower_bounds)
        is_step_met = evaluate_ladder_steps(ladder, paths, recent.hourly_profiles)
        probabilities = compute_colour_probabilities(ladder, is_step_met, fallback)
    if stored_probabilities is not None:
        if lower_bounds.any():  # a lower bound can only increase the stored probabilities
            probabilities[OBSERVED_DAYS:] = np.fmax(probabilities[OBSERVED_DAYS:], stored_probabilities)
        else:
            probabilities[OBSERVED_DAYS:] = np.nan_to_num(stored_probabilities)

    is_fired = (is_met | (probabilities >= triggers)) & day_in_horizon[:, None]
    holding_rank = _find_holding_rank(ladder, is_fired | is_nearly_met, probabilities, day_in_horizon)
    is_likely = _compute_likely_mask(is_fired, is_met, probabilities)
    colour_days = ColourDays(is_likely, np.where(has_interval, probabilities, np.nan))
    rank = _find_highest_rank(ladder, is_fired)
    if not rank:
        return ColourEvaluation({}, holding_rank, colour_days)

    colour_probabilities = probabilities[:, rank - 1]
    is_colour_fired = is_fired[:, rank - 1]
    runs = _find_likely_runs(is_colour_fired, is_met[:, rank - 1], colour_probabilities)
    fields = _build_period_fields(forecast, runs, central_path)
    fields["step"] = _select_most_probable_step(ladder, rank, is_step_met[[day for run in runs for day in run]])
    fields["colour_chance"] = colour_probabilities[is_colour_fired].max() if has_interval else None
    return ColourEvaluation(fields, holding_rank, colour_days)


def _get_triggers(rule: AlertRule, day_count: int, fallback: bool) -> NDArray:
    """Return the [day, colour] triggers. A `fallback` has no early ones, because it cannot foresee an episode."""
    if rule.chance:
        return np.full((day_count, len(COLOUR_TRIGGERS)), rule.chance)
    is_early = np.isin(np.arange(day_count) - OBSERVED_DAYS, EARLY_WARNING_LEADS) & (not fallback)
    return np.where(is_early[:, None], EARLY_COLOUR_TRIGGERS, COLOUR_TRIGGERS)


def _evaluate_central_path(ladder: Sequence[LadderStep], central_path: NDArray) -> tuple[NDArray, NDArray]:
    """Return [day, colour] masks of where [day, 1] `central_path` meets each colour, exactly and within the margin."""
    exact_and_inflated_paths = central_path / [1, HOLDING_FRACTION]
    in_episode = compute_episode_mask(ladder, evaluate_ladder_steps(ladder, exact_and_inflated_paths))
    return in_episode[..., 0], in_episode[..., 1]


def _get_stored_probabilities(rule: AlertRule, forecast: Forecast) -> NDArray | None:
    """Return the forecast's [lead, colour] probabilities, or None if it has none or they do not apply to `rule`.

    They take precedence over sampled ones, so that a message agrees with the exports.
    """
    probabilities = forecast.colours[0, 0]
    is_default_rule = rule.ladder == list(DEFAULT_LADDER) and rule.lead is None
    return probabilities if is_default_rule and np.isfinite(probabilities).any() else None


def _find_holding_rank(
    ladder: Sequence[LadderStep], is_near: NDArray, probabilities: NDArray, in_horizon: NDArray
) -> int:
    """Return the rank of the highest colour that `is_near` firing, or keeps the probability of `hysteresis`.

    `is_near` and `probabilities` are [day, colour]. Only the days of the [day] mask `in_horizon` count.
    """
    is_early_day = np.arange(len(in_horizon)) < OBSERVED_DAYS + HOLDING_DAYS
    is_probable = (probabilities >= HOLDING_PROBABILITY) & is_early_day[:, None]
    is_probable[:, -1] |= probabilities[:, -1] >= RED_HOLDING_PROBABILITY
    return _find_highest_rank(ladder, (is_near | is_probable) & in_horizon[:, None])


def _find_highest_rank(ladder: Sequence[LadderStep], mask: NDArray) -> int:
    """Return the rank of the highest colour in `ladder` that the [day, colour] `mask` has on any day, or 0."""
    ranks = {COLOURS_BY_RANK.index(step.colour) for step in ladder}
    return max((rank for rank in ranks if mask[:, rank - 1].any()), default=0)


def _find_likely_runs(is_fired: NDArray, is_met: NDArray, probabilities: NDArray) -> list[range]:
    """Return the runs of days on which one colour is likely, of which each includes a day that fires.

    All arguments are [day]. A day is likely if it fires, if it `is_met` by the central values, or if it has more than
    half the highest probability of the first run that fires.
    """
    first_fired_run = find_true_runs(is_fired)[0]
    is_likely = is_fired | is_met | (probabilities > probabilities[first_fired_run].max() / 2)
    return [run for run in find_true_runs(is_likely) if is_fired[run].any()]


def _compute_likely_mask(is_fired: NDArray, is_met: NDArray, probabilities: NDArray) -> NDArray:
    """Return the [day, colour] mask of the `_find_likely_runs` of each colour or a higher one, from such arrays."""
    is_likely = np.zeros_like(is_fired)
    for index in np.flatnonzero(is_fired.any(axis=0)):
        for run in _find_likely_runs(is_fired[:, index], is_met[:, index], probabilities[:, index]):
            is_likely[run.start : run.stop, : index + 1] = True
    return is_likely


def _build_period_fields(forecast: Forecast, runs: list[range], central_path: NDArray) -> dict[str, Any]:
    """Convert `runs` of day indices to the `Finding` fields for a colour's period and its peak on `central_path`."""
    first_date = forecast.valid_at[0, 0].item() - OBSERVED_DAYS * DAY
    spans = [(first_date + run[0] * DAY, first_date + run[-1] * DAY) for run in runs]
    days = [day for run in runs for day in run]
    peak_day = days[np.nan_to_num(central_path[days, 0]).argmax()]
    return {
        "step_days": spans[0],
        "step_spans": spans,
        "step_peak_at": first_date + peak_day * DAY,
        "days_observed": max(OBSERVED_DAYS - days[0], 0),
    }


def _select_most_probable_step(ladder: Sequence[LadderStep], rank: int, is_step_met: NDArray) -> LadderStep:
    """Return the step of the colour `rank` that the [day, step, path] mask `is_step_met` meets most often.

    A tie goes to the step with the higher limit, which is more informative.
    """
    frequencies = is_step_met.mean(axis=(0, 2))
    candidates = [index for index, step in enumerate(ladder) if step.colour == COLOURS_BY_RANK[rank]]
    return ladder[max(candidates, key=lambda index: (frequencies[index], ladder[index].over, index))]
