"""Test a group's bulletin, its workbook, and its tables in the API."""

from datetime import datetime
from io import BytesIO

import pytest
from openpyxl import load_workbook

from airq_core.clock import DAY
from tests.web.region import GROUPS, get_bulletin_text, get_page_version, load_amendment_log, save_region_issues
from tests.web.scene import MARKUP, NOW, build_amendment_form, fetch_all_pages, get_visible_text

BULLETIN_URL = "/bulletin?city=京津保"


@pytest.fixture
def group_client(scene_database, create_client, monkeypatch):
    monkeypatch.setenv("AIRQ_GROUPS", GROUPS)
    save_region_issues(scene_database)
    return create_client(scene_database, language="zh")


def submit_paragraph(client, text, page=None, **extra_fields):
    form = {
        "city": "京津保",
        "version": get_page_version(page or client.get(BULLETIN_URL)),
        "text": text,
        "author": "首席",
    }
    return client.post("/bulletin/paragraph", data=form | extra_fields)


def test_each_city_has_eight_filed_days_and_a_tendency(group_client):
    beijing = get_bulletin_text(group_client.get(BULLETIN_URL)).split("\n\n")[2].splitlines()

    assert beijing[:4] == [
        "北京",
        "2月3日（周五）：良至轻度污染，AQI 75–105，首要污染物为 PM2.5。",
        "2月4日（周六）：轻至中度污染，AQI 125–165，首要污染物为 PM2.5。",
        "2月5日（周日）：轻至中度污染，AQI 145–195，首要污染物为 PM2.5。",
    ]
    assert beijing[8:] == [
        "2月10日（周五）：轻度污染，AQI 100–140，首要污染物为 PM2.5。",
        "2月11日至2月12日趋势：优至良，趋于好转。",
    ]
    assert "保定：这几天没有逐日预报。" in get_bulletin_text(group_client.get(BULLETIN_URL))


def test_generated_paragraph_merges_similar_days_and_reflects_amendments(group_client):
    before = get_bulletin_text(group_client.get(BULLETIN_URL))

    form = build_amendment_form(
        group_client, city="京津保", day="2023-02-08", low=110, high=140, level="", primary="pm25"
    )
    after = get_bulletin_text(group_client.post("/bulletin", data=form))

    assert "2月7日至9日，各市以优至良为主。" in before
    assert "2月8日，各市以良至轻度污染为主，首要污染物为 PM2.5。2月9日，各市以良为主。" in after


def test_custom_paragraph_applies_until_reset_and_stays_in_history(group_client):
    generated = get_bulletin_text(group_client.get(BULLETIN_URL))

    assert f"\n\n静稳\n{MARKUP}\n\n" in get_bulletin_text(submit_paragraph(group_client, f"静稳\r\n{MARKUP}"))
    assert "上表已有改动" not in group_client.get(BULLETIN_URL).text
    assert "上表已有改动" in group_client.post("/bulletin", data=build_amendment_form(group_client, city="京津保")).text
    group_client.post("/bulletin/withdraw", data=build_amendment_form(group_client, seen=1))
    restored = submit_paragraph(group_client, "x", generated="true")

    assert get_bulletin_text(restored) == generated
    assert f"静稳 {MARKUP}" in get_visible_text(restored)
    assert MARKUP not in restored.text


def test_concurrent_paragraph_edit_returns_409(group_client):
    old_page = group_client.get(BULLETIN_URL)
    submit_paragraph(group_client, "第一稿")

    rejected = submit_paragraph(group_client, "第二稿", old_page)

    assert rejected.status_code == 409
    assert "第一稿" in get_bulletin_text(rejected)
    assert ">第二稿</textarea>" in rejected.text
    assert "第二稿" in get_bulletin_text(submit_paragraph(group_client, "第二稿", rejected))


def test_multi_city_amendment_is_atomic(group_client, scene_database):
    issue_ids = [int(number) for number in get_page_version(group_client.get(BULLETIN_URL)).split("-")[3:]]
    group_client.post("/bulletin", data=build_amendment_form(group_client, issue=issue_ids[1], author="甲"))
    form = build_amendment_form(group_client, city="京津保", issue=issue_ids)

    assert group_client.post("/bulletin", data=form).status_code == 409
    assert len(load_amendment_log(scene_database)) == 1
    group_client.post("/bulletin", data=form | {"seen": 1})

    assert [(entry.city, entry.author) for entry in load_amendment_log(scene_database)[1:]] == [
        ("北京", "值班员"),
        ("天津", "值班员"),
    ]


def test_amended_and_model_colours_are_both_shown(group_client):
    # Red is over 200 for three days, one of them over 300.
    for day, low in {"2023-02-08": 210, "2023-02-09": 310, "2023-02-10": 210}.items():
        form = build_amendment_form(
            group_client, city="京津保", day=day, low=low, high=low + 40, level="", primary="pm25"
        )
        page = group_client.post("/bulletin", data=form)

    sheet = load_workbook(BytesIO(group_client.get("/bulletin.xlsx?city=京津保").content)).active

    assert "订正后 北京可能达到红色预警条件。 模型 " in get_visible_text(page)
    assert "北京可能达到红色预警条件。" in get_bulletin_text(page)
    assert sheet["K5"].value == "红色" != sheet["L5"].value


@pytest.mark.parametrize("text", ["=1+1", "{=SUM(A1)}", "http://localhost/", "<r><t>&</r>", "007"])
def test_workbook_has_three_sheets_and_writes_input_as_literal_text(group_client, text):
    group_client.post("/bulletin", data=build_amendment_form(group_client, author=text, reason=text))
    submit_paragraph(group_client, text)

    workbook = load_workbook(BytesIO(group_client.get("/bulletin.xlsx?city=京津保").content))

    grid, days, entries = workbook.worksheets
    assert [grid[name].value for name in ("A5", "A6", "C5")] == ["北京", "天津", "60–110*\n良至轻度污染\nPM10、O3"]
    assert days.max_row == 1 + 2 * 8
    assert [cell.value for cell in days[3]][:4] == ["北京", datetime(2023, 2, 4), 60, 110]
    for cell in (grid["A3"], days["K3"], days["L3"], entries["H2"], entries["I2"]):
        assert (cell.value.rstrip(), cell.data_type, cell.hyperlink) == (text, "s", None)


def test_workbook_keeps_paragraph_lines_and_marks_effective_amendment(group_client):
    for last_seen_id, high in enumerate((110, 120)):
        group_client.post("/bulletin", data=build_amendment_form(group_client, seen=last_seen_id, high=high))
    submit_paragraph(group_client, "一、形势\r\n\r\n二、预报\r\n")

    grid, _, entries = load_workbook(BytesIO(group_client.get("/bulletin.xlsx?city=京津保").content)).worksheets

    assert [cell.value for cell in grid["A"][2:6]] == ["一、形势", None, "二、预报", "城市"]
    assert [(row[4], row[-1]) for row in entries.values][1:] == [(110, "本期未采用"), (120, "已采用")]


def test_input_loses_format_characters_but_keeps_private_use_characters(group_client, scene_database):
    group_client.post(
        "/bulletin", data=build_amendment_form(group_client, author="王\ue863", reason="\ufeff风\u200b提前")
    )

    assert [(entry.author, entry.reason) for entry in load_amendment_log(scene_database)] == [("王\ue863", "风提前")]


def test_city_workbook_requires_a_forecast(group_client):
    assert (
        load_workbook(BytesIO(group_client.get("/bulletin.xlsx?city=Beijing&lang=en").content)).active["A4"].value
        == "Beijing"
    )
    assert group_client.get("/bulletin.xlsx?city=保定").status_code == 404


def test_foreign_or_malformed_version_is_rejected(group_client):
    for version in (
        get_page_version(group_client.get(BULLETIN_URL)),
        "x",
        "20239999000000-0-0-1",
        "20230203085000-0-0-99999",
    ):
        response = group_client.get(f"/bulletin.csv?city=北京&lang=en&version={version}")

        assert response.status_code in (400, 422)
        assert "version: " in get_visible_text(response)


def test_version_is_superseded_at_midnight(group_client, scene_database, create_client):
    url = f"/bulletin/superseded?city=京津保&version={get_page_version(group_client.get(BULLETIN_URL))}"

    assert [create_client(scene_database, now).get(url).json() for now in (NOW.replace(hour=23), NOW + DAY)] == [
        False,
        True,
    ]


def test_amendments_and_paragraphs_are_stored_in_either_database(any_database, create_client, monkeypatch):
    monkeypatch.setenv("AIRQ_GROUPS", GROUPS)
    save_region_issues(any_database)
    client = create_client(any_database)

    client.post("/bulletin", data=build_amendment_form(client))
    text = get_bulletin_text(submit_paragraph(client, "Calm all week."))

    assert "AQI 60–110" in text
    assert "Calm all week." in text


@pytest.mark.parametrize("name", ["山东", "山东省", "shandong"])
def test_search_for_province_redirects_to_its_bulletin(client, name):
    assert "<h1>Shandong</h1>" in client.get(f"/cities?city={name}").text


def test_bulletin_and_verification_default_to_configured_group(
    group_client, scene_database, create_client, monkeypatch
):
    monkeypatch.setenv("AIRQ_CITIES", '["京津保"]')

    assert "Bulletin · 京津保" in get_visible_text(create_client(scene_database).get("/bulletin"))
    assert "Verification · 京津保" in get_visible_text(create_client(scene_database).get("/verification"))


@pytest.mark.parametrize(
    "table",
    [
        "observations?limit=7&start=2023-02-02T20:00",
        "observations?resolution=daily&limit=5",
        "forecasts?resolution=daily&variable=aqi&start=2023-02-01",
        "scores?resolution=daily&model=published",
        "amendments?limit=1",
        "alerts?limit=1",
    ],
)
def test_group_tables_equal_union_of_city_tables(group_client, table):
    group_client.post("/bulletin", data=build_amendment_form(group_client))

    group_rows = fetch_all_pages(group_client, f"/api/v1/{table}&city=京津保")

    city_rows = [
        row
        for city in ("北京", "天津", "保定")
        for row in fetch_all_pages(group_client, f"/api/v1/{table}&city={city}")
    ]
    assert sorted(group_rows, key=lambda row: row["city"]) == sorted(city_rows, key=lambda row: row["city"]) != []


def test_alerts_page_filters_by_group(group_client):
    assert 'id="alert-1"' in group_client.get("/alerts?city=京津保").text
    assert 'id="alert-1"' not in group_client.get("/alerts?city=山东").text
    assert group_client.get("/alerts?city=山东").status_code == 200
