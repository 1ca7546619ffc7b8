"""The network. Keras defines and trains it, and NumPy runs inference, so that a forecast never loads TensorFlow.

An LSTM reads the VMD components. A hidden layer combines its final state with the context, and corrects a linear
forecast from the same inputs.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from airq_core.models.poa_vmd_lstm.examples import HORIZON_HOURS, TrainingBatch
from airq_core.numerics.lstm import compute_final_hidden_state
from airq_core.numerics.ridge import fit_ridge

if TYPE_CHECKING:
    from airq_core.models.keras_backend import keras
    from airq_core.models.training import Trainer

HIDDEN_UNITS = 64
RIDGE_PENALTY = 1000  # in examples: significant for a few months of one city, negligible for a year of all cities


def build_network(
    lag_count: int, component_count: int, context_size: int, units: tuple[int, ...], seed: int
) -> "keras.Model":
    """Build the Keras model that maps components [lag, component] and context [feature] to HORIZON_HOURS outputs.

    `units` holds the size of each LSTM layer.
    """
    from airq_core.models.keras_backend import keras
    from airq_core.models.training import apply_stacked_lstm

    layers = keras.layers
    seeds = keras.random.SeedGenerator(seed)
    components = keras.Input((lag_count, component_count))
    context = keras.Input((context_size,))
    hidden_input = layers.concatenate([apply_stacked_lstm(components, units, seeds), context])
    hidden = layers.Dense(HIDDEN_UNITS, "relu", kernel_initializer=keras.initializers.HeUniform(seeds))(hidden_input)
    output_input = layers.concatenate([hidden, layers.Flatten()(components), context])
    output = layers.Dense(HORIZON_HOURS, kernel_initializer="zeros")(output_input)
    return keras.Model([components, context], output)


@lru_cache(maxsize=4)
def get_trainer(
    lag_count: int, component_count: int, context_size: int, units: tuple[int, ...], seed: int
) -> "Trainer":
    """Return the cached trainer of `build_network` with these arguments, whose loss is the weighted absolute error."""
    from airq_core.models.keras_backend import tf
    from airq_core.models.training import Trainer

    def compute_loss(network: "keras.Model", inputs: Any, targets: Any, loss_weights: Any) -> Any:
        return tf.reduce_mean(loss_weights * tf.abs(network(inputs) - targets))

    return Trainer(build_network(lag_count, component_count, context_size, units, seed), compute_loss)


def initialize_linear_weights(weights: Sequence[NDArray], batch: TrainingBatch) -> list[NDArray]:
    """Return a copy of the untrained `weights` whose linear path is fitted to `batch` by ridge regression."""
    (components, context), targets, _ = batch
    design = np.hstack([components.reshape(len(components), -1), context], dtype=float)
    coefficients = fit_ridge(design, targets, RIDGE_PENALTY)
    *hidden_weights, output_kernel, output_bias = weights
    output_kernel = np.vstack([output_kernel[:HIDDEN_UNITS], coefficients], dtype=np.float32)
    return [*hidden_weights, output_kernel, output_bias]


def run_network(weights: Sequence[NDArray], components: NDArray, context: NDArray) -> NDArray:
    """Evaluate the network of `build_network` in NumPy, and return the changes in log PM2.5 as [sample, lead].

    `components` is [sample, lag, component], and `context` is [sample, feature].
    """
    *lstm_weights, hidden_kernel, hidden_bias, output_kernel, output_bias = weights
    hidden_input = np.hstack([compute_final_hidden_state(lstm_weights, components), context])
    hidden = np.maximum(hidden_input @ hidden_kernel + hidden_bias, 0)
    return np.hstack([hidden, components.reshape(len(components), -1), context]) @ output_kernel + output_bias
