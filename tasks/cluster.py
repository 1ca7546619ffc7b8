"""Fitting on a Dask cluster. A job carries all its data, so a worker needs no database, settings or Prefect server."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from airq_core import __version__
from airq_core.errors import AirqError, UsageError
from airq_core.i18n.messages import Message, join_sentences
from airq_core.settings.dask import DaskSettings

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

PACKAGE_NAME = "airq-forecast"
# A Prophet–LSTM fit peaks at about 0.9 GB, and Dask pauses a worker at 80% of its memory limit.
MIN_WORKER_MEMORY_BYTES = 1_200_000_000
# Libraries keep their random state per process, so concurrent fits in one would change each other's results.
_FIT_LOCK = threading.Lock()


@contextmanager
def open_dask_executor(settings: DaskSettings, problems: list[str] | None = None) -> Iterator[Executor | None]:
    """Yield an executor for the Dask cluster in `settings`, or None if no address is set.

    If the cluster is unusable, this raises AirqError; or, given `problems`, appends the error there and yields None.
    Losing the connection inside the block always raises AirqError.
    """
    with ExitStack() as stack:
        executor = None
        try:
            if settings.address:
                executor = _DaskExecutor(_connect_client(settings, stack), settings)
        except AirqError as error:
            if problems is None:
                raise
            problems.append(join_sentences(str(error), Message("run.fitted_locally")))
        try:
            yield executor
        except CancelledError:
            raise _build_disconnect_error(settings) from None


def _connect_client(settings: DaskSettings, stack: ExitStack) -> "Client":
    """Connect to the cluster, register the client's cleanup on `stack`, and check its workers' version and memory.

    Raises:
        UsageError: Dask is not installed.
        AirqError: The cluster is unreachable, has no worker, or has an unsuitable one.
    """
    try:
        from prefect_dask.client import PrefectDaskClient
    except ImportError:
        raise UsageError(
            f"dask.address is set, but Dask is missing. Install {PACKAGE_NAME} with the `dask` extra."
        ) from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    cluster_label = f"The Dask cluster at {settings.address}"
    try:
        client = PrefectDaskClient(settings.address, timeout=settings.wait_seconds, set_as_default=False)
        stack.callback(client.close)
        client.wait_for_workers(1, timeout=settings.wait_seconds)
        # A standard-library function, so that a worker can unpickle the call even without this package.
        versions = client.run(resolve_name, "airq_core:__version__", on_error="return")
    except (OSError, ValueError) as error:
        raise AirqError(
            f"{cluster_label} cannot be used: {str(error).rstrip('.')}. Start it, or change dask.address."
        ) from None
    if mismatched_workers := [worker for worker, version in versions.items() if version != __version__]:
        addresses = ", ".join(mismatched_workers)
        raise AirqError(f"{cluster_label} has workers without {PACKAGE_NAME} {__version__}: {addresses}. Install it.")
    _check_memory_limits(client, cluster_label)
    log.info("Dask workers at %s: %d.", settings.address, len(versions))
    return client


def _check_memory_limits(client: "Client", cluster_label: str) -> None:
    """Raise AirqError if Dask would pause or kill a worker during a fit. A `memory_limit` of 0 or None is no limit."""
    limits = client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit, on_error="ignore")
    if undersized_workers := [
        address for address, limit in limits.items() if limit and limit < MIN_WORKER_MEMORY_BYTES
    ]:
        raise AirqError(
            f"{cluster_label} has workers with a memory limit under {MIN_WORKER_MEMORY_BYTES / 1e9:g} GB: "
            f"{', '.join(undersized_workers)}. Start them with `--memory-limit 2GB`."
        )


class _DaskExecutor(Executor):
    """Submits calls to a Dask cluster, where each worker process runs one at a time."""

    def __init__(self, client: "Client", settings: DaskSettings) -> None:
        self._client = client
        self._settings = settings
        self._executor = client.get_executor(pure=False)

    def submit(self, function: Callable, /, *arguments: Any, **keywords: Any) -> Future:
        if self._client.status != "running":
            raise _build_disconnect_error(self._settings)
        return self._executor.submit(_call_exclusively, function, *arguments, **keywords)


def _call_exclusively(function: Callable, *arguments: Any, **keywords: Any) -> Any:
    """Call `function` while holding this process's fit lock."""
    with _FIT_LOCK:
        return function(*arguments, **keywords)


def _build_disconnect_error(settings: DaskSettings) -> AirqError:
    return AirqError(f"The Dask scheduler at {settings.address} went away during the work. Start it, and run again.")
