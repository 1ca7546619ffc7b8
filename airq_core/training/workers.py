"""Run fit jobs in parallel, on a local process pool or another executor."""

from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager, suppress

from airq_core.forecasting.members import SkipReason
from airq_core.training.fitting import FitJob, FitResult, run_fit_job

MIN_CITIES_FOR_POOL = 24  # a city takes about a second, and each worker first spends ten importing TensorFlow
MAX_WORKER_COUNT = 4
IDLE_TIMEOUT_SECONDS = 180


@contextmanager
def create_local_executor(city_count: int) -> Iterator[Executor | None]:
    """Yield a process pool with a worker for each core, up to `MAX_WORKER_COUNT`. The workers start on first use.

    Yields None if `city_count` is under `MIN_CITIES_FOR_POOL` or there is only one core.
    """
    from joblib import cpu_count
    from joblib.externals.loky import ProcessPoolExecutor

    if city_count < MIN_CITIES_FOR_POOL or cpu_count() < 2:
        yield None
        return
    # Unlike the standard library's, these workers exit when idle, so a killed run leaves no orphans.
    with ProcessPoolExecutor(min(cpu_count(), MAX_WORKER_COUNT), timeout=IDLE_TIMEOUT_SECONDS) as pool:
        yield pool


def run_fit_jobs(jobs: Sequence[FitJob], executor: Executor | None) -> Iterator[FitResult]:
    """Yield the result of each of `jobs` in order, as soon as it is available.

    A job whose worker died gets a `skip_reason`. Jobs that `executor` cannot accept, or all jobs if it is None, run in
    this process.
    """
    futures: list[Future[FitResult]] = []
    if executor:
        with suppress(BrokenExecutor):
            for job in jobs:
                futures.append(executor.submit(run_fit_job, job))
    try:
        for future in futures:
            error = future.exception()
            if isinstance(error, Exception):
                yield FitResult(skip_reason=SkipReason.from_error(error))
            else:
                yield future.result()
    finally:
        for future in futures:
            future.cancel()
    yield from map(run_fit_job, jobs[len(futures) :])
