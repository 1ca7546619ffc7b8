"""Learn the dust model's correction from the hourly observations of every city."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.aqi.dust import PM10_INDEX, is_dust_hour
from airq_core.history import History
from airq_core.models.dust.features import DustFeatures
from airq_core.models.dust.model import DustCorrection, DustModel, compute_probability
from airq_core.models.dust.particles import read_particle_hours
from airq_core.models.dust.prior import DUST_LEADS, PM10_LEVELS, compute_prior_log_odds
from airq_core.models.dust.regions import list_sources
from airq_core.numerics.threads import limit_to_one_thread

DUST_FIT_DAYS = 4 * 365
DUST_GUIDANCE_DAYS = 400
MAX_ORIGINS = 2000
ORIGIN_BATCH_SIZE = 200
MAX_ROWS_PER_ORIGIN = 60
# Cases without dust far outnumber the others. They are sampled at these relative rates, and weighted to compensate.
QUIET_ORIGIN_RATE = 0.1
QUIET_ROW_RATE = 0.1
MIN_ACTIVE_LOAD = 0.6
# The correction is scaled by n / (n + PRIOR_WEIGHT_DAYS), where n counts the days on which dust arrived.
PRIOR_WEIGHT_DAYS = 5

NETWORK_COUNT = 3
HIDDEN_UNIT_COUNT = 32
EPOCH_COUNT = 5
BATCH_SIZE = 256
LEARNING_RATE = 0.003
WEIGHT_PENALTY = 1e-4
_MOMENTUM_DECAY = 0.9
_VARIANCE_DECAY = 0.99


@dataclass(frozen=True)
class TrainingRows:
    """Sampled pairs of origin and place."""

    inputs: NDArray  # [row, feature]
    prior_log_odds: NDArray  # [row, lead × level]
    labels: NDArray  # [row, lead × level]: whether a dust hour exceeded the level by the lead
    weights: NDArray  # [row]: inversely proportional to the probability of being sampled


@limit_to_one_thread()
def fit_dust_model(history: History, seed: int) -> DustModel:
    """Fit the correction on `history`, deterministically. Without any arrival of dust, return the prior alone."""
    sources = list_sources(history)
    source_indices = [history.hourly.city_indices[name] for name in sources]
    is_dust = is_dust_hour(history.hourly.values)[:, source_indices]  # [hour, source]
    had_recent_dust = pd.DataFrame(is_dust).rolling(24, min_periods=1).max().shift(fill_value=0).to_numpy(bool)
    arrival_counts = (is_dust & ~had_recent_dust).sum(axis=1)[: -DUST_LEADS[-1]]
    times = history.hourly.times[: len(arrival_counts)]
    event_day_count = times[arrival_counts > 0].normalize().nunique()
    if not event_day_count:
        return DustModel()

    generator = np.random.default_rng(seed)
    nearby_arrivals = pd.Series(arrival_counts).rolling(48, min_periods=1, center=True).sum().to_numpy()
    rates = np.maximum(np.minimum(nearby_arrivals / 10, 1), QUIET_ORIGIN_RATE)
    rates *= min(MAX_ORIGINS / rates.sum(), 1)
    is_sampled = generator.random(len(times)) < rates
    rows = sample_training_rows(history, sources, times[is_sampled], 1 / rates[is_sampled], generator)
    if not rows.labels.any():
        return DustModel()
    networks = [train_network(rows, generator) for _ in range(NETWORK_COUNT)]
    scale = event_day_count / (event_day_count + PRIOR_WEIGHT_DAYS)
    return DustModel(_average_networks(networks, scale), event_day_count)


def sample_training_rows(
    history: History,
    places: list[str],
    origins: pd.DatetimeIndex,
    origin_weights: NDArray,
    generator: np.random.Generator,
) -> TrainingRows:
    """Sample places at each of `origins`, preferring those with dust nearby or ahead. `origin_weights` is [origin].

    A row needs observations in at least half of the hours up to the last of `DUST_LEADS`.
    """
    batches = []
    for start in range(0, len(origins), ORIGIN_BATCH_SIZE):
        batch = slice(start, start + ORIGIN_BATCH_SIZE)
        features = DustFeatures.from_history(history, places, origins[batch])
        future = read_particle_hours(history, places, origins[batch], np.arange(1, DUST_LEADS[-1] + 1))
        dust_pm10 = np.where(is_dust_hour(future, PM10_LEVELS[0]), future[..., PM10_INDEX], 0)
        peaks = np.maximum.accumulate(dust_pm10)[DUST_LEADS - 1].transpose(1, 2, 0)  # [origin, place, lead]

        is_active = (peaks[..., -1] > 0) | (features.loads[..., 0].max(axis=-1) > MIN_ACTIVE_LOAD)
        is_usable = features.is_observed & (np.isfinite(future[..., PM10_INDEX]).mean(axis=0) >= 0.5)
        rates = np.where(is_active, 1, QUIET_ROW_RATE) * is_usable
        rates *= min(MAX_ROWS_PER_ORIGIN * len(rates) / max(rates.sum(), 1), 1)
        index = np.nonzero(generator.random(rates.shape) < rates)
        origin_indices = index[0]
        shape = (len(origin_indices), len(DUST_LEADS) * len(PM10_LEVELS))
        batches.append(
            (
                features.to_matrix()[index],
                compute_prior_log_odds(features)[index].reshape(shape),
                (peaks[index][..., None] > PM10_LEVELS).reshape(shape),
                origin_weights[batch][origin_indices] / rates[index],
            )
        )
    return TrainingRows(*map(np.concatenate, zip(*batches, strict=True)))


def train_network(rows: TrainingRows, generator: np.random.Generator) -> DustCorrection:
    """Minimise the weighted log loss of prior plus correction with Adam, starting from a correction of zero."""
    row_count, feature_count = rows.inputs.shape
    output_count = rows.labels.shape[1]
    # A feature that is always zero, such as absent guidance, keeps zero weights, so only the prior responds to it.
    initial_weights = generator.normal(0, feature_count**-0.5, (feature_count, HIDDEN_UNIT_COUNT))
    initial_weights *= (np.abs(rows.inputs) > 1e-3).any(axis=0)[:, None]
    network = DustCorrection(
        hidden_weights=initial_weights.astype(np.float32),
        hidden_biases=np.zeros(HIDDEN_UNIT_COUNT, np.float32),
        output_weights=np.zeros((HIDDEN_UNIT_COUNT, output_count), np.float32),
        output_biases=np.zeros(output_count, np.float32),
    )
    rows = replace(rows, weights=(rows.weights / rows.weights.mean()).astype(np.float32))
    parameters = list(vars(network).values())
    momenta = [np.zeros_like(parameter) for parameter in parameters]
    variances = [np.zeros_like(parameter) for parameter in parameters]
    step_count = EPOCH_COUNT * -(-row_count // BATCH_SIZE)
    for step in range(step_count):
        gradients = compute_gradients(network, rows, generator.integers(row_count, size=BATCH_SIZE))
        learning_rate = LEARNING_RATE * (1 - step / step_count)
        for parameter, gradient, momentum, variance in zip(parameters, gradients, momenta, variances, strict=True):
            momentum += (1 - _MOMENTUM_DECAY) * (gradient - momentum)
            variance += (1 - _VARIANCE_DECAY) * (gradient**2 - variance)
            parameter -= learning_rate * momentum / (np.sqrt(variance) + 1e-6)
    return network


def compute_gradients(network: DustCorrection, rows: TrainingRows, indices: NDArray) -> list[NDArray]:
    """Return the gradient of the penalised loss on the rows `indices`, for each field of `network` in order.

    The loss is the weighted mean over rows of the log loss summed over outputs, plus `WEIGHT_PENALTY` times half the
    sum of the squared weights.
    """
    inputs = rows.inputs[indices]
    hidden_units = network.compute_hidden_units(inputs)
    probabilities = compute_probability(rows.prior_log_odds[indices] + network.compute_outputs(hidden_units))
    output_errors = (probabilities - rows.labels[indices]) * rows.weights[indices, None] / len(indices)
    hidden_errors = output_errors @ network.output_weights.T * (hidden_units > 0)
    return [
        inputs.T @ hidden_errors + WEIGHT_PENALTY * network.hidden_weights,
        hidden_errors.sum(axis=0),
        hidden_units.T @ output_errors + WEIGHT_PENALTY * network.output_weights,
        output_errors.sum(axis=0),
    ]


def _average_networks(networks: list[DustCorrection], scale: float) -> DustCorrection:
    """Return one wider network whose output is `scale` times the mean output of `networks`."""
    return DustCorrection(
        hidden_weights=np.hstack([network.hidden_weights for network in networks]),
        hidden_biases=np.hstack([network.hidden_biases for network in networks]),
        output_weights=np.vstack([network.output_weights for network in networks]) * (scale / len(networks)),
        output_biases=np.mean([network.output_biases for network in networks], axis=0) * scale,
    )
