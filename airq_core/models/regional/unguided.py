"""Stage one: the forecast from observations alone. It is final wherever there is no guidance to correct it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Self

import numpy as np
from numpy.typing import NDArray

from airq_core.history import History
from airq_core.models.regional.axes import DAILY_LEADS, DAILY_STEPS, HOURLY_LEADS, POLLUTANT_WEIGHTS, STEP_COUNT
from airq_core.models.regional.calibration import compute_seasonal_spread, fit_seasonal_spread, fit_spread_offsets
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.dataset import TrainingData
from airq_core.models.regional.features.observed import ObservedFeatures
from airq_core.models.regional.members import (
    TrainingPlan,
    TrainingRows,
    compute_level_weights,
    find_validation_rows,
    run_ensemble,
    select_retained_members,
)
from airq_core.models.regional.networks import (
    LogForecast,
    UnguidedInputs,
    Weights,
    get_unguided_shapes,
    run_unguided_network,
)
from airq_core.models.regional.row_arrays import RowArrays
from airq_core.models.regional.seasons import SeasonalNorms

_HOURLY_WEIGHTS = HOURLY_LEADS**CONFIG.unguided.hourly_weight_exponent
_STEP_WEIGHTS = np.concatenate([_HOURLY_WEIGHTS / np.mean(_HOURLY_WEIGHTS), CONFIG.unguided.daily_step_weights])
_LEAD_HOURS = np.concatenate([HOURLY_LEADS, 24 * DAILY_LEADS])[:, None]
_DRIFT_SPREAD = CONFIG.calibration.drift_spread * (
    1 - np.exp(-_LEAD_HOURS / CONFIG.calibration.drift_hours, dtype=np.float32)
)


@dataclass(frozen=True)
class OutOfFoldForecast(RowArrays):
    """The calibrated float16 forecast of each training row, by the member that held it out."""

    forecast: LogForecast  # zero where it was not computed
    is_computed: NDArray  # [row]: every row with guidance, and a random sample of the others


@dataclass(frozen=True)
class UnguidedStage:
    """The fitted ensemble of unguided networks, with its seasonal norms and its calibration."""

    members: list[Weights]
    seasonal_norms: SeasonalNorms
    spread_offsets: NDArray  # [step, pollutant]
    seasonal_spread: NDArray  # [2, step, pollutant] coefficients of the season's phase
    ignored_inputs: tuple[str, ...]  # the fields of `ObservedFeatures` that were zero in training
    reads_hours: bool  # if False, it gives no hourly forecasts either
    fine_tuned_members: list[int]  # the indices of the members that were trained twice; a third time would overfit

    @classmethod
    def fit(
        cls,
        history: History,
        data: TrainingData,
        previous: Self | None,
        warm_fit_count: int,
        rng: np.random.Generator,
        *,
        is_stale: bool,
    ) -> tuple[Self, OutOfFoldForecast]:
        """Train and calibrate the stage, and return it with its out-of-fold forecasts of `data`.

        Args:
            history: The observations from which `data` was sampled.
            data: The training data.
            previous: The stage to warm-start from, if any.
            warm_fit_count: The number of warm fits since the cold start, including this one.
            rng: The source of all random draws.
            is_stale: Whether `previous` lacks too many recent days for any member to be retained unchanged.
        """
        from airq_core.models.regional.training import train_members  # imported late, because it loads TensorFlow

        plan, fine_tuned_members = _plan_training(data, previous, warm_fit_count, is_stale)
        inputs = _select_inputs(data.examples.features, data.reads_hours)
        rows = _build_training_rows(inputs, data)
        origins = data.examples.features.origin
        members = train_members(run_unguided_network, get_unguided_shapes(inputs), rows, origins, plan, rng)
        norms = SeasonalNorms.fit(history.daily, CONFIG.dataset.max_days)

        sample = rng.permutation(len(origins))[: CONFIG.calibration.max_rows]
        is_computed = np.zeros(len(origins), bool)
        is_computed[sample] = True
        for guidance in data.guidance.values():
            is_computed[guidance.example_index] = True
        forecast = _predict_out_of_fold(members, norms, data, is_computed, history.cities)

        errors = data.examples.targets[sample].astype(np.float32) - forecast.median[sample]
        season_phase = data.examples.features.season_phase
        spread = forecast.spread  # calibrated in place
        seasonal_spread = fit_seasonal_spread(
            errors, spread[sample].astype(np.float32), season_phase[sample].astype(np.float32)
        )
        spread[is_computed] += compute_seasonal_spread(season_phase[is_computed], seasonal_spread)
        day_count, _ = data.count_days_and_places()
        drift_spread = _DRIFT_SPREAD * min(CONFIG.calibration.drift_days / day_count, 1)
        offsets = fit_spread_offsets(errors, spread[sample].astype(np.float32)) + drift_spread
        spread[is_computed] += offsets

        stage = cls(members, norms, offsets, seasonal_spread, data.ignored_inputs, data.reads_hours, fine_tuned_members)
        return stage, OutOfFoldForecast(forecast, is_computed)

    def predict(self, features: ObservedFeatures, cities: Sequence[str]) -> LogForecast:
        """Return the calibrated forecast at every step, from `features` whose `ignored_inputs` have been zeroed.

        `cities` gives the name of each `features.place_index`.
        """
        forecast = _predict_uncalibrated(self.members, self.seasonal_norms, features, self.reads_hours, cities)
        seasonal_spread = compute_seasonal_spread(features.season_phase, self.seasonal_spread)
        return LogForecast(forecast.median, forecast.spread + self.spread_offsets + seasonal_spread)


def _plan_training(
    data: TrainingData, previous: UnguidedStage | None, warm_fit_count: int, is_stale: bool
) -> tuple[TrainingPlan, list[int]]:
    """Return the training plan, and the indices of the members that will then have been fine-tuned.

    A recent `previous` stage keeps all but its oldest members. A stale one is fine-tuned, but only once. In every other
    case, including a change of inputs, all members are trained from scratch.
    """
    config = CONFIG.unguided
    plan = TrainingPlan(
        member_count=CONFIG.training.fold_count,
        step_count=_choose_step_count(data),
        batch_size=config.batch_size,
        learning_rate=config.learning_rate,
        weight_decay=config.weight_decay,
    )
    if previous is None or previous.ignored_inputs != data.ignored_inputs or previous.reads_hours != data.reads_hours:
        return plan, []
    if not is_stale:
        retained = select_retained_members(previous.members, warm_fit_count)
        fine_tuned_members = [index for index in previous.fine_tuned_members if index in retained]
        return replace(plan, retained_members=retained), fine_tuned_members
    if previous.fine_tuned_members:
        return plan, []
    fine_tuning_plan = replace(
        plan,
        step_count=ceil(config.fine_tuning_step_ratio * plan.step_count),
        learning_rate=config.fine_tuning_rate_ratio * plan.learning_rate,
        initial_weights=previous.members,
    )
    return fine_tuning_plan, list(range(plan.member_count))


def _choose_step_count(data: TrainingData) -> int:
    """Return the number of training steps from scratch, which grows with the effective size of `data`."""
    config = CONFIG.unguided
    day_count, place_count = data.count_days_and_places()
    effective_rows = min(data.examples.row_count, config.max_effective_rows_per_place_day * day_count * place_count)
    step_factor = config.step_factor["hourly" if data.reads_hours else "daily"]
    small_dataset_limit = effective_rows**2 // config.small_dataset_divisor + 1
    return min(round(step_factor * effective_rows**0.5), small_dataset_limit, config.max_steps)


def _select_inputs(features: ObservedFeatures, reads_hours: bool) -> UnguidedInputs:
    """Return views of the `features` that the network reads. Without `reads_hours`, it forecasts only daily steps."""
    return UnguidedInputs(
        place=features.place,
        sector_means=features.sector_means,
        season_phase=features.season_phase,
        unobserved_fraction=features.unobserved_fraction,
        initial_median=features.initial_median if reads_hours else features.initial_median[:, DAILY_STEPS],
    )


def _build_training_rows(inputs: UnguidedInputs, data: TrainingData) -> TrainingRows:
    """Pair `inputs` with the targets of `data` and their loss weights, at the steps that the network forecasts."""
    steps = slice(STEP_COUNT) if data.reads_hours else DAILY_STEPS
    targets = data.examples.targets[:, steps]
    has_target = np.isfinite(targets)
    expected_logs = (inputs.initial_median + data.examples.features.rolling_mean[:, steps]) / 2
    loss_weights = compute_level_weights(expected_logs, CONFIG.unguided.level_weight_exponent)
    loss_weights *= _STEP_WEIGHTS[steps, None] * POLLUTANT_WEIGHTS
    return TrainingRows(inputs, np.where(has_target, targets, 0), (has_target * loss_weights).astype(np.float16))


def _predict_out_of_fold(
    members: Sequence[Weights], norms: SeasonalNorms, data: TrainingData, is_selected: NDArray, cities: Sequence[str]
) -> LogForecast:
    """Forecast each row of `data` that `is_selected` with the member that held it out, uncalibrated and in float16.

    All other rows are zero.
    """
    features = data.examples.features
    median = np.zeros_like(data.examples.targets)
    spread = np.zeros((len(median), 2, *median.shape[1:]), np.float16)
    for member_index, weights in enumerate(members):
        row_indices = find_validation_rows(member_index, features.origin)
        row_indices = row_indices[is_selected[row_indices]]
        if len(row_indices):
            forecast = _predict_uncalibrated(
                [weights], norms, features.select_rows(row_indices), data.reads_hours, cities
            )
            median[row_indices] = forecast.median
            spread[row_indices] = forecast.spread
            del forecast  # frees it before the next member runs
    return LogForecast(median, spread)


def _predict_uncalibrated(
    members: Sequence[Weights],
    norms: SeasonalNorms,
    features: ObservedFeatures,
    reads_hours: bool,
    cities: Sequence[str],
) -> LogForecast:
    """Average the `members` and shrink the median towards `norms`. Without `reads_hours`, hourly medians are NaN."""
    forecast = run_ensemble(run_unguided_network, members, _select_inputs(features, reads_hours))
    step_padding = (STEP_COUNT - forecast.median.shape[1], 0)
    forecast = LogForecast(
        median=np.pad(forecast.median, [(0, 0), step_padding, (0, 0)], constant_values=np.nan),
        spread=np.pad(forecast.spread, [(0, 0), (0, 0), step_padding, (0, 0)]),
    )
    return replace(forecast, median=norms.shrink_median(forecast.median, features, cities))
