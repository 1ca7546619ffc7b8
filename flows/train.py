"""The `train` flow."""

from prefect import flow

from flows.parameters import AsOfParameter, CitiesParameter
from tasks import forecasting, maintenance
from tasks.run import start_flow_run


@flow(retries=0, persist_result=False)
def train(cities: CitiesParameter = None, as_of: AsOfParameter = None) -> None:
    """Refit the models, promote the fits that pass their holdout check, and prune expired data."""
    with start_flow_run("train", cities, as_of) as run:
        run.execute_task(forecasting.train_models)
        if run.is_live:
            run.execute_task(maintenance.prune_expired_data)
