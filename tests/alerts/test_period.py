"""An alert has one period and one peak in its message, digest, page and export."""

import pytest

from airq_app.web.page_translator import PageTranslator
from airq_core.alerts.delivery import deliver_alerts
from airq_core.alerts.rules import apply_rule
from airq_core.alerts.tracking import review_alerts
from airq_core.alerts.wording import build_alert_notice
from airq_core.domain.episode import Finding
from airq_core.export.alerts import build_alert_table
from airq_core.settings.alerts import AlertRule
from airq_core.settings.root import Settings
from tests.alerts.alert_cycles import RUN_INTERVAL, get_message_texts, load_episodes
from tests.alerts.synthetic_forecasts import ORIGIN, make_daily_forecast, make_recent_observations, store_forecast

# Over 200 from 22 to 27 December. The default rule's last lead is 25 December.
LONG_EPISODE = (70, 110, 230, 280, 330, 340, 360, 270)


def get_period_days(forecast, **rule):
    """Return the first and last day of the month of each span in the period that `rule` finds in `forecast`."""
    finding = apply_rule(AlertRule(**rule), forecast, make_recent_observations()).fired_finding
    return [(start.day, end.day) for start, end in finding.period_spans]


def test_message_page_and_export_give_the_same_period_and_peak(database, settings, robot):
    store_forecast(database, make_daily_forecast(*LONG_EPISODE))
    review_alerts(database, settings, ["淄博"], ORIGIN, ORIGIN, notify=True)
    deliver_alerts(database, settings, ORIGIN)

    (episode,) = load_episodes(database)
    page = "\n".join(PageTranslator("en", ORIGIN).format_alert(episode)[1])
    digest_line = build_alert_notice("淄博", "opened", episode.finding, "en").brief.detail
    for text in (get_message_texts(robot)[0], page, digest_line):
        assert text.count("Dec to") == text.count("22 Dec to 27 Dec") == 1
        assert "360" in text
    row = build_alert_table([episode]).iloc[0]
    assert (row["starts_at"].day, row["ends_at"].day, row["peak"]) == (22, 27, 360)


@pytest.mark.parametrize(
    ("days", "rule", "expected"),
    [
        (LONG_EPISODE, {"ladder": []}, [(22, 27)]),
        (LONG_EPISODE, {"lead": 5}, [(22, 25)]),
        ((40, 40, 40, 40, 40, 120, 40, 120), {}, [(25, 25)]),
        ((120, 40, 40, 40, 40, 40, 120), {}, [(20, 20)]),
        ((280, 280, 40, 40, 170, 170, 170), {}, [(20, 21), (24, 26)]),
    ],
)
def test_period_extends_beyond_the_default_lead_only_without_a_gap(days, rule, expected):
    assert get_period_days(make_daily_forecast(*days), **rule) == expected


def test_finding_of_an_earlier_release_keeps_its_exported_period():
    stored = {"resolution": "daily", "variable": "aqi", "origin": "2015-12-17T00:00", "threshold": 200}
    stored |= {"starts_at": "2015-12-19T00:00", "ends_at": "2015-12-22T00:00"}
    stored |= {"step_days": ["2015-12-19T00:00", "2015-12-24T00:00"]}
    stored |= {"step": {"colour": "orange", "over": 200, "days": 2}}

    notice = build_alert_notice("石家庄", "opened", Finding.model_validate(stored), "en")

    assert notice.body.count("Dec to") == notice.body.count("19 Dec to 22 Dec") == 1


@pytest.mark.parametrize(
    ("cities", "expected"),
    [
        (["淄博"], "时段：12月21日。预报峰值 288（重度污染），出现在12月21日。\n最新预报的峰值为 79"),
        (["淄博", "济南", "北京", "天津"], "淄博 12月21日；预报峰值288"),
    ],
)
def test_closing_message_gives_the_peak_of_the_episode(database, robot, cities, expected):
    settings = Settings(alerts={"channels": {"duty": {"url": robot.urls["wecom"], "topics": ["air"]}}})
    for index, peak in enumerate([288, 79, 79, 79]):
        origin = ORIGIN + index * RUN_INTERVAL
        for city in cities:
            store_forecast(database, make_daily_forecast(40, peak, origin=origin, city=city))
        review_alerts(database, settings, cities, origin, origin, notify=True)
        deliver_alerts(database, settings, origin)

    assert expected in get_message_texts(robot)[-1]
    assert set(build_alert_table(load_episodes(database))["peak"]) == {288}
