"""The `backfill` flow."""

from prefect import flow

from flows.parameters import AsOfParameter, CitiesParameter
from tasks import fetching
from tasks.run import start_flow_run


@flow(retries=0, persist_result=False)
def backfill(cities: CitiesParameter = None, as_of: AsOfParameter = None) -> None:
    """Fetch missing history from the archive and the weather history, and list the gaps that remain."""
    with start_flow_run("backfill", cities, as_of) as run:
        if run.is_live:
            run.execute_tasks(fetching.create_feed_tasks(run.settings, "backfill"))
        run.execute_task(fetching.list_gaps)
