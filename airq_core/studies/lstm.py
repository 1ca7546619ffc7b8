"""The plain LSTM comparator of both daily studies: univariate, min–max scaled, one day ahead, with MSE loss.

Its hyperparameters are those of the Prophet–LSTM paper's Table 1a.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from airq_core.models.keras_backend import keras, tf
from airq_core.models.training import Trainer, build_shuffled_batches
from airq_core.numerics.gaps import fill_forward
from airq_core.numerics.lstm import compute_final_hidden_state

TIME_STEP = 14  # the paper's term for the input window's length in days
BATCH_SIZE = 7
# The paper specifies neither of these.
LSTM_UNITS = 50
LEARNING_RATE = 0.001


def forecast_by_lstm(
    series: NDArray,
    training_days: int,
    epochs: int,
    seed: int,
    time_step: int = TIME_STEP,
    batch_size: int = BATCH_SIZE,
) -> NDArray:
    """Train an LSTM on `series[:training_days]`, and forecast every day from the `time_step` days before it.

    Args:
        series: [day], with NaN where missing. Inputs are forward-filled, and missing targets are skipped.

    Returns:
        [day], aligned with `series` and in its unit. Days without a full input window are NaN.
    """
    minimum = np.nanmin(series[:training_days])
    value_range = (np.nanmax(series[:training_days]) - minimum) or 1.0
    scaled = ((series - minimum) / value_range).astype(np.float32)
    padded = np.pad(fill_forward(scaled)[:-1], (time_step, 0), constant_values=np.nan)
    inputs = sliding_window_view(padded, time_step)[..., None]
    is_complete = np.isfinite(inputs[:training_days]).all(axis=(1, 2)) & np.isfinite(scaled[:training_days])
    training_rows = np.flatnonzero(is_complete)

    batch_rows = build_shuffled_batches(training_rows, epochs * len(training_rows), batch_size, seed)
    batches = ((inputs[rows], scaled[rows]) for rows in batch_rows)
    initial_weights = _build_network(time_step, seed).get_weights()
    learning_rates = [LEARNING_RATE] * len(batch_rows)
    *lstm_weights, kernel, bias = _get_trainer(time_step).fit(initial_weights, batches, learning_rates)

    scaled_forecast = (compute_final_hidden_state(lstm_weights, inputs) @ kernel + bias)[:, 0]
    return minimum + value_range * scaled_forecast.astype(float)


def compute_mse_loss(network: keras.Model, inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """Compute the mean squared error between the single output of `network` for `inputs` and `targets` [example]."""
    return tf.reduce_mean(tf.square(network(inputs)[:, 0] - targets))


@cache
def _get_trainer(time_step: int) -> Trainer:
    """Return the cached trainer for windows of `time_step` days, so that its training step is compiled only once."""
    return Trainer(_build_network(time_step, 0), compute_mse_loss)


def _build_network(time_step: int, seed: int) -> keras.Model:
    """Build one LSTM layer and a linear output for inputs [example, time_step, 1], initialised from `seed`."""
    uniform = keras.initializers.GlorotUniform(seed)
    orthogonal = keras.initializers.Orthogonal(seed=seed)
    lstm = keras.layers.LSTM(LSTM_UNITS, kernel_initializer=uniform, recurrent_initializer=orthogonal)
    return keras.Sequential([keras.Input((time_step, 1)), lstm, keras.layers.Dense(1, kernel_initializer=uniform)])
