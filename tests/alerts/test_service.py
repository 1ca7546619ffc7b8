"""The colour probability is the same in the alert, the export and the SQL table."""

import numpy as np
import pandas as pd
from sqlalchemy import select

from airq_core.alerts.tracking import review_alerts
from airq_core.export.forecasts import build_issue_table
from airq_core.forecasting.issuing import issue_forecasts
from airq_core.settings.root import Settings
from airq_core.store.issues import find_newest_issue
from airq_core.store.schema.forecasts import newest_forecasts
from tests.alerts.alert_cycles import load_episodes
from tests.alerts.synthetic_forecasts import CLEAN_CONCENTRATIONS, ORIGIN
from tests.support.fake_models import store_observations


def test_alert_export_and_sql_agree_on_a_probability_that_hourly_profiles_increase(database):
    pm25 = np.linspace(110, 165, 72)
    hours = pd.DataFrame(
        CLEAN_CONCENTRATIONS | {"pm25": pm25, "pm10": pm25 + 30, "city": "淄博", "resolution": "hourly"}
    )
    store_observations(
        database, hours.assign(observed_at=pd.date_range(end=ORIGIN, periods=72, freq="h"), source="cnemc")
    )

    tables = []
    for resolutions in (["daily"], ["hourly", "daily"]):
        for resolution in resolutions:
            issue_forecasts(database, Settings(), ["淄博"], resolution, ORIGIN, ORIGIN)
        with database.read() as connection:
            tables.append(
                build_issue_table([find_newest_issue(connection, "淄博", "daily", ORIGIN)]).query("variable == 'aqi'")
            )
            sql_probabilities = connection.scalars(
                select(newest_forecasts.c.p_orange).filter_by(resolution="daily")
            ).all()
    review_alerts(database, Settings(), ["淄博"], ORIGIN, ORIGIN, notify=True)

    without_hourly, with_hourly = (table["p_orange"].to_numpy() for table in tables)
    finding = load_episodes(database)[0].finding
    assert (finding.colour, finding.colour_chance) == ("orange", with_hourly.max())
    assert sorted(sql_probabilities) == sorted(with_hourly)
    assert (with_hourly >= without_hourly).all()
    assert (with_hourly > without_hourly).any()
