from prefect import flow

from flows.parameters import AsOf, Cities
from tasks import alerting, fetching, forecasting
from tasks.run import start


@flow(retries=0, persist_result=False)
def hourly(cities: Cities = None, as_of: AsOf = None) -> None:
    """Fetches the last 24 hours, forecasts the next 72, reviews the alerts, and scores what has come true."""
    with start("hourly", cities, as_of) as run:
        if run.is_live:
            run.do_each(fetching.feeds("hourly"))
        run.do(forecasting.issue_forecasts, "hourly")
        run.do(alerting.review_alerts)
        if run.is_live:
            run.do(alerting.deliver_alerts)
            run.do_each(fetching.feeds("catch-up"))
        run.do(forecasting.show_forecasts, "hourly")
        run.do(forecasting.score_forecasts)
