"""The POA–VMD–LSTM paper's three regressors: a back-propagation network, an extreme learning machine and an LSTM."""

import warnings
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from airq_core.numerics.lstm import compute_final_hidden_state

# Fits on `inputs` [example, hour] and `targets` [example], and returns a prediction for each row of `test_inputs`.
Learner = Callable[[NDArray, NDArray, NDArray], NDArray]

# The paper specifies neither of these two. The next hour depends almost only on the last six.
LOOKBACK_HOURS = 6
BATCH_SIZE = 128

LEARNING_RATE = 0.008
BP_NODES = 7
BP_ITERATIONS = 80
ELM_NODES = 30


def fit_predict_bp(inputs: NDArray, targets: NDArray, test_inputs: NDArray, *, seed: int) -> NDArray:
    """Fit a one-hidden-layer tanh network to `inputs` and `targets` by L-BFGS, and predict `test_inputs`."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPRegressor

    network = MLPRegressor(
        hidden_layer_sizes=[BP_NODES], activation="tanh", solver="lbfgs", max_iter=BP_ITERATIONS, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the paper fixes the iterations
        return network.fit(inputs, targets).predict(test_inputs)


def fit_predict_elm(inputs: NDArray, targets: NDArray, test_inputs: NDArray, *, seed: int) -> NDArray:
    """Fit an extreme learning machine to `inputs` and `targets`, and predict `test_inputs`.

    The sigmoid hidden layer is random and fixed. The output layer is fitted by least squares.
    """
    hidden_parameters = np.random.default_rng(seed).uniform(-1, 1, (inputs.shape[1] + 1, ELM_NODES))
    bias = hidden_parameters[0]
    kernel = hidden_parameters[1:]
    output_weights = np.linalg.lstsq(expit(inputs @ kernel + bias), targets)[0]
    return expit(test_inputs @ kernel + bias) @ output_weights


class LstmLearner:
    """A `Learner` that trains a stacked LSTM from the same initial weights at each call, reusing one compiled step."""

    def __init__(self, units: tuple[int, ...], epochs: int, seed: int) -> None:
        from airq_core.models.keras_backend import keras
        from airq_core.models.training import Trainer, apply_stacked_lstm
        from airq_core.studies.lstm import compute_mse_loss

        seed_generator = keras.random.SeedGenerator(seed)
        inputs = keras.Input((LOOKBACK_HOURS, 1))
        output_layer = keras.layers.Dense(1, kernel_initializer=keras.initializers.GlorotUniform(seed_generator))
        outputs = output_layer(apply_stacked_lstm(inputs, units, seed_generator))
        self._trainer = Trainer(keras.Model(inputs, outputs), compute_mse_loss)
        self._epochs = epochs
        self._seed = seed

    def __call__(self, inputs: NDArray, targets: NDArray, test_inputs: NDArray) -> NDArray:
        """Train on `inputs` [example, hour] and `targets` [example], and predict each row of `test_inputs`."""
        from airq_core.models.training import build_shuffled_batches, compute_cosine_schedule

        inputs = inputs[..., None].astype(np.float32)
        targets = targets.astype(np.float32)
        test_inputs = test_inputs[..., None].astype(np.float32)
        batch_rows = build_shuffled_batches(np.arange(len(inputs)), self._epochs * len(inputs), BATCH_SIZE, self._seed)
        batches = ((inputs[rows], targets[rows]) for rows in batch_rows)
        learning_rates = compute_cosine_schedule(LEARNING_RATE, len(batch_rows))
        *lstm_weights, kernel, bias = self._trainer.fit(self._trainer.initial_weights, batches, learning_rates)
        return (compute_final_hidden_state(lstm_weights, test_inputs) @ kernel + bias)[:, 0]
