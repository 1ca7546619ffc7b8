"""Test a region's advice and paragraph in the API, on the page, in the letter and on the command line."""

import json
from io import BytesIO

import docx
import pytest

from airq_core.clock import DAY, HOUR
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.places import list_province_cities
from airq_core.domain.variables import POLLUTANTS
from airq_core.store.forecasts import save_forecast
from tests.web.region import get_bulletin_text, get_page_version
from tests.web.scene import MARKUP, NOW, ORIGIN, TODAY, build_daily_forecast, get_visible_text

SOUTH = ["石家庄", "邯郸", "邢台", "保定", "沧州", "廊坊", "衡水"]
# From 3 February. Red is over 200 on three days in a row, one of them over 300.
RED_EPISODE = [60, 60, 230, 350, 240, 60]


def save_hebei_issues(database, aqi_by_city, origin=ORIGIN, primary="pm25", concentrations=None, cities=None):
    """Store a daily issue for each city of Hebei. Days and cities without a given AQI get 60."""
    cities = cities or list_province_cities("河北")
    forecast = Forecast.create_empty("daily", [origin], cities)
    forecast.value[..., AQI_INDEX] = 60
    for city, aqi in aqi_by_city.items():
        forecast.value[0, cities.index(city), : len(aqi), AQI_INDEX] = aqi
    is_polluted = forecast.value[..., AQI_INDEX] > 100
    forecast.value[is_polluted, :2] = concentrations or (200, 250)
    forecast.q10[...] = forecast.value * 0.95
    forecast.q90[...] = forecast.value * 1.05
    forecast.primary[..., POLLUTANTS.index(primary)] = True
    with database.write() as connection:
        save_forecast(connection, "published", forecast, origin, details={city: {"weather": True} for city in cities})


@pytest.fixture
def hebei_client(scene_database, create_client):
    save_hebei_issues(scene_database, dict.fromkeys([*SOUTH, "雄安新区"], RED_EPISODE))
    return create_client(scene_database, language="zh")


def get_advice(client, **parameters):
    return client.get("/api/v1/advice", params={"city": "河北"} | parameters).json()


def amend_day(client, cities, day, low, high, **fields):
    """Amend one `day` of February in `cities`, from a current page."""
    issue_ids = [
        client.get(f"/api/v1/forecasts?city={city}&resolution=daily").json()["items"][0]["issue"] for city in cities
    ]
    form = {"city": "河北", "issue": issue_ids, "day": f"2023-02-{day:02}", "low": low, "high": high, "seen": 999}
    form |= {"primary": "pm25", "author": "甲", "reason": "静稳"} | fields
    response = client.post("/bulletin", data=form, follow_redirects=False)
    assert response.status_code == 303


def test_advice_gives_colour_cities_period_and_steps(hebei_client):
    advice = get_advice(hebei_client)

    assert (advice["colour"], advice["action"], advice["confidence"]) == ("red", "issue", "high")
    assert advice["cities"] == [*SOUTH, "雄安新区"]
    dates = [advice[name] for name in ("starts_at", "peak_at", "ends_at", "lifts_at")]
    assert dates == ["2023-02-05", "2023-02-06", "2023-02-07", "2023-02-08"]
    assert "主要位于冀中南。建议2月5日0时起启动红色预警；2月8日0时起解除预警。" in advice["verdict"]
    assert "2月6日，冀中南为严重污染，其他城市为良" in advice["paragraph"]
    assert "2月6日污染最重，AQI 最高的城市为石家庄（325–375）" in advice["paragraph"]
    assert "severely polluted in central and southern Hebei" in get_advice(hebei_client, lang="en")["paragraph"]


@pytest.mark.parametrize(
    ("cities", "settings", "colour"),
    [
        (["石家庄", "邢台", "邯郸"], "{}", "red"),
        (["石家庄", "邢台"], "{}", None),
        (["石家庄", "邢台"], '{"min_cities": 2}', "red"),
        (["邯郸", "张家口", "秦皇岛"], "{}", None),
        (["邯郸", "张家口", "秦皇岛"], '{"neighbour_km": 500}', "red"),
    ],
)
def test_colour_needs_enough_neighbouring_cities(scene_database, create_client, monkeypatch, cities, settings, colour):
    monkeypatch.setenv("AIRQ_ADVICE", settings)
    save_hebei_issues(scene_database, dict.fromkeys(cities, RED_EPISODE))

    advice = get_advice(create_client(scene_database))

    assert advice["colour"] == colour
    assert {city for city, city_colour in advice["city_colours"].items() if city_colour} == set(cities)


def test_advice_follows_amendments_from_the_time_that_they_were_made(hebei_client, scene_database, create_client):
    later_client = create_client(scene_database, NOW + HOUR, "zh")

    amend_day(later_client, SOUTH, 6, 210, 250, reason="冷空气提前")

    assert get_advice(later_client)["colour"] == "orange"
    assert "冷空气提前" in " ".join(get_advice(later_client)["reasons"])
    assert get_advice(later_client, at=NOW.isoformat())["colour"] == "red"
    assert "红色预警" in later_client.get(f"/advice?city=河北&at={NOW.isoformat()}").text
    past_bulletin = later_client.get(f"/bulletin?city=河北&at={NOW.isoformat()}").text
    assert "冷空气提前" not in past_bulletin
    assert "edit=" not in past_bulletin


@pytest.mark.parametrize(
    ("aqi", "action", "headline"),
    [
        ([230, 350, 230], "raise", "建议河北将重污染天气预警升级为红色。"),
        ([230, 230], "maintain", "建议河北维持重污染天气橙色预警。"),
        ([170, 170], "lower", "建议河北将重污染天气预警降为黄色。"),
        ([], "lift", "建议河北解除重污染天气橙色预警。"),
        ([60, 60, 230, 350, 230], "lift", "建议河北解除重污染天气橙色预警。2月6日起建议红色预警。"),
    ],
)
def test_action_compares_with_the_colour_in_force(scene_database, create_client, aqi, action, headline):
    cities = ["石家庄", "邢台", "邯郸"]
    save_hebei_issues(scene_database, dict.fromkeys(cities, (230, 230)))
    save_hebei_issues(scene_database, dict.fromkeys(cities, aqi), ORIGIN + DAY)

    advice = get_advice(create_client(scene_database, NOW + DAY, "zh"))

    assert (advice["action"], advice["previous_colour"]) == (action, "orange")
    assert advice["verdict"].startswith(headline)


def test_colour_beyond_the_alert_horizon_is_marked_as_tentative(scene_database, create_client):
    save_hebei_issues(scene_database, dict.fromkeys(SOUTH, (230, 60, 60, 60, 60, 60, 60, 230, 350, 240)))
    client = create_client(scene_database)

    city_text = get_visible_text(client.get("/cities/保定"))

    assert "The red days are too far ahead for an alert" in city_text
    assert "Before that: Heavy pollution likely today" in city_text
    assert "when it can be lifted. Dates after 8 Feb are tentative." in get_advice(client, lang="en")["verdict"]


def test_warning_under_even_odds_says_why_it_is_advised(scene_database, create_client):
    forecast = build_daily_forecast()
    forecast.colours[...] = [0.47, 0.2, 0.0]
    with scene_database.write() as connection:
        save_forecast(connection, "published", forecast, NOW)

    advice = get_advice(create_client(scene_database), city="北京", lang="en")

    assert (advice["colour"], advice["confidence"]) == ("yellow", "low")
    assert "It is advised at under 50%" in advice["verdict"]


def test_reasons_link_to_the_contributions_of_the_peak_day(hebei_client):
    assert "/why?city=%E6%B2%B3%E5%8C%97&amp;day=2023-02-06" in hebei_client.get("/advice?city=河北").text


def test_amendment_marks_dust_which_gets_no_colour(hebei_client):
    for day in (5, 6, 7):
        amend_day(hebei_client, SOUTH, day, 300, 350, dust="true")

    advice = get_advice(hebei_client)

    assert advice["colour"] is None
    assert "2月5日至7日，冀中南大部受沙尘影响。" in advice["verdict"]
    assert "2月5日至7日，受沙尘影响，冀中南为重度至严重污染" in advice["paragraph"]
    assert "首要污染物为 PM10（沙尘）" in get_bulletin_text(hebei_client.get("/bulletin?city=河北"))
    assert hebei_client.get("/api/v1/amendments?city=河北").json()["items"][0]["dust"] == 1


@pytest.mark.parametrize(("concentrations", "is_dust"), [((35, 180), True), ((82, 180), False)])
def test_model_dust_is_named_only_when_clearly_coarse(scene_database, create_client, concentrations, is_dust):
    save_hebei_issues(scene_database, dict.fromkeys(SOUTH, (115,)), primary="pm10", concentrations=concentrations)

    assert ("沙尘" in get_advice(create_client(scene_database, language="zh"))["paragraph"]) == is_dust


def test_dust_alert_is_named_even_if_the_central_forecast_is_clean(scene_database, create_client):
    forecast = Forecast.create_empty("daily", [ORIGIN], ["张家口", "承德", "保定"])
    forecast.value[..., AQI_INDEX] = 60
    forecast.dust[0, :2, 1] = (0.6, 0.4)
    forecast.dust_alerts[0, :2, 1] = 1
    with scene_database.write() as connection:
        save_forecast(connection, "published", forecast, ORIGIN)

    advice = get_advice(create_client(scene_database, language="zh"))

    assert all("2月4日，冀北可能出现沙尘，概率最高为 60%。" in advice[name] for name in ("verdict", "paragraph"))


def test_ozone_day_gives_concentration_and_peak_hours(scene_database, create_client):
    save_hebei_issues(scene_database, {"保定": [60, 120]}, primary="o3")
    hourly = Forecast.create_empty("hourly", [ORIGIN], ["保定"])
    ends_15_to_18_tomorrow = [
        TODAY + DAY + 15 * HOUR <= time <= TODAY + DAY + 18 * HOUR for time in hourly.valid_at[0].tolist()
    ]
    hourly.value[0, 0, :, POLLUTANTS.index("o3")] = [220 if is_peak else 90 for is_peak in ends_15_to_18_tomorrow]
    with scene_database.write() as connection:
        save_forecast(connection, "published", hourly, ORIGIN)

    text = get_bulletin_text(create_client(scene_database, language="zh").get("/bulletin?city=保定"))

    # HJ 633: the sub-indices 100 and 150 are 160 and 215 µg/m³, so 140 is 204.
    assert "AQI 100–140，首要污染物为 O3，臭氧日最大 8 小时浓度 160–204 µg/m³，高值时段为 14–18 时。" in text


def test_group_replaces_default_sub_regions(scene_database, create_client, monkeypatch):
    monkeypatch.setenv("AIRQ_GROUPS", '{"太行山前": ["石家庄", "邢台", "邯郸", "保定"]}')
    save_hebei_issues(scene_database, dict.fromkeys(SOUTH, RED_EPISODE))

    assert (
        "太行山前及沧州、廊坊、衡水为严重污染" in get_advice(create_client(scene_database, language="zh"))["paragraph"]
    )


def test_letter_has_verdict_table_and_map_and_keeps_user_text_literal(hebei_client):
    text = f'{MARKUP} </w:t><w:fldSimple w:instr="DDEAUTO x"/> {{city}}'
    amend_day(hebei_client, ["石家庄"], 6, 330, 380, reason=text)
    version = get_page_version(hebei_client.get("/bulletin?city=河北"))
    hebei_client.post("/bulletin/paragraph", data={"city": "河北", "version": version, "text": text, "author": "甲"})

    letter = docx.Document(BytesIO(hebei_client.get("/advice.docx?city=河北").content))

    paragraphs = [paragraph.text for paragraph in letter.paragraphs]
    assert {"河北重污染天气预警建议函", "建议河北发布重污染天气红色预警。", text} <= set(paragraphs)
    assert "不是正式预警" in letter.sections[0].header.paragraphs[0].text
    assert not letter.element.xpath("//w:fldSimple")
    first_row = [cell.text for cell in letter.tables[0].rows[1].cells]
    assert first_row[:7] == ["1", "石家庄", "红色", "45–75", "45–75", "205–255", "330–380*"]
    assert len(letter.inline_shapes) == 1
    page = hebei_client.get("/advice?city=河北")
    assert text in get_visible_text(page)
    assert MARKUP not in page.text


def test_commands_give_what_the_server_gives(hebei_client, airq, tmp_path):
    options = ["--city", "Hebei", "--as-of", NOW.isoformat(), "--lang", "zh"]

    record = airq("advice", *options, "--json").output
    text = airq("advice", *options, "--out", str(tmp_path / "letter.docx")).output

    assert json.loads(record) == get_advice(hebei_client)
    assert docx.Document(tmp_path / "letter.docx").paragraphs[3].text in text
    assert airq("bulletin", *options).output.strip() == get_bulletin_text(hebei_client.get("/bulletin?city=河北"))
    assert "--out must name a .docx file" in airq("advice", *options, "--out", "airq.db").messages


@pytest.mark.parametrize(("query", "status"), [("city=山东", 404), ("city=河北&at=x", 422), ("city=河北&as_of=1", 422)])
def test_missing_forecast_or_wrong_parameter_is_refused(client, query, status):
    assert client.get(f"/api/v1/advice?{query}").status_code == status


def test_paragraph_lasts_until_most_cities_have_a_newer_forecast(hebei_client, scene_database, create_client):
    form = {"city": "河北", "version": get_page_version(hebei_client.get("/bulletin?city=河北")), "author": "甲"}
    hebei_client.post("/bulletin/paragraph", data=form | {"text": "静稳"})
    later_client = create_client(scene_database, NOW + 3 * HOUR, "zh")

    save_hebei_issues(scene_database, {}, ORIGIN + HOUR, cities=["保定"])
    after_one_city = get_advice(later_client)
    save_hebei_issues(scene_database, {}, ORIGIN + 2 * HOUR)

    assert after_one_city["paragraph"] == "静稳"
    assert "请核对区域综述" in " ".join(after_one_city["notes"])
    assert "各市以良为主" in get_advice(later_client)["paragraph"]
