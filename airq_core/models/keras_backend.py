"""Import Keras and TensorFlow single-threaded and without start-up logs. Import this module lazily: it is slow."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

STDERR_DESCRIPTOR = 2


@contextmanager
def _suppress_native_stderr() -> Iterator[None]:
    """Redirect the stderr descriptor to the null device, since TensorFlow's C++ code logs before settings apply."""
    original_descriptor = os.dup(STDERR_DESCRIPTOR)
    try:
        with open(os.devnull, "w") as null_file:  # noqa: PTH123
            os.dup2(null_file.fileno(), STDERR_DESCRIPTOR)
        yield
    finally:
        os.dup2(original_descriptor, STDERR_DESCRIPTOR)
        os.close(original_descriptor)


os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# The networks are too small to gain from more threads, which would spin while they wait.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
with _suppress_native_stderr():
    import keras
    import tensorflow as tf

    tf.function(lambda x: x + 1, jit_compile=True, autograph=False)(tf.zeros(1))  # XLA logs on its first compilation

tf.get_logger().setLevel("ERROR")

__all__ = ["keras", "tf"]
