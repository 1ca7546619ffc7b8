"""Stage two: the correction from guidance at one resolution, which averages a recurrent network and a regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import Resolution
from airq_core.models.regional.axes import (
    DAILY_LEADS,
    POLLUTANT_WEIGHTS,
    STEPS_BY_RESOLUTION,
    compute_finite_mean,
    compute_lead_hours,
    encode_phase,
    get_hour_of_day,
)
from airq_core.models.regional.calibration import fit_spread_offsets
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.dataset import TrainingData
from airq_core.models.regional.features.guidance import GuidanceFeatures
from airq_core.models.regional.features.guidance_layout import GuidanceLayout
from airq_core.models.regional.features.observed import ObservedFeatures
from airq_core.models.regional.features.weather.skill import WeatherSkill
from airq_core.models.regional.linear import (
    build_linear_features,
    compute_linear_shift,
    compute_standardized_residuals,
    fit_linear_correction,
)
from airq_core.models.regional.members import (
    TrainingPlan,
    TrainingRows,
    compute_level_weights,
    find_training_rows,
    find_validation_rows,
    run_ensemble,
    select_retained_members,
)
from airq_core.models.regional.networks import (
    GuidedContext,
    GuidedInputs,
    LogForecast,
    Weights,
    get_guided_shapes,
    run_guided_network,
)
from airq_core.models.regional.row_arrays import RowArrays, concatenate_rows

_CANDIDATE_SHARES = np.linspace(0, 1, 11)
_FAR_DAYS = np.maximum(DAILY_LEADS - CONFIG.training.fold_margin_days, 0, dtype=np.float32)
_FAR_SPREAD = np.minimum(CONFIG.guided.far_spread_per_day * _FAR_DAYS, CONFIG.guided.max_far_spread)[:, None]


@dataclass(frozen=True)
class _GuidedExamples(RowArrays):
    """The training rows that have guidance at one resolution, in float16."""

    inputs: GuidedInputs
    targets: NDArray  # [row, step, pollutant] logs; NaN where the observation or the guidance is missing
    origin: NDArray  # [row]


@dataclass(frozen=True)
class _ValidationResults(RowArrays):
    """How the network and the regression did on held-out rows."""

    linear_errors: NDArray  # [row, step, pollutant]: the target minus the regression's median
    network_difference: NDArray  # [row, step, pollutant]: the network's median minus the regression's
    network_spread: NDArray  # [row, 2, step, pollutant]
    loss_weights: NDArray  # [row, step, pollutant]


@dataclass(frozen=True)
class GuidedStage:
    """The fitted ensemble of guided networks and the regression, for one resolution."""

    resolution: Resolution
    layout: GuidanceLayout
    weather_skill: WeatherSkill
    members: list[Weights]
    network_share: float  # the networks' weight in the average with the regression
    linear_coefficients: NDArray  # [feature, pollutant], already multiplied by 1 - `network_share`
    spread_offsets: NDArray  # [step, pollutant]
    is_step_trained: NDArray  # [step]: whether guidance reached the step on enough training days

    @classmethod
    def fit(
        cls,
        data: TrainingData,
        unguided: LogForecast,
        resolution: Resolution,
        previous: Self | None,
        warm_fit_count: int,
        rng: np.random.Generator,
    ) -> Self:
        """Train the networks and the regression, then choose their shares and calibrate them on held-out days.

        Args:
            data: The training data, which must have guidance at `resolution`.
            unguided: Stage one's out-of-fold forecast of each row of `data`.
            resolution: The steps to correct.
            previous: The stage to warm-start from, if any. It is ignored if it read other inputs.
            warm_fit_count: The number of warm fits since the cold start, including this one.
            rng: The source of all random draws.
        """
        from airq_core.models.regional.training import train_members  # imported late, because it loads TensorFlow

        layout = data.layouts[resolution]
        place_day_count = _count_place_days(data, resolution)
        is_large = place_day_count >= CONFIG.guided.min_place_days_for_context
        examples = _build_examples(data, unguided, resolution, include_context=is_large)
        residuals = compute_standardized_residuals(examples.inputs.unguided, examples.targets, examples.origin)

        shapes = get_guided_shapes(examples.inputs)
        retained_members = {}
        if previous and previous.layout == layout and previous.members[0].keys() == shapes.keys():
            retained_members = select_retained_members(previous.members, warm_fit_count)
        plan = _plan_training(resolution, place_day_count, is_large, retained_members)
        rows = _build_training_rows(examples, None if is_large else residuals)
        members = train_members(run_guided_network, shapes, rows, examples.origin, plan, rng)

        coefficients, fold_coefficients = _fit_regressions(examples, residuals, place_day_count, len(members), rng)
        network_share, spread_offsets = _fit_share_and_offsets(members, fold_coefficients, examples, rng)
        is_step_trained = _find_trained_steps(data.guidance[resolution].features.has_guidance, examples.origin)
        return cls(
            resolution=resolution,
            layout=layout,
            weather_skill=data.weather_skills[resolution],
            members=members,
            network_share=network_share,
            linear_coefficients=(1 - network_share) * coefficients,
            spread_offsets=spread_offsets,
            is_step_trained=is_step_trained,
        )

    def predict(self, observed: ObservedFeatures, unguided: LogForecast, guidance: GuidanceFeatures) -> LogForecast:
        """Return the corrected forecast at this resolution's steps, given the `unguided` forecast at all steps.

        Every step is corrected in full, even without guidance; `predict_logs` weights the correction.
        """
        inputs = _build_inputs(observed, unguided, guidance, self.resolution, include_context=True)
        network = run_ensemble(run_guided_network, self.members, inputs)
        network_shift = self.network_share * (network.median - inputs.unguided.median)
        shift = network_shift + compute_linear_shift(inputs, self.linear_coefficients)
        spread = network.spread + self.spread_offsets + _compute_disagreement_spread(guidance.disagreement)
        if self.resolution == "daily":
            spread += _FAR_SPREAD
        return LogForecast(inputs.unguided.median + shift, spread)


def _compute_disagreement_spread(disagreement: NDArray) -> NDArray:
    """Return the [row, 1, step, 1] term to add to the spread, given the [row, step] disagreement of the weather."""
    config = CONFIG.skill
    variance_factor = 1 + config.disagreement_share * (np.minimum(disagreement, config.max_disagreement) - 1)
    return np.log(variance_factor)[:, None, :, None] / 2


def _build_inputs(
    observed: ObservedFeatures,
    unguided: LogForecast,
    guidance: GuidanceFeatures,
    resolution: Resolution,
    *,
    include_context: bool,
) -> GuidedInputs:
    """Assemble the guided network's inputs at the steps of `resolution`, from arguments that have the same rows."""
    unguided = unguided.select_steps(STEPS_BY_RESOLUTION[resolution])
    context = GuidedContext(observed.place, observed.sector_means, observed.smoothed_air) if include_context else None
    outlook = _build_outlook(observed, unguided.median, resolution)
    return GuidedInputs(unguided, outlook, guidance.anomalies, guidance.auxiliary, context)


def _build_outlook(observed: ObservedFeatures, unguided_median: NDArray, resolution: Resolution) -> NDArray:
    """Return the float32 [row, step, feature] inputs that vary by step and do not come from guidance.

    They are the anomalies of `unguided_median`, then encodings of the time. Append a new input at the end, because
    `build_linear_features` reads the anomalies and the diurnal phase by index.
    """
    steps = STEPS_BY_RESOLUTION[resolution]
    lead_hours = compute_lead_hours(observed.origin)[:, steps]
    anomalies = 3 * np.nan_to_num(unguided_median - observed.rolling_mean[:, steps])  # 0 where there is no forecast
    if resolution == "hourly":
        hour = get_hour_of_day(observed.origin[:, None] + lead_hours)
        timing = [encode_phase(hour / 24), encode_phase(hour / 12), np.log(lead_hours) - 3, 2 * np.exp(-lead_hours / 6)]
    else:
        lead_days = np.broadcast_to(DAILY_LEADS, lead_hours.shape)
        observed_fraction = (1 - observed.unobserved_fraction[:, :1]) * (lead_days == 0)
        timing = [lead_days / 3 - 1.5, 2 * np.exp(-lead_days), 2 * np.exp(-lead_days / 3), 2 * observed_fraction]
    return np.dstack([anomalies, *timing]).astype(np.float32)


def _count_place_days(data: TrainingData, resolution: Resolution) -> int:
    """Count the distinct pairs of origin date and place that have guidance at `resolution`."""
    example_indices = data.guidance[resolution].example_index
    features = data.examples.features
    day_numbers = features.origin[example_indices].astype("M8[D]").astype(int)
    return np.unique([day_numbers, features.place_index[example_indices]], axis=1).shape[1]


def _build_examples(
    data: TrainingData, unguided: LogForecast, resolution: Resolution, *, include_context: bool
) -> _GuidedExamples:
    """Collect the inputs and targets of the rows of `data` that have guidance at `resolution`."""
    guidance = data.guidance[resolution]
    examples = data.examples.select_rows(guidance.example_index)
    unguided = unguided.select_rows(guidance.example_index)
    inputs = _build_inputs(examples.features, unguided, guidance.features, resolution, include_context=include_context)
    targets = examples.targets[:, STEPS_BY_RESOLUTION[resolution]]
    targets = np.where(guidance.features.has_guidance[..., None], targets, np.nan)
    return _GuidedExamples(inputs.cast_floats(np.float16), targets, examples.features.origin)


def _plan_training(
    resolution: Resolution, place_day_count: int, is_large: bool, retained_members: dict[int, Weights]
) -> TrainingPlan:
    """Choose the steps, members and batch size. More place-days give more steps, and so fewer members."""
    config = CONFIG.guided
    step_count = min(round(config.step_factor[resolution] * place_day_count**0.5), config.max_steps[resolution])
    member_count = np.clip(config.total_step_budget // step_count, config.min_members, CONFIG.training.fold_count)
    return TrainingPlan(
        member_count=int(member_count),
        step_count=step_count,
        batch_size=config.batch_size[resolution] if is_large else config.small_batch_size,
        learning_rate=config.learning_rate,
        weight_decay=config.weight_decay if is_large else config.small_weight_decay,
        retained_members=retained_members,
    )


def _build_training_rows(examples: _GuidedExamples, detrended_residuals: NDArray | None) -> TrainingRows:
    """Add loss weights to `examples`. If `detrended_residuals` are given, the targets are rebuilt from them."""
    targets = examples.targets
    if detrended_residuals is not None:
        unguided = examples.inputs.unguided
        targets = unguided.median + detrended_residuals * unguided.compute_width()
    return TrainingRows(
        inputs=examples.inputs,
        targets=np.nan_to_num(targets).astype(np.float16),
        loss_weights=_compute_loss_weights(examples).astype(np.float16),
    )


def _compute_loss_weights(examples: _GuidedExamples) -> NDArray:
    """Return [row, step, pollutant] weights that grow with the unguided median, and are 0 without a target."""
    level_weights = compute_level_weights(examples.inputs.unguided.median, CONFIG.guided.level_weight_exponent)
    return np.isfinite(examples.targets) * level_weights * POLLUTANT_WEIGHTS


def _fit_regressions(
    examples: _GuidedExamples, residuals: NDArray, place_day_count: int, member_count: int, rng: np.random.Generator
) -> tuple[NDArray, list[NDArray]]:
    """Regress `residuals` on a random sample of `examples`.

    Returns:
        The [feature, pollutant] coefficients of the whole sample, and those of each member's training rows in it.
    """
    config = CONFIG.linear
    sample = rng.permutation(examples.row_count)[: config.max_rows]
    features = build_linear_features(examples.inputs.select_rows(sample))
    penalty = max(config.penalty_factor / place_day_count**0.5, config.min_penalty)
    fold_coefficients = []
    for member_index in range(member_count):
        row_indices = find_training_rows(member_index, examples.origin[sample])
        fold_coefficients.append(fit_linear_correction(features[row_indices], residuals[sample[row_indices]], penalty))
    return fit_linear_correction(features, residuals[sample], penalty), fold_coefficients


def _fit_share_and_offsets(
    members: Sequence[Weights],
    fold_coefficients: Sequence[NDArray],
    examples: _GuidedExamples,
    rng: np.random.Generator,
) -> tuple[float, NDArray]:
    """Return the networks' share and the [step, pollutant] spread offsets, estimated on each member's held-out fold.

    Both are zero if no member has held-out rows.
    """
    config = CONFIG.guided
    fold_results = []
    for member_index, (weights, coefficients) in enumerate(zip(members, fold_coefficients, strict=True)):
        row_indices = rng.permutation(find_validation_rows(member_index, examples.origin))[: config.validation_rows]
        if len(row_indices):
            held_out = examples.select_rows(row_indices).cast_floats(np.float32)
            fold_results.append(_validate_member(weights, coefficients, held_out))
    if not fold_results:
        return 0, np.zeros(examples.targets.shape[1:], np.float32)
    results = concatenate_rows(fold_results)

    def compute_loss(share: float) -> NDArray:
        errors = results.linear_errors - np.float32(share) * results.network_difference
        return compute_finite_mean((results.loss_weights * np.abs(errors)).ravel())

    best_share = float(_CANDIDATE_SHARES[np.argmin([compute_loss(share) for share in _CANDIDATE_SHARES])])
    share = min(best_share + config.ensemble_share_bonus, 1)
    offsets = fit_spread_offsets(results.linear_errors - share * results.network_difference, results.network_spread)
    return share, offsets - config.ensemble_spread_reduction


def _validate_member(weights: Weights, coefficients: NDArray, held_out: _GuidedExamples) -> _ValidationResults:
    """Run one network and one regression on the float32 `held_out` rows, which neither was trained on."""
    network = run_ensemble(run_guided_network, [weights], held_out.inputs)
    linear_median = held_out.inputs.unguided.median + compute_linear_shift(held_out.inputs, coefficients)
    return _ValidationResults(
        linear_errors=held_out.targets - linear_median,
        network_difference=network.median - linear_median,
        network_spread=network.spread,
        loss_weights=_compute_loss_weights(held_out),
    )


def _find_trained_steps(has_guidance: NDArray, origins: NDArray) -> NDArray:
    """Return the [step] mask of the steps that have guidance on `min_days_per_step` dates, or on the most dates."""
    day_counts = np.array([len(np.unique(origins[mask].astype("M8[D]"))) for mask in has_guidance.T])
    return day_counts >= min(CONFIG.guided.min_days_per_step, day_counts.max())
