"""The Keras training loop that every network uses. Importing this module loads TensorFlow."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airq_core.models.keras_backend import keras, tf

# A call into TensorFlow costs as much as a small network's training step, so each call runs several steps.
STEPS_PER_CALL = 16


class Trainer:
    """A network and its XLA-compiled training step, which successive fits reuse without recompiling."""

    def __init__(
        self, network: keras.Layer, loss: Callable[..., Any], optimizer: keras.optimizers.Optimizer | None = None
    ) -> None:
        """`loss` is called as `loss(network, *batch)`. `optimizer` must not be built yet; the default is Adam."""
        self.initial_weights: list[NDArray] = network.get_weights()
        self._network = network
        self._loss = loss
        self._lock = threading.Lock()
        self._optimizer = optimizer or keras.optimizers.Adam()
        # The momentum is a variable, so that each fit can set it without recompiling the step.
        self._ema_momentum = tf.Variable(0.0, trainable=False)
        self._optimizer.use_ema = True
        self._optimizer.ema_momentum = self._ema_momentum
        self._optimizer.build(network.trainable_variables)
        self.run_steps = tf.function(self._run_steps, jit_compile=True, autograph=False)

    def fit(
        self,
        weights: Sequence[NDArray],
        batches: Iterable[tuple],
        learning_rates: Iterable[float],
        average_over: float = 1,
    ) -> list[NDArray]:
        """Train from `weights` with a reset optimizer, one step for each batch and rate, and return the new weights.

        The result is an exponential moving average over about `average_over` steps; 1 gives the last step's weights.
        All `batches` must have the same shapes, and a fit with other shapes recompiles the step.
        """
        with self._lock:
            self._network.set_weights(weights)
            for variable in self._optimizer.variables:
                variable.assign(np.zeros(variable.shape, variable.dtype))
            self._ema_momentum.assign(1 - 1 / max(average_over, 1))
            steps = ((np.float32(rate), *batch) for batch, rate in zip(batches, learning_rates, strict=True))
            for step_count, stacked_steps in _stack_steps(steps):
                self.run_steps(np.array(step_count, np.int32), stacked_steps)
            self._optimizer.finalize_variable_values(self._network.trainable_variables)
            return self._network.get_weights()

    def _run_steps(self, step_count: Any, stacked_steps: tuple) -> None:
        """Run the first `step_count` training steps of a `_stack_steps` result in one TensorFlow loop."""

        def run_step(index: Any) -> list[Any]:
            learning_rate, *batch = tf.nest.map_structure(lambda array: array[index], stacked_steps)
            self._apply_gradient_step(learning_rate, *batch)
            return [index + 1]

        tf.while_loop(lambda index: index < step_count, run_step, [0])

    def _apply_gradient_step(self, learning_rate: Any, *batch: Any) -> None:
        """Update the network's weights by one optimizer step on the loss of `batch`."""
        with tf.GradientTape() as tape:
            loss = self._loss(self._network, *batch)
        variables = self._network.trainable_variables
        self._optimizer.learning_rate.assign(learning_rate)
        self._optimizer.apply(tape.gradient(loss, variables), variables)


def _stack_steps(steps: Iterator[tuple]) -> Iterator[tuple[int, tuple]]:
    """Group `steps` (nested tuples of arrays) by STEPS_PER_CALL, and yield each group's size and stacked arrays.

    The stacked arrays always have STEPS_PER_CALL rows. For speed, each group overwrites the previous group's arrays.
    """
    buffers: tuple = ()
    while group := list(islice(steps, STEPS_PER_CALL)):
        if not buffers:
            buffers = tf.nest.map_structure(lambda array: np.stack([array] * STEPS_PER_CALL), group[0])
        flat_steps = [tf.nest.flatten(step) for step in group]
        for buffer, *arrays in zip(tf.nest.flatten(buffers), *flat_steps, strict=True):
            np.stack(arrays, out=buffer[: len(group)])
        yield len(group), buffers


def build_shuffled_batches(rows: NDArray, sample_count: int, batch_size: int, seed: int) -> NDArray:
    """Draw `sample_count` of the indices `rows`, reshuffled for each epoch, as [step, batch_size].

    The last batch is padded with the start of the first, because batches of one size compile only once.
    """
    rng = np.random.default_rng(seed)
    epoch_count = math.ceil(sample_count / len(rows))
    samples = np.concatenate([rng.permutation(rows) for _ in range(epoch_count)])[:sample_count]
    return np.resize(samples, (math.ceil(sample_count / batch_size), batch_size))


def compute_cosine_schedule(initial_rate: float, step_count: int) -> NDArray:
    """Compute `step_count` learning rates that decay along half a cosine from `initial_rate` towards zero."""
    return keras.optimizers.schedules.CosineDecay(float(initial_rate), step_count)(np.arange(step_count)).numpy()


def apply_stacked_lstm(sequence: Any, units: Sequence[int], seeds: keras.random.SeedGenerator) -> Any:
    """Apply a new LSTM layer for each size in `units` to a Keras tensor, and return the last layer's final state."""
    for layer_number, size in enumerate(units, 1):
        sequence = keras.layers.LSTM(
            size,
            return_sequences=layer_number < len(units),
            unroll=True,
            kernel_initializer=keras.initializers.GlorotUniform(seeds),
            recurrent_initializer=keras.initializers.Orthogonal(seed=seeds),
        )(sequence)
    return sequence
