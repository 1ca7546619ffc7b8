"""Training and backtests on a real Dask cluster, on loopback."""

import threading

import pytest

from airq_core.errors import AirqError
from airq_core.settings.root import load_settings
from tasks.cluster import open_dask_executor
from tests.operations.database_contents import find_differing_tables, read_comparable_rows
from tests.operations.processes import CommandProcess, hide_dask
from tests.support.fake_models import RollingMeanModel, register_fake_models
from tests.support.mock_feeds import NOW

pytestmark = pytest.mark.parametrize("any_database", ["sqlite"], indirect=True)

BACKTEST = ("backtest", "daily", "--start", "2023-02-01T08:00", "--end", "2023-02-03T08:00", "--refit", "2d")


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    """A cluster whose two workers run in this process, so that they have the fake models."""
    from distributed import LocalCluster

    register_fake_models(monkeypatch)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with LocalCluster(n_workers=2, threads_per_worker=2, processes=False, protocol="tcp://", **options) as cluster:
        monkeypatch.setenv("AIRQ_DASK__ADDRESS", cluster.scheduler_address)
        yield cluster
        if cluster.scheduler.status.name == "closed":
            cluster.scheduler_comm.timeout = 0.1  # or closing would try to reach it for half a minute


def count_executed_tasks(cluster):
    return sum(worker.state.executed_count for worker in cluster.workers.values())


def test_distributed_training_and_backtests_match_a_single_process(installation, get_expected_rows, request, tmp_path):
    expected = get_expected_rows("run", "train", cache_key="train")
    assert CommandProcess(*BACKTEST, "--out", tmp_path / "local.csv", now=NOW).wait_for_outcome().status == 0
    cluster = request.getfixturevalue("cluster")

    assert CommandProcess("run", "train", now=NOW).wait_for_outcome().status == 0
    assert find_differing_tables(read_comparable_rows(installation), expected) == []
    assert count_executed_tasks(cluster) == 2
    assert CommandProcess(*BACKTEST, "--out", tmp_path / "distributed.csv", now=NOW).wait_for_outcome().status == 0
    assert (tmp_path / "distributed.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()
    assert count_executed_tasks(cluster) == 6


def test_worker_with_another_version_is_refused(any_database, cluster, monkeypatch):
    monkeypatch.delattr("airq_core.__version__")  # as in both releases before 0.3.0

    with pytest.raises(AirqError, match="has workers without airq-forecast"), open_dask_executor(load_settings().dask):
        pass


def test_worker_with_too_little_memory_is_refused(any_database, cluster):
    cluster.workers[0].memory_manager.memory_limit = 1_000_000_000
    cluster.workers[0].memory_manager.memory_pause_fraction = False

    with pytest.raises(AirqError, match="--memory-limit 2GB"), open_dask_executor(load_settings().dask):
        pass


def test_unreachable_cluster_is_reported_and_training_runs_locally(installation, get_expected_rows, monkeypatch):
    expected = get_expected_rows("run", "train", cache_key="train")
    monkeypatch.setenv("AIRQ_DASK__ADDRESS", "tcp://127.0.0.1:9")
    monkeypatch.setenv("AIRQ_DASK__WAIT_SECONDS", "0.3")
    outcome = CommandProcess("run", "train", now=NOW).wait_for_outcome()
    assert outcome.status == 1
    assert "tcp://127.0.0.1:9 cannot be used" in outcome.messages
    assert find_differing_tables(read_comparable_rows(installation), expected) == []


def test_lost_scheduler_ends_the_run_with_a_message(installation, cluster, monkeypatch):
    started = threading.Event()
    released = threading.Event()

    def block_fit(*_):
        started.set()
        released.wait(60)

    monkeypatch.setattr(RollingMeanModel, "_fit_parameters", block_fit)
    training = CommandProcess("run", "train", now=NOW)
    assert started.wait(60)
    cluster.sync(cluster.scheduler.close)
    outcome = training.wait_for_outcome()
    released.set()
    assert outcome.status == 1
    assert "went away" in outcome.messages
    assert "Traceback" not in outcome.messages


def test_missing_dask_extra_is_named_in_the_error(installation, monkeypatch):
    monkeypatch.setenv("AIRQ_DASK__ADDRESS", "tcp://127.0.0.1:9")
    outcome = CommandProcess(*BACKTEST, now=NOW, prepare=hide_dask).wait_for_outcome()
    assert outcome.status == 2
    assert "`dask` extra" in outcome.messages
