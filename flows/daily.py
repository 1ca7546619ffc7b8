"""The `daily` flow."""

from prefect import flow

from flows.parameters import AsOfParameter, CitiesParameter
from tasks import alerting, fetching, forecasting
from tasks.run import start_flow_run


@flow(retries=0, persist_result=False)
def daily(cities: CitiesParameter = None, as_of: AsOfParameter = None) -> None:
    """Fetch the last 14 days, import the inbox, forecast today and nine more days, and review the alerts."""
    with start_flow_run("daily", cities, as_of) as run:
        if run.is_live:
            run.execute_tasks(fetching.create_feed_tasks(run.settings, "daily"))
            run.execute_task(fetching.import_inbox)
        run.execute_task(forecasting.issue_forecasts, "daily")
        run.execute_task(alerting.review_alerts)
        if run.is_live:
            run.execute_task(alerting.deliver_alerts)
        run.execute_task(forecasting.show_forecasts, "daily")
        run.execute_task(forecasting.score_forecasts)
