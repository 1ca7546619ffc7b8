"""LSTM inference in NumPy, so that a forecast need not load TensorFlow."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit


def compute_final_hidden_state(weights: Sequence[NDArray], sequence: NDArray) -> NDArray:
    """Run stacked LSTM layers over `sequence`, and return the top layer's hidden state after the last step.

    Args:
        weights: Keras's kernel, recurrent kernel and bias of each layer, bottom layer first.
        sequence: [sample, step, feature].

    Returns:
        [sample, unit].
    """
    layer_inputs = list(sequence.swapaxes(0, 1))
    for kernel, recurrent_kernel, bias in zip(weights[::3], weights[1::3], weights[2::3], strict=True):
        hidden_state = np.zeros((len(sequence), len(recurrent_kernel)), np.float32)
        cell_state = np.zeros_like(hidden_state)
        for step_index, step_input in enumerate(layer_inputs):
            gates = step_input @ kernel + hidden_state @ recurrent_kernel + bias
            input_gate, forget_gate, candidate, output_gate = np.split(gates, 4, axis=1)
            cell_state = expit(forget_gate) * cell_state + expit(input_gate) * np.tanh(candidate)
            hidden_state = expit(output_gate) * np.tanh(cell_state)
            layer_inputs[step_index] = hidden_state  # the next layer's input
    return layer_inputs[-1]
