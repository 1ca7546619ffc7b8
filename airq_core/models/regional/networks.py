"""The unguided and the guided network, as pure functions of their weights and inputs.

`ops` is `keras.ops` in training and NumPy in prediction, which therefore needs neither TensorFlow nor compilation.
Weights are a dictionary whose keys are stored in fits: a dense layer `name` has `name_kernel` and the bias `name`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from airq_core.models.regional.axes import DAILY_LEADS, HOURLY_LEADS, POLLUTANT_COUNT, STEP_COUNT, TODAY_STEP
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.observed import PlaceFeatures
from airq_core.models.regional.row_arrays import RowArrays

Tensor = Any  # a NumPy array or a TensorFlow tensor
Weights = dict[str, Tensor]
WeightShapes = dict[str, tuple[int, ...]]
Dropout = Callable[[Tensor, float], Tensor]  # drops indices of the second axis at the given rate

_CONFIG = CONFIG.network
_NOMINAL_LEAD_HOURS = np.concatenate([HOURLY_LEADS, 24 * DAILY_LEADS + 6])
_IS_TODAY = (np.arange(STEP_COUNT) == TODAY_STEP).astype(np.float32)
# [basis function, step]: a row's spread can vary at all steps, in the first hours, in the first days, and today.
_SPREAD_BASIS = np.array(
    [
        np.ones(STEP_COUNT),
        np.exp(-_NOMINAL_LEAD_HOURS / 5) * (1 - _IS_TODAY),
        np.exp(-_NOMINAL_LEAD_HOURS / 36),
        _IS_TODAY,
    ],
    np.float32,
)
# [pollutant * basis function, step, pollutant]. Multiplying by its zeros costs less than transposing the result.
_BLOCK_SPREAD_BASIS = np.kron(np.eye(POLLUTANT_COUNT, dtype=np.float32)[:, None], _SPREAD_BASIS[..., None])
_ERROR_GROWTH = 0.1 + 0.9 * (1 - np.exp(-_NOMINAL_LEAD_HOURS / 12)) ** 0.6
_INITIAL_SPREAD = np.log(np.outer(_ERROR_GROWTH, _CONFIG.long_range_spread), dtype=np.float32)


@dataclass(frozen=True)
class LogForecast(RowArrays):
    """A network's output: three quantiles on the log scale."""

    median: NDArray  # [row, step, pollutant] logs
    spread: NDArray  # [row, 2, step, pollutant]: the logs of the distances from the median down to q10 and up to q90

    def select_steps(self, steps: slice) -> Self:
        return type(self)(self.median[:, steps], self.spread[:, :, steps])

    def compute_width(self, ops: Any = np) -> Tensor:
        """Return the [row, step, pollutant] geometric mean of the log distances from the median to q10 and to q90."""
        return ops.exp((self.spread[:, 0] + self.spread[:, 1]) / 2)


@dataclass(frozen=True)
class UnguidedInputs(RowArrays):
    """The fields of `ObservedFeatures` that the unguided network reads."""

    place: PlaceFeatures
    sector_means: NDArray
    season_phase: NDArray
    unobserved_fraction: NDArray
    initial_median: NDArray  # at all steps, or only at the daily ones; the output has the same steps


@dataclass(frozen=True)
class GuidedContext(RowArrays):
    """The fields of `ObservedFeatures` from which the guided network computes its initial state."""

    place: PlaceFeatures
    sector_means: NDArray
    smoothed_air: NDArray


@dataclass(frozen=True)
class GuidedInputs(RowArrays):
    """The guided network's inputs, at the steps of one resolution."""

    unguided: LogForecast
    outlook: NDArray  # [row, step, feature]: the unguided anomaly of each pollutant, then encodings of the step's time
    anomalies: NDArray  # of `GuidanceFeatures`
    auxiliary: NDArray  # of `GuidanceFeatures`
    context: GuidedContext | None  # None when training a network that has no context layers


Network = Callable[..., LogForecast]  # `run_unguided_network` or `run_guided_network`


def get_unguided_shapes(inputs: UnguidedInputs) -> WeightShapes:
    """Return the shape of each weight of an unguided network that reads `inputs`."""
    hidden_size = _CONFIG.unguided_hidden_size
    step_count = inputs.initial_median.shape[1]
    history_size = 2 * inputs.place.past_anomalies.shape[1] + inputs.place.diurnal_change.shape[1]
    return {
        "tracer_kernel": (inputs.sector_means.shape[-1], _CONFIG.tracer_count),
        **_get_dense_shapes(
            hidden=(_get_context_size(inputs), hidden_size), last=(hidden_size, step_count * POLLUTANT_COUNT)
        ),
        "own": (POLLUTANT_COUNT, history_size, step_count),  # each pollutant's autoregression
        "season": (2, step_count * POLLUTANT_COUNT),
        "spread_last_kernel": (hidden_size, 2 * POLLUTANT_COUNT * len(_SPREAD_BASIS)),
        "spread": (2, step_count, POLLUTANT_COUNT),
    }


def run_unguided_network(
    weights: Weights, inputs: UnguidedInputs, ops: Any = np, dropout: Dropout | None = None
) -> LogForecast:
    """Forecast all steps at once from observations, by adding a hidden layer and an autoregression to `initial_median`.

    With `dropout`, as in training, only the first rows get a spread, because those are enough to learn it from.
    """
    steps = slice(STEP_COUNT - inputs.initial_median.shape[1], STEP_COUNT)
    context = _encode_context(weights, inputs, ops, dropout)
    if dropout:
        context = dropout(context, _CONFIG.unguided_dropout)
    hidden = ops.maximum(_apply_dense(weights, "hidden", context, ops), 0)

    # The season bypasses the hidden layer, which would use it as a date by which to memorise the weather.
    # The layer, its bias and the season share one product, because XLA would repeat the gradient's work for each.
    scale = _CONFIG.output_scale
    kernel = ops.concatenate([scale * weights["last_kernel"], scale * weights["last"][None], weights["season"]])
    correction = ops.concatenate([hidden, ops.ones_like(hidden[:, :1]), inputs.season_phase], axis=1) @ kernel
    autoregression = _apply_autoregression(weights["own"], inputs.place, ops)

    # The observed part of today is neither corrected nor uncertain.
    open_fraction = 1 + (inputs.unobserved_fraction[:, None] - 1) * _IS_TODAY[steps, None]
    spread_rows = slice(hidden.shape[0] // _CONFIG.spread_row_divisor if dropout else None)
    spread = _compute_unguided_spread(weights, hidden[spread_rows], steps, ops)
    spread += ops.log(open_fraction[spread_rows, None])
    median = inputs.initial_median + (autoregression + ops.reshape(correction, autoregression.shape)) * open_fraction
    return LogForecast(median, ops.minimum(spread, _CONFIG.max_unguided_spread))


def _apply_autoregression(kernel: Tensor, place: PlaceFeatures, ops: Any) -> Tensor:
    """Return a [row, step, pollutant] linear function of each pollutant's own past and diurnal cycle.

    `kernel` is [pollutant, input, step], with separate coefficients for a past from daily and from hourly data.
    """
    is_daily = place.uses_daily_data[:, None]
    regressors = [place.past_anomalies * is_daily, place.past_anomalies * (1 - is_daily), place.diurnal_change]
    by_pollutant = ops.transpose(ops.concatenate(regressors, axis=1), (2, 0, 1))
    return ops.transpose(by_pollutant @ kernel, (1, 2, 0))


def _compute_unguided_spread(weights: Weights, hidden: Tensor, steps: slice, ops: Any) -> Tensor:
    """Return the [row, 2, step, pollutant] spread at `steps`, from the `hidden` layer's weights on `_SPREAD_BASIS`."""
    coefficients = hidden @ weights["spread_last_kernel"]
    basis = _BLOCK_SPREAD_BASIS[:, steps].reshape(len(_BLOCK_SPREAD_BASIS), -1)
    flat_spread = ops.reshape(coefficients, (-1, len(basis))) @ basis
    row_spread = ops.reshape(flat_spread, (coefficients.shape[0], 2, -1, POLLUTANT_COUNT))
    return _CONFIG.output_scale * row_spread + weights["spread"] + _INITIAL_SPREAD[steps]


def get_guided_shapes(inputs: GuidedInputs) -> WeightShapes:
    """Return the shape of each weight of a guided network that reads `inputs`, with or without their context."""
    hidden_size = _CONFIG.guided_hidden_size
    state_size = _CONFIG.state_size
    guidance_size = 2 * inputs.anomalies.shape[-1] + inputs.auxiliary.shape[-1]
    step_input_size = guidance_size + inputs.outlook.shape[-1]
    shapes = {
        "glance_kernel": (guidance_size, _CONFIG.adjacent_step_size),  # projects the adjacent steps' guidance
        "state_kernel": (state_size, 2 * state_size),
        "linear_last_kernel": (step_input_size, POLLUTANT_COUNT),
        **_get_dense_shapes(
            step=(step_input_size + 2 * _CONFIG.adjacent_step_size, hidden_size),
            gate=(hidden_size, 2 * state_size),
            hidden=(hidden_size + state_size, hidden_size),
            last=(hidden_size, 3 * POLLUTANT_COUNT),
        ),
    }
    if inputs.context is None:
        return shapes
    context_size = _get_context_size(inputs.context) + inputs.context.smoothed_air[0].size
    return {
        **shapes,
        "tracer_kernel": (inputs.context.sector_means.shape[-1], _CONFIG.tracer_count),
        **_get_dense_shapes(summary=(context_size, _CONFIG.summary_size)),
        "begin_kernel": (_CONFIG.summary_size, hidden_size + state_size),  # gives the step bias and the initial state
    }


def run_guided_network(
    weights: Weights, inputs: GuidedInputs, ops: Any = np, dropout: Dropout | None = None
) -> LogForecast:
    """Correct the unguided forecast by running a gated recurrent cell over the steps' guidance.

    Each step reads its guidance, a projection of the adjacent steps' guidance, and the unguided outlook. The median is
    shifted in units of the unguided interval's width, so a value that is nearly certain changes little.
    """
    hidden_size = _CONFIG.guided_hidden_size
    initial = _compute_initial_activations(weights, inputs, ops, dropout)

    # From here on the step axis comes first.
    anomalies = ops.swapaxes(inputs.anomalies, 0, 1)
    auxiliary = ops.swapaxes(inputs.auxiliary, 0, 1)
    outlook = ops.swapaxes(inputs.outlook, 0, 1)
    changes = anomalies - ops.concatenate([anomalies[:1], anomalies[:-1]], axis=0)
    guidance = ops.concatenate([anomalies, changes, auxiliary], axis=-1)
    projected = _multiply_last_axis(guidance, weights["glance_kernel"], ops)
    step_inputs = ops.concatenate([guidance[1:-1], outlook], axis=-1)
    encoded = _apply_dense(weights, "step", ops.concatenate([step_inputs, projected[:-2], projected[2:]], axis=-1), ops)
    activations = ops.maximum(encoded + initial[:, :hidden_size], 0)
    if dropout:  # with one mask for all steps
        activations = activations * dropout(ops.ones_like(encoded[0]), _CONFIG.guided_dropout)

    states = _run_recurrent_cell(weights, activations, initial[:, hidden_size:], ops)
    hidden = ops.maximum(_apply_dense(weights, "hidden", ops.concatenate([activations, states], axis=-1), ops), 0)
    outputs = ops.swapaxes(_apply_dense(weights, "last", hidden, ops), 0, 1)
    shift, lower_change, upper_change = ops.split(outputs, 3, axis=-1)
    linear_shift = ops.swapaxes(_multiply_last_axis(step_inputs, weights["linear_last_kernel"], ops), 0, 1)
    shift = shift + _CONFIG.output_scale * linear_shift
    spread_change = _CONFIG.spread_change_scale * ops.stack([lower_change, upper_change], axis=1)
    spread_change = ops.minimum(spread_change + _CONFIG.spread_change_bias, _CONFIG.max_spread_change)
    unguided = inputs.unguided
    return LogForecast(unguided.median + unguided.compute_width(ops) * shift, unguided.spread + spread_change)


def _compute_initial_activations(weights: Weights, inputs: GuidedInputs, ops: Any, dropout: Dropout | None) -> Tensor:
    """Return [row, hidden + state]: the step layer's bias, then the cell's initial state. Zero without a context."""
    row_count = inputs.outlook.shape[0]
    if inputs.context is None or "begin_kernel" not in weights:
        return ops.zeros((row_count, _CONFIG.guided_hidden_size + _CONFIG.state_size), "float32")
    encoded = _encode_context(weights, inputs.context, ops, dropout)
    context = ops.concatenate([encoded, ops.reshape(inputs.context.smoothed_air, (row_count, -1))], axis=1)
    return ops.maximum(_apply_dense(weights, "summary", context, ops), 0) @ weights["begin_kernel"]


def _run_recurrent_cell(weights: Weights, activations: Tensor, initial_state: Tensor, ops: Any) -> Tensor:
    """Return the [step, row, state] states of a cell with one update gate, over [step, row, hidden] `activations`."""
    state = initial_state
    states = []
    for gate_inputs in ops.unstack(_apply_dense(weights, "gate", activations, ops)):
        gates = ops.tanh(gate_inputs + state @ weights["state_kernel"])
        retention = (1 + gates[:, : _CONFIG.state_size]) / 2
        state = retention * state + (1 - retention) * 2 * gates[:, _CONFIG.state_size :]
        states.append(state)
    return ops.stack(states)


def _get_context_size(inputs: UnguidedInputs | GuidedContext) -> int:
    """Return the number of columns that `_encode_context` gives for `inputs`."""
    sector_count = inputs.sector_means.shape[1]
    return sector_count * _CONFIG.tracer_count + sum(array[0].size for array in inputs.place.list_arrays())


def _encode_context(
    weights: Weights, inputs: UnguidedInputs | GuidedContext, ops: Any, dropout: Dropout | None
) -> Tensor:
    """Flatten the sector means and every field of `PlaceFeatures` into one [row, feature] tensor.

    All sectors share one projection to a few tracers, which leaves far fewer weights to overfit with.
    """
    tracers = _multiply_last_axis(inputs.sector_means, weights["tracer_kernel"], ops)
    if dropout:
        tracers = dropout(tracers, _CONFIG.sector_dropout)
    parts = [tracers, *inputs.place.list_arrays()]
    return ops.concatenate([ops.reshape(part, (tracers.shape[0], -1)) for part in parts], axis=1)


def _get_dense_shapes(**kernel_shapes: tuple[int, int]) -> WeightShapes:
    """Return the shapes of the kernels, then of the biases, of dense layers given as `name=(inputs, outputs)`."""
    kernels: WeightShapes = {f"{name}_kernel": shape for name, shape in kernel_shapes.items()}
    return kernels | {name: shape[1:] for name, shape in kernel_shapes.items()}


def _apply_dense(weights: Weights, name: str, values: Tensor, ops: Any) -> Tensor:
    """Apply the kernel and bias of the layer `name` to the last axis of `values`, without an activation."""
    return _multiply_last_axis(values, weights[f"{name}_kernel"], ops) + weights[name]


def _multiply_last_axis(values: Tensor, kernel: Tensor, ops: Any) -> Tensor:
    """Compute `values @ kernel` as one two-dimensional product, which is several times as fast as a batched one."""
    return ops.reshape(ops.reshape(values, (-1, values.shape[-1])) @ kernel, (*values.shape[:-1], -1))
