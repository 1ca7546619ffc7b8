"""The accuracy tasks: which places, origins, leads and variables are scored, on which data."""

from dataclasses import dataclass, replace

import pandas as pd

from benchmarks.evaluation.datasets import BeijingStations, DaysWithWeather, HourlyArchive, ModelledSites
from benchmarks.measure import ARCHIVE_2022_2025, ARCHIVE_2023, ROOT, SHARED

LARGE_CITIES = (
    *("北京", "天津", "石家庄", "唐山", "保定", "太原", "济南", "淄博", "郑州", "西安"),
    *("武汉", "长沙", "南京", "上海", "合肥", "成都", "重庆", "广州", "沈阳", "兰州"),
)
NORTHERN_CITIES = (
    *("北京", "天津", "石家庄", "唐山", "邯郸", "邢台", "保定", "沧州", "廊坊", "衡水", "张家口", "太原"),
    *("大同", "长治", "临汾", "运城", "济南", "青岛", "淄博", "潍坊", "济宁", "临沂", "德州", "聊城"),
    *("菏泽", "郑州", "洛阳", "安阳", "新乡", "许昌", "南阳", "商丘", "西安", "宝鸡", "渭南", "延安"),
)
SITES = ("site-A", "site-A1", "site-A2", "site-A3")
NATIONAL_DAYS = SHARED / "data" / "national_days.zip"


@dataclass(frozen=True)
class Task:
    """One backtest and how it is scored. Times are Beijing time."""

    dataset: HourlyArchive | ModelledSites | DaysWithWeather
    cities: tuple[str, ...]
    resolution: str
    first_origin: str
    last_origin: str
    leads: range
    variables: tuple[str, ...]  # "dust" is scored by its onsets, and every other by its error
    peers: tuple[str, ...]
    interval: str = "24h"
    refit: str = "30d"
    alert_threshold: int | None = None  # the AQI above which a day counts for the CSI
    alert_leads: range = range(3)
    declares_places: bool = False  # whether `cities` must be declared in airq.toml

    @property
    def origins(self):
        return pd.date_range(self.first_origin, self.last_origin, freq=self.interval)


_HOURLY = Task(
    dataset=HourlyArchive(ARCHIVE_2023),
    cities=LARGE_CITIES,
    resolution="hourly",
    first_origin="2023-11-01T00:00",
    last_origin="2023-12-28T23:00",
    interval="25h",
    leads=range(1, 73),
    variables=("pm25",),
    peers=("persistence", "mlforecast", "chronos-2"),
)
_DAILY = Task(
    dataset=HourlyArchive(ARCHIVE_2023),
    cities=LARGE_CITIES,
    resolution="daily",
    first_origin="2023-11-01T17:00",
    last_origin="2023-12-25T17:00",
    leads=range(1, 6),
    variables=("aqi",),
    peers=("persistence", "chronos-2"),
    alert_threshold=150,
    alert_leads=range(1, 2),
)
_SITES_HOURLY = Task(
    dataset=ModelledSites(SHARED / "data" / "cmaq_sites.zip"),
    cities=SITES,
    resolution="hourly",
    first_origin="2020-12-01T07:00",
    last_origin="2021-07-09T07:00",
    leads=range(1, 65),
    variables=("pm25", "o3"),
    peers=("persistence", "cmaq", "lightgbm", "chronos-2"),
    declares_places=True,
)
_WINTER = Task(
    dataset=DaysWithWeather(NATIONAL_DAYS),
    cities=LARGE_CITIES,
    resolution="daily",
    first_origin="2015-11-01T00:00",
    last_origin="2016-02-24T00:00",
    leads=range(6),
    variables=("aqi",),
    peers=("persistence", "lightgbm", "chronos-2"),
    alert_threshold=200,
)
_YEARS = HourlyArchive(ARCHIVE_2022_2025)


def _build_dust_task(year):
    return Task(
        dataset=_YEARS,
        cities=NORTHERN_CITIES,
        resolution="hourly",
        first_origin=f"{year}-03-01T02:00",
        last_origin=f"{year}-04-28T20:00",
        interval="6h",
        refit="never",
        leads=range(1, 13),
        variables=("dust",),
        peers=(),
    )


TASKS = {
    "beijing": replace(
        _WINTER,
        dataset=BeijingStations(ROOT / "airq_app" / "demo" / "beijing_sites.csv.xz", pd.Timestamp("2016-09-24")),
        cities=tuple(f"{number}A" for number in range(1001, 1013)),
        first_origin="2016-10-01T00:00",
        last_origin="2016-12-21T00:00",
        refit="never",
    ),
    "winter": _WINTER,
    "winter-new": replace(
        _WINTER, dataset=DaysWithWeather(NATIONAL_DAYS, pd.Timestamp("2015-10-25")), refit="never", peers=()
    ),
    "sites-hourly": _SITES_HOURLY,
    "sites-daily": replace(_SITES_HOURLY, resolution="daily", leads=range(3), variables=("aqi",), alert_threshold=100),
    "2023-hourly": _HOURLY,
    "2023-daily": _DAILY,
    "years-hourly": replace(_HOURLY, dataset=_YEARS, first_origin="2024-11-01T00:00", last_origin="2025-02-24T23:00"),
    "years-daily": replace(_DAILY, dataset=_YEARS, first_origin="2024-11-01T17:00", last_origin="2025-02-22T17:00"),
    "dust-2023": _build_dust_task(2023),
    "dust-2025": _build_dust_task(2025),
}
