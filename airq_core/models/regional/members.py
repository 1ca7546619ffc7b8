"""Ensembles of networks in which member `n` holds out cross-validation fold `n`, to give out-of-sample errors.

Folds are blocks of calendar days, so a member that is retained from an earlier fit has still not seen its fold.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil

import numpy as np
from numpy.typing import NDArray

from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.networks import LogForecast, Network, Weights
from airq_core.models.regional.row_arrays import RowArrays, concatenate_rows

ROW_BATCH_SIZE = 512


@dataclass(frozen=True)
class TrainingRows(RowArrays):
    """What a network is trained on."""

    inputs: RowArrays  # `UnguidedInputs` or `GuidedInputs`
    targets: NDArray  # [row, step, pollutant] logs; 0 where missing
    loss_weights: NDArray  # [row, step, pollutant]; 0 where the target is missing


@dataclass(frozen=True)
class TrainingPlan:
    """Which members of an ensemble are trained, and how."""

    member_count: int
    step_count: int
    batch_size: int
    learning_rate: float  # before the schedule is applied
    weight_decay: float
    retained_members: Mapping[int, Weights] = field(default_factory=dict)  # by index; these are not trained
    initial_weights: Sequence[Weights] = ()  # by member index, for fine-tuning; if empty, they are random


def compute_level_weights(logs: NDArray, exponent: float) -> NDArray:
    """Return float32 loss weights that are proportional to the [row, step, pollutant] concentration to `exponent`.

    Without them, errors in logs would count equally in clean air and in smog. Each pollutant's mean weight is 1.
    """
    weights = np.multiply(logs, exponent, dtype=np.float32)
    np.exp(weights, out=weights)
    weights /= weights.mean(axis=0).mean(axis=0)
    return weights


def find_validation_rows(member_index: int, origins: NDArray) -> NDArray:
    """Return the indices of the `origins` that lie in the member's held-out fold."""
    return np.flatnonzero(_assign_folds(origins) == member_index)


def find_training_rows(member_index: int, origins: NDArray) -> NDArray:
    """Return the indices of the `origins` outside the member's fold and its margins, or all if there are none."""
    margin_days = CONFIG.training.fold_margin_days
    is_outside = _assign_folds(origins, -margin_days) != member_index
    is_outside &= _assign_folds(origins, margin_days) != member_index
    return np.flatnonzero(is_outside) if is_outside.any() else np.arange(len(origins))


def select_retained_members(previous_members: Sequence[Weights], warm_fit_count: int) -> dict[int, Weights]:
    """Return, by index, the members that warm fit number `warm_fit_count` keeps unchanged.

    The oldest members are retrained from scratch in rotation, because continued training would overfit.
    """
    member_count = len(previous_members)
    replaced_count = ceil(member_count / CONFIG.training.warm_fits_per_renewal)
    first_replaced = warm_fit_count * replaced_count
    return {
        index: weights
        for index, weights in enumerate(previous_members)
        if (index - first_replaced) % member_count >= replaced_count
    }


def run_ensemble(network: Network, members: Sequence[Weights], inputs: RowArrays) -> LogForecast:
    """Run `network` in float32 on `inputs` with each of `members`, and average their medians and their spreads.

    `inputs` must have at least one row.
    """
    row_indices = np.arange(inputs.row_count)

    def iter_batches() -> Iterator[LogForecast]:
        for start in range(0, len(row_indices), ROW_BATCH_SIZE):
            batch = inputs.select_rows(row_indices[start : start + ROW_BATCH_SIZE]).cast_floats(np.float32)
            outputs = [network(weights, batch) for weights in members]
            yield LogForecast(
                median=np.divide(sum(output.median for output in outputs), len(members)),
                spread=np.divide(sum(output.spread for output in outputs), len(members)),
            )

    return concatenate_rows(iter_batches())


def _assign_folds(origins: NDArray, shift_days: int = 0) -> NDArray:
    """Return the fold index of the date that lies `shift_days` after each of `origins`."""
    day_numbers = origins.astype("M8[D]").astype(np.int64) + shift_days
    return day_numbers // CONFIG.training.fold_days % CONFIG.training.fold_count
