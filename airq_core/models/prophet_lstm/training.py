"""Build and train the network in Keras. One compiled training step serves every city and fit in a process."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from airq_core.errors import FitFailedError, InsufficientDataError
from airq_core.i18n.messages import Message
from airq_core.models.keras_backend import keras, tf
from airq_core.models.prophet_lstm.network import (
    DECAY_BY_LEAD,
    DIRECT_DAYS,
    HORIZON_DAYS,
    INPUT_DAYS,
    SERIES_COUNT,
    LstmNetwork,
    split_level_and_anomalies,
)
from airq_core.models.training import Trainer, build_shuffled_batches

BATCH_SIZE = 64
LEARNING_RATE = 0.01
MIN_SCALE = 0.02
# The penalties are relative to the summed error, so a fit on a short history stays closer to DECAY_BY_LEAD.
# The keys are the names of the network's weights, in Keras's order.
L2_PENALTIES = {"kernel": 3.0, "recurrent": 100.0, "bias": 10.0, "head": 100.0, "offset": 100.0, "direct": 50.0}
# Early leads are more predictable, and the noise of the later ones would otherwise dominate the loss.
LEAD_WEIGHTS = np.array([2, 1, 0.75, 0.75, 0.75, 0.75], np.float32)[:, None]


def fit_network(
    past: NDArray, future: NDArray, *, units: int, steps: int, seed: int, warm_start: LstmNetwork | None
) -> LstmNetwork:
    """Train a network to forecast `future` from `past`. Both may contain NaN.

    Args:
        past: [example, LOOKBACK_DAYS, series].
        future: [example, HORIZON_DAYS, series].
        units: Size of the LSTM.
        steps: Number of training steps.
        seed: Seed of the initial weights and the batch order.
        warm_start: A network whose weights training starts from.

    Raises:
        InsufficientDataError: No example has both a recent level and a target.
        FitFailedError: Training diverged.
    """
    level, anomalies = split_level_and_anomalies(past)
    future_anomalies = future - level
    has_target = np.isfinite(future_anomalies).any(axis=(1, 2))
    if not has_target.any():
        raise InsufficientDataError(Message("prophet_lstm.no_consecutive_days"))
    inputs = anomalies[has_target]
    targets = future_anomalies[has_target]
    target_counts = np.maximum(np.isfinite(targets).sum(axis=(0, 1)), 1)
    scale = np.sqrt(np.nansum(targets**2, axis=(0, 1)) / target_counts).clip(min=MIN_SCALE)
    initial_weights = warm_start.weights if warm_start else None
    weights = _train_weights(inputs / scale, targets / scale, units, steps, seed, initial_weights)
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise FitFailedError(Message("model.diverged", model="prophet-lstm"))
    return LstmNetwork(scale, weights)


def _train_weights(
    inputs: NDArray, targets: NDArray, units: int, steps: int, seed: int, initial_weights: dict[str, NDArray] | None
) -> dict[str, NDArray]:
    """Train on scaled anomalies with a linearly decaying learning rate, and return the weights by name.

    `targets` may contain NaN. The batch shape does not depend on the history's length, so nothing is recompiled.
    """
    inputs = inputs.astype(np.float32)
    targets = targets.astype(np.float32)
    penalties = tf.constant([penalty / len(inputs) for penalty in L2_PENALTIES.values()])
    batch_indices = build_shuffled_batches(np.arange(len(inputs)), steps * BATCH_SIZE, BATCH_SIZE, seed)
    batches = ((inputs[rows], targets[rows], penalties) for rows in batch_indices)
    learning_rates = np.linspace(LEARNING_RATE, 0, steps, endpoint=False, dtype=np.float32)
    trainer = get_trainer(units, seed)
    weights = [initial_weights[name] for name in L2_PENALTIES] if initial_weights else trainer.initial_weights
    return dict(zip(L2_PENALTIES, trainer.fit(weights, batches, learning_rates), strict=True))


@cache
def get_trainer(units: int, seed: int) -> Trainer:
    """Return the cached trainer of `build_network(units, seed)`."""
    return Trainer(build_network(units, seed), _compute_loss)


def build_network(units: int, seed: int) -> keras.Model:
    """Build the Keras model that `run_forward_pass` reproduces: an LSTM and a linear path that correct a decay."""
    lstm = keras.layers.LSTM(
        units,
        kernel_initializer=keras.initializers.GlorotUniform(seed),
        recurrent_initializer=keras.initializers.Orthogonal(seed=seed),
    )
    head = keras.layers.Dense(HORIZON_DAYS * SERIES_COUNT, kernel_initializer="zeros")
    direct = keras.layers.Dense(HORIZON_DAYS * SERIES_COUNT, use_bias=False, kernel_initializer="zeros")
    inputs = keras.Input((INPUT_DAYS, SERIES_COUNT))
    correction = head(lstm(inputs)) + direct(keras.layers.Flatten()(inputs[:, -DIRECT_DAYS:]))
    outputs = keras.layers.Reshape((HORIZON_DAYS, SERIES_COUNT))(correction) + inputs[:, -1:] * DECAY_BY_LEAD
    return keras.Model(inputs, outputs)


def _compute_loss(network: keras.Model, inputs: tf.Tensor, targets: tf.Tensor, penalties: tf.Tensor) -> tf.Tensor:
    """Compute the lead-weighted absolute error over the finite `targets`, plus the L2 `penalties` on the weights.

    The absolute error fits the median, which the inverse log transform preserves.
    """
    is_observed = tf.math.is_finite(targets)
    errors = tf.abs(network(inputs) - tf.where(is_observed, targets, 0.0)) * tf.cast(is_observed, tf.float32)
    squared_norms = tf.stack([tf.reduce_sum(tf.square(variable)) for variable in network.trainable_variables])
    return tf.reduce_sum(errors * LEAD_WEIGHTS) / BATCH_SIZE + tf.reduce_sum(penalties * squared_norms)
