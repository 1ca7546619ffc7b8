"""Train the networks in Keras with a quantile loss. Importing this module loads TensorFlow."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from airq_core.errors import FitFailedError
from airq_core.i18n.messages import Message
from airq_core.models.keras_backend import keras, tf
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.members import TrainingPlan, TrainingRows, find_training_rows
from airq_core.models.regional.networks import LogForecast, Network, Tensor, Weights, WeightShapes
from airq_core.models.training import Trainer

DROPOUT_BYTES_PER_ROW = 512
# Muon updates these hidden layers, and AdamW all other weights.
_MUON_KERNELS = ("hidden_kernel", "step_kernel", "gate_kernel", "summary_kernel", "state_kernel")
_SIDE_SIGNS = np.array([-1, 1], np.float32)[:, None, None]  # of q10 and q90
_TAIL_PROBABILITY = 0.1


def train_members(
    network: Network,
    shapes: WeightShapes,
    rows: TrainingRows,
    origins: NDArray,
    plan: TrainingPlan,
    rng: np.random.Generator,
) -> list[Weights]:
    """Return the weights of every member of `plan`. Each that is not retained is trained on rows outside its fold.

    Args:
        network: The function to train.
        shapes: The shape of each of its weights.
        rows: Its inputs, targets and loss weights.
        origins: The origin of each row, which decides its fold.
        plan: The members, steps and rates.
        rng: The generator of initial weights, batches and dropout masks.

    Raises:
        FitFailedError: If a member's weights are not finite.
    """
    config = CONFIG.training
    trainer = _build_trainer(network, tuple(shapes.items()), rows.get_template(), plan.weight_decay)
    progress = np.arange(plan.step_count) / plan.step_count
    warmup = config.warmup_slope * (progress + 1 / plan.step_count)
    learning_rates = plan.learning_rate * np.minimum(warmup, config.decay_intercept - progress)
    # `take` is twice as fast as indexing, but only on contiguous arrays.
    arrays = [np.ascontiguousarray(array) for array in rows.list_arrays()]
    members = dict(plan.retained_members)
    for index in range(plan.member_count):
        if index in members:
            continue
        initial = plan.initial_weights[index] if plan.initial_weights else _sample_initial_weights(shapes, rng)
        batches = _sample_batches(arrays, find_training_rows(index, origins), plan, rng)
        trained = trainer.fit(
            [initial[name] for name in shapes],
            batches,
            learning_rates,
            average_over=plan.step_count / config.averaging_divisor,
        )
        if not all(np.isfinite(array).all() for array in trained):
            raise FitFailedError(Message("model.diverged", model="regional"))
        members[index] = dict(zip(shapes, trained, strict=True))
    return [members[index] for index in range(plan.member_count)]


def _sample_initial_weights(shapes: WeightShapes, rng: np.random.Generator) -> Weights:
    """Draw normal kernels, scaled by their input size. All other weights are zero."""
    return {name: rng.normal(0, _get_initial_scale(name) / shape[0] ** 0.5, shape) for name, shape in shapes.items()}


def _get_initial_scale(name: str) -> float:
    """Return the standard deviation of the initial weight `name`, for an input size of one."""
    if name.endswith("last_kernel"):
        return CONFIG.training.output_kernel_scale
    if name == "tracer_kernel":
        return CONFIG.training.tracer_kernel_scale
    return CONFIG.training.hidden_kernel_scale if name.endswith("kernel") else 0


def _sample_batches(
    arrays: Sequence[NDArray], row_indices: NDArray, plan: TrainingPlan, rng: np.random.Generator
) -> Iterator[tuple[list[NDArray], NDArray]]:
    """Yield, for each step, `arrays` at a random sample of `row_indices`, and [row, byte] random bytes for dropout.

    Generating those bytes inside the compiled step would cost three times as much as the rest of the step.
    """
    for _ in range(plan.step_count):
        batch_indices = row_indices[rng.integers(len(row_indices), size=plan.batch_size)]
        batch = [array.take(batch_indices, axis=0) for array in arrays]
        random_bytes = np.frombuffer(rng.bytes(plan.batch_size * DROPOUT_BYTES_PER_ROW), np.uint8)
        yield batch, random_bytes.reshape(plan.batch_size, DROPOUT_BYTES_PER_ROW)


@lru_cache(maxsize=3)
def _build_trainer(
    network: Network, shapes: tuple[tuple[str, tuple[int, ...]], ...], template: TrainingRows, weight_decay: float
) -> Trainer:
    """Build the trainer of `network`, for batches that are the flattened arrays of `template`.

    Cached, because compiling takes as long as training a member.
    """

    def compute_loss(layer: keras.Layer, arrays: Sequence[Tensor], random_bytes: Tensor) -> Tensor:
        batch = template.replace_arrays(tf.cast(array, tf.float32) for array in arrays)
        weights = {variable.name: tf.convert_to_tensor(variable) for variable in layer.weights}
        forecast = network(weights, batch.inputs, keras.ops, partial(_apply_dropout, random_bytes))
        return _compute_quantile_loss(forecast, batch.targets, batch.loss_weights)

    layer = keras.Layer()
    for name, shape in shapes:
        layer.add_weight(shape=shape, initializer="zeros", name=name)
    optimizer = keras.optimizers.Muon(
        adam_beta_2=CONFIG.training.adam_beta_2,
        adam_weight_decay=weight_decay,
        weight_decay=weight_decay,
        exclude_layers=[f"(^|/){name}$" for name, _ in shapes if name not in _MUON_KERNELS],
        momentum=CONFIG.training.muon_momentum,
        ns_steps=CONFIG.training.newton_schulz_steps,
    )
    optimizer.exclude_from_weight_decay([weight for weight in layer.weights if not weight.name.endswith("kernel")])
    return Trainer(layer, compute_loss, optimizer)


def _apply_dropout(random_bytes: Tensor, values: Tensor, rate: float) -> Tensor:
    """Apply inverted dropout along the second axis of `values`, with a mask taken from [row, byte] `random_bytes`."""
    width = values.shape[1]
    # The offset depends on the width, so that the layers of one network use different bytes.
    draws = tf.tile(random_bytes, [1, 2 * width // DROPOUT_BYTES_PER_ROW + 1])[:, width : 2 * width]
    mask = tf.cast(draws >= round(256 * rate), tf.float32) / (1 - rate)
    return values * (mask if len(values.shape) == 2 else mask[..., None])


def _compute_quantile_loss(forecast: LogForecast, targets: Tensor, loss_weights: Tensor) -> Tensor:
    """Return the weighted absolute error of the median, plus the pinball loss of q10 and q90.

    The pinball loss covers only the first rows, which have a spread, and its gradient does not reach the median.
    """
    ops = keras.ops
    spread_row_count = forecast.spread.shape[0]
    errors = targets - forecast.median
    excess = ops.stop_gradient(errors[:spread_row_count, None]) * _SIDE_SIGNS - ops.exp(forecast.spread)
    pinball = (ops.relu(excess) - _TAIL_PROBABILITY * excess) * loss_weights[:spread_row_count, None]
    return ops.mean(loss_weights * ops.abs(errors)) + 2 * spread_row_count / errors.shape[0] * ops.mean(pinball)
