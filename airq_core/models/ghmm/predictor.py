"""The forecaster of one index (the AQI or a sub-index), and the search for its state count and inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import LABELS
from airq_core.errors import FitFailedError, InsufficientDataError
from airq_core.i18n.messages import Message
from airq_core.models.ghmm.hmm import MIN_COMPLETE_DAYS, HiddenMarkovModel
from airq_core.models.ghmm.matching import compute_day_distances, forecast_from_nearest_days
from airq_core.models.ghmm.series import SERIES_NAMES, count_trailing_missing_days

STATE_COUNTS = range(2, 8)
MAX_INPUT_COUNT = 3
VALIDATION_FRACTION = 0.25
# The best of several fits gains a little by chance, so a new input must cut the error by more than this fraction.
MIN_RELATIVE_GAIN = 0.03
# A series is a candidate input if it is present on at least this fraction of the target's days.
MIN_INPUT_COVERAGE = 0.8
FIT_ITERATIONS = 15
UPDATE_ITERATIONS = 2


@dataclass(frozen=True)
class IndexPredictor:
    """Forecasts the first of its `inputs`. Its methods take `series` as [day, SERIES_NAMES]."""

    inputs: tuple[str, ...]
    hmm: HiddenMarkovModel

    def refit_hmm(self, series: NDArray, iterations: int) -> Self:
        """Return a copy whose HMM has had `iterations` more of Baum–Welch. If that fails, it keeps the current HMM."""
        fitted_hmm = self.hmm.run_baum_welch(select_series(series, self.inputs), iterations)
        return replace(self, hmm=fitted_hmm or self.hmm)

    def forecast(self, series: NDArray, lead_count: int, max_matches: int) -> NDArray:
        """Forecast the index, in index units and not logs, on each of the `lead_count` days after `series`.

        It starts from the last observed day and matches up to `max_matches` days. All are NaN if the target is stale.
        """
        values = select_series(series, self.inputs)
        target = values[:, 0]
        missing_days = count_trailing_missing_days(target)
        if missing_days is None:
            return np.full(lead_count, np.nan)
        start_indices = np.array([len(target) - 1 - missing_days])
        distances = compute_day_distances(self.hmm.compute_state_probabilities(values), target, start_indices)
        log_forecasts = [
            forecast_from_nearest_days(distances, target, start_indices, missing_days + 1 + lead, max_matches)[0]
            for lead in range(lead_count)
        ]
        return np.exp(log_forecasts)


def select_series(series: NDArray, names: Sequence[str]) -> NDArray:
    """Select the columns `names` from `series` [day, SERIES_NAMES]."""
    return series[:, [SERIES_NAMES.index(name) for name in names]]


def search_predictor(series: NDArray, target: str, candidates: Sequence[str], max_matches: int) -> IndexPredictor:
    """Select the state count for `target`, add inputs from `candidates` greedily, and refit on all of `series`.

    Each configuration is fitted on the earlier days and scored by its next-day MAE on the last quarter.

    Raises:
        InsufficientDataError: `target` has too few pairs of consecutive days.
        FitFailedError: No state count gives a valid HMM.
    """
    values = select_series(series, [target])[:, 0]
    pair_indices = np.flatnonzero(np.isfinite(values[:-1] + values[1:]))  # observed days with an observed next day
    validation_indices = pair_indices[int(len(pair_indices) * (1 - VALIDATION_FRACTION)) :]
    if len(pair_indices) - len(validation_indices) < MIN_COMPLETE_DAYS:
        raise InsufficientDataError(
            Message(
                "ghmm.insufficient_pairs",
                needed=round(MIN_COMPLETE_DAYS / (1 - VALIDATION_FRACTION)),
                variable=LABELS[target],
                found=len(pair_indices),
            )
        )

    def select_best(configurations: list[tuple[tuple[str, ...], int]]) -> tuple[float, IndexPredictor | None]:
        """Return the lowest validation error among (inputs, state count) `configurations`, and its predictor."""
        results = [
            _fit_and_validate(series, validation_indices, inputs, state_count, max_matches)
            for inputs, state_count in configurations
        ]
        return min(results, key=lambda result: result[0], default=(np.inf, None))

    best_error, best = select_best([((target,), state_count) for state_count in STATE_COUNTS])
    if best is None:
        raise FitFailedError(Message("ghmm.no_valid_fit", variable=LABELS[target]))
    coverages = np.isfinite(select_series(series, candidates)[pair_indices]).mean(axis=0)
    covered_names = [
        name for name, coverage in zip(candidates, coverages, strict=True) if coverage >= MIN_INPUT_COVERAGE
    ]
    while len(best.inputs) < MAX_INPUT_COUNT:
        state_count = len(best.hmm.means)
        extensions = [((*best.inputs, name), state_count) for name in covered_names if name not in best.inputs]
        extended_error, extended = select_best(extensions)
        if extended is None or extended_error >= (1 - MIN_RELATIVE_GAIN) * best_error:
            break
        best_error = extended_error
        best = extended
    return best.refit_hmm(series, FIT_ITERATIONS)


def _fit_and_validate(
    series: NDArray, validation_indices: NDArray, inputs: tuple[str, ...], state_count: int, max_matches: int
) -> tuple[float, IndexPredictor | None]:
    """Fit a predictor on the days up to the first of `validation_indices`, and score it from each of those days.

    Returns the next-day MAE in index units and the predictor, or (inf, None) if no valid HMM can be fitted.
    """
    values = select_series(series, inputs)
    training_values = values[: validation_indices[0] + 1]
    if np.isfinite(training_values).all(axis=1).sum() < MIN_COMPLETE_DAYS:
        return np.inf, None
    initial_hmm = HiddenMarkovModel.from_sorted_groups(training_values, state_count)
    hmm = initial_hmm.run_baum_welch(training_values, FIT_ITERATIONS)
    if hmm is None:
        return np.inf, None
    target = values[:, 0]
    distances = compute_day_distances(hmm.compute_state_probabilities(values), target, validation_indices)
    log_forecasts = forecast_from_nearest_days(distances, target, validation_indices, 1, max_matches)
    errors = np.abs(np.exp(log_forecasts) - np.exp(target[validation_indices + 1]))
    return float(errors.mean()), IndexPredictor(inputs, hmm)
