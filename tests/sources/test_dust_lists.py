"""Reading the official list of dust days."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airq_core.domain.gazetteer import Gazetteer
from airq_core.errors import AirqError
from airq_core.sources.dust_lists import read_dust_lists

LATEST_DAY = datetime(2024, 10, 4)


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("dust") / "list.csv"

    def read_text(text, cities=(), encoding="utf-8", **options):
        path.write_text(text, encoding)
        return read_dust_lists(path, Gazetteer(), cities, LATEST_DAY, **options)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "city,date\nJinan,2023-03-21\n370100,2023-03-22\n",
        "2023年沙尘天气扣除名单\n\n序号,城市,沙尘影响日期\n1,济南市,2023年3月21日\n2,,2023/3/22\n注：以总站为准\n",
        "城市;开始日期;结束日期\n济南;2023-03-21 14:00;2023-03-22 09:00\n",
        "城市\t日期\n济南\t2023-03-21至2023-03-22\n",
        "城市,日期\n济南,2023-03-21、2023-03-22\n",
        "城市,日期,是否扣除\n济南,20230320,否\n济南,20230321,是\n济南,20230322,是\n",
    ],
)
def test_each_layout_gives_the_same_list(read_text, text):
    (dust_list,) = read_text(text, encoding="gb18030")

    assert (dust_list.city, dust_list.last_day) == ("济南", datetime(2023, 12, 31))
    assert dust_list.days == (datetime(2023, 3, 21), datetime(2023, 3, 22))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sets(st.dates(datetime(2021, 1, 1).date(), LATEST_DAY.date()), min_size=1, max_size=10))
def test_every_date_is_read_into_its_year(read_text, dates):
    dust_lists = read_text("date\n" + "".join(f"{day}\n" for day in dates), ["北京"])

    assert [day.date() for entry in dust_lists for day in entry.days] == sorted(dates)
    assert all(entry.days[0].year == entry.year and entry.days[-1] <= entry.last_day for entry in dust_lists)


def test_list_covers_named_cities_and_the_current_year_to_its_last_month(read_text):
    text = "城市,日期\n济南,2024-04-15\n淄博,无\n"

    dust_lists = read_text(text, ["青岛"])

    assert {entry.city: len(entry.days) for entry in dust_lists} == {"青岛": 0, "济南": 1, "淄博": 0}
    assert {entry.last_day for entry in dust_lists} == {datetime(2024, 4, 30)}
    assert read_text(text, through=datetime(2024, 6, 30))[0].last_day == datetime(2024, 6, 30)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("济南,2023-03-21\n", "No header"),
        ("city,date\n", "no dust day"),
        ("date\n2023-03-21\n", "Line 2 names no city"),
        ("city,date\n济南,2023-03-21\nAtlantis,2023-03-21\n", "Line 3: .*Atlantis"),
        ("city,date\n济南,2023-02-30\n", "Line 2: '2023-02-30' is not a date"),
        ("city,date\n济南,3月21日\n", "is not a date"),
        ("city,date\n济南,2023-03-21-22\n", "is not a date"),
        ("city,date\n济南,2023年3月21-22日\n", "is not a date"),
        ("city,date\n济南,03/04/2023\n", "--date-order"),
        ("city,date\n济南,2025-03-21\n", "is after 2024-10-04"),
        ("city,start,end\n济南,2023-03-21,2023-03-20\n", "not a run of 1 to 31 days"),
        ("city,date,city,date\n济南,2023-03-21,淄博,2023-03-22\n", "mean the same"),
    ],
)
def test_invalid_list_is_rejected_with_its_cause(read_text, text, message):
    with pytest.raises(AirqError, match=message):
        read_text(text)
