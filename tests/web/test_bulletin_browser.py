"""Test editing, copying and downloading a bulletin in Chromium."""

import csv
from pathlib import Path

import pytest
from openpyxl import load_workbook
from playwright.sync_api import expect

from airq_core.clock import HOUR
from tests.web.region import GROUPS, load_amendment_log, save_region_issues
from tests.web.scene import MARKUP, ORIGIN

BULLETIN_URL = "/bulletin?city=京津保"
SUPERSEDED_TEXT = "This is an old version"


@pytest.fixture(autouse=True)
def region(scene_database, monkeypatch):
    monkeypatch.setenv("AIRQ_GROUPS", GROUPS)
    save_region_issues(scene_database)


def get_test_cell(page):
    """Return the locator of the cell for 北京 tomorrow, where the model's range is 125–165."""
    return page.locator("#cell-1-2")


def fill_editor(page, low, high, author="甲", reason="冷空气提前"):
    """Open the test cell's editor, fill in its fields without saving, and return the dialog's locator."""
    get_test_cell(page).click()
    editor = page.get_by_role("dialog")
    for label, text in {"Lowest AQI": low, "Highest AQI": high, "Your name": author, "Reason": reason}.items():
        editor.get_by_label(label).fill(str(text))
    return editor


def save_amendment(page, low, high, **author_and_reason):
    fill_editor(page, low, high, **author_and_reason).get_by_role("button", name="Save").click()
    expect(get_test_cell(page)).to_contain_text(f"{low}–{high}")


def copy_bulletin_text(page):
    page.locator("#copy").click()
    return page.evaluate("navigator.clipboard.readText()")


def download_file(page, name):
    """Click the link called `name`, and return the path of the downloaded file."""
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    return Path(download.value.path())


def download_csv_rows(page):
    return list(csv.DictReader(download_file(page, "Table as CSV").read_text("utf-8-sig").splitlines()))


def open_second_page(page):
    second_page = page.context.new_page()
    second_page.goto(BULLETIN_URL)
    return second_page


def test_keyboard_amends_several_cells_and_author_is_remembered(page, scene_database):
    page.goto(BULLETIN_URL)
    page.get_by_role("link", name="Excel workbook").focus()
    page.keyboard.press("Tab")

    for arrow_key, keystrokes in {
        "ArrowRight": f"160\t190\t{MARKUP}\t值班员\n",
        "ArrowDown": "150\t180\t静稳\n",
    }.items():
        page.keyboard.press(arrow_key)
        page.keyboard.press("Enter")
        expect(page.get_by_label("Lowest AQI")).to_be_focused()
        for key in keystrokes:
            if key == "\t":
                page.keyboard.press("Tab")
            else:
                page.keyboard.type(key)
        expect(page.get_by_role("dialog")).to_have_count(0)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("150–180 · 值班员")
    page.keyboard.press("Escape")

    expect(page.locator("#cell-2-2")).to_be_focused()
    expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
    assert [(entry.city, entry.low, entry.author) for entry in load_amendment_log(scene_database)] == [
        ("北京", 160, "值班员"),
        ("天津", 150, "值班员"),
    ]
    assert "\n4 Feb (Sat): Moderately polluted, AQI 160–190" in copy_bulletin_text(page)


def test_concurrent_amendment_shows_conflict_and_can_be_confirmed(page, scene_database):
    page.goto(BULLETIN_URL)
    editor = fill_editor(page, 60, 90, author="乙")
    save_amendment(open_second_page(page), 210, 240, author="甲", reason="静稳")

    editor.get_by_role("button", name="Save").click()

    expect(editor.get_by_role("alert")).to_contain_text("210–240 · 甲 · 静稳")
    assert [entry.author for entry in load_amendment_log(scene_database)] == ["甲"]
    editor.get_by_role("button", name="Save, replacing").click()
    expect(get_test_cell(page)).to_contain_text("60–90")
    assert [entry.author for entry in load_amendment_log(scene_database)] == ["甲", "乙"]


@pytest.mark.parametrize("change", ["an amendment", "a new issue"])
def test_superseded_page_exports_its_version_with_a_notice(page, scene_database, change):
    page.goto(BULLETIN_URL)
    assert SUPERSEDED_TEXT not in copy_bulletin_text(page) + download_csv_rows(page)[1]["Note"]
    if change == "an amendment":
        save_amendment(open_second_page(page), 210, 240)
        page.bring_to_front()
    else:
        save_region_issues(scene_database, aqi_offset=60)

    row = download_csv_rows(page)[1]

    expect(page.get_by_role("alert")).to_contain_text(SUPERSEDED_TEXT)
    text = copy_bulletin_text(page)
    assert "AQI 125–165" in text
    assert (row["Lowest AQI"], row["Highest AQI"]) == ("125", "165")
    with download_file(page, "Excel workbook").open("rb") as file:
        grid = load_workbook(file).active
    assert grid["C5"].value.startswith("125–165")
    assert all(SUPERSEDED_TEXT in notes for notes in (text, row["Note"], grid.cell(grid.max_row, 1).value))
    page.get_by_role("link", name="Show the newest").click()
    expect(get_test_cell(page)).not_to_contain_text("125–165")


def test_data_cutoff_is_last_observed_hour_when_feed_has_stopped(page, scene_database):
    save_region_issues(scene_database, aqi_offset=1, newest_observation=ORIGIN - 13 * HOUR)

    page.goto(BULLETIN_URL)

    expect(page.locator(".heading")).to_contain_text("Data to 2023-02-02 19:00")
    assert "From data up to 2023-02-02 19:00" in copy_bulletin_text(page)
    assert {row["Data up to"] for row in download_csv_rows(page)} == {"2023-02-02 19:00"}


@pytest.mark.parametrize(
    ("low", "high", "expected_line"),
    [(20, 45, "Excellent, AQI 20–45. "), (200, 300, "Heavily polluted, AQI 200–300, primary pollutant PM2.5.")],
)
def test_level_and_primary_pollutant_are_derived_from_range(page, low, high, expected_line):
    page.goto(BULLETIN_URL)

    save_amendment(page, low, high)

    assert f"4 Feb (Sat): {expected_line}" in copy_bulletin_text(page)
    assert expected_line.startswith(download_csv_rows(page)[1]["Level"])


def test_carry_and_withdrawal_are_logged(page, scene_database):
    page.goto(BULLETIN_URL)
    save_amendment(page, 210, 240)
    save_region_issues(scene_database, aqi_offset=10)
    page.reload()

    page.get_by_text("Earlier amendments").click()
    page.get_by_role("button", name="Carry into this issue").click()
    expect(get_test_cell(page)).to_contain_text("210–240")
    fill_editor(page, 210, 240, reason="风提前").get_by_role("button", name="Withdraw").click()

    expect(get_test_cell(page)).to_contain_text("130–180")
    assert [(entry.action, entry.low, entry.reason) for entry in load_amendment_log(scene_database)] == [
        ("amended", 210, "冷空气提前"),
        ("carried", 210, "冷空气提前"),
        ("withdrawn", 130, "风提前"),
    ]
    save_region_issues(scene_database, aqi_offset=20)
    page.reload()
    expect(page.get_by_text("Earlier amendments")).to_have_count(0)


def test_select_all_amends_every_city_and_chosen_level_persists(page, scene_database):
    page.goto(BULLETIN_URL)
    editor = fill_editor(page, 170, 220)
    editor.locator("[name=level]").select_option("5")
    editor.get_by_text("The same for other cities").click()
    editor.get_by_role("button", name="Tick all or none").click()
    editor.get_by_role("button", name="Save").click()
    expect(page.locator("#cell-2-2")).to_contain_text("170–220")

    fill_editor(page, 170, 220, reason="静稳").get_by_role("button", name="Save").click()

    expect(editor).to_have_count(0)
    assert [(entry.city, entry.level) for entry in load_amendment_log(scene_database)] == [
        ("北京", 5),
        ("天津", 5),
        ("北京", 5),
    ]


def test_draft_paragraph_survives_amendment_and_failed_request(page):
    page.goto(BULLETIN_URL)
    page.get_by_label("Regional paragraph").fill("Calm all week.")
    save_amendment(page, 60, 90)
    page.route("**/paragraph", lambda route: route.abort(), times=1)

    page.get_by_role("button", name="Save the paragraph").click()
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    page.get_by_role("button", name="Save the paragraph").click()

    expect(page.locator("#text")).to_contain_text("Calm all week.")


@pytest.mark.parametrize("language", ["zh", "en"])
def test_grid_and_editor_fit_phone_width(page, language):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{BULLETIN_URL}&lang={language}")

    page.locator("#cell-1-8").click()

    expect(page.locator("#editor .primary")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    get_date_labels = "dates => dates.map(date => getComputedStyle(date, '::after').content)"
    assert page.locator(".grid [data-day]").evaluate_all(get_date_labels) == [f'"{day}"' for day in range(3, 11)]


def test_overview_keeps_amended_range_on_one_line(page):
    page.goto(BULLETIN_URL)
    save_amendment(page, 310, 350)

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/?lang=zh")

    line_count = page.get_by_text("310–350").evaluate("range => range.getClientRects().length")
    assert line_count == 1


def test_paragraph_saved_after_unseen_amendment_carries_a_caution_until_saved_again(page):
    caution = "Check the regional paragraph"
    page.goto(BULLETIN_URL)
    page.get_by_label("Regional paragraph").fill("Calm all week.")
    page.locator("#paragraph").get_by_label("Your name").fill("乙")
    save_amendment(open_second_page(page), 210, 240)
    page.bring_to_front()

    page.get_by_role("button", name="Save the paragraph").click()

    expect(page.locator("#outdated")).to_contain_text("The grid has changed")
    assert caution in copy_bulletin_text(page)
    with download_file(page, "Excel workbook").open("rb") as file:
        assert any(caution in str(cell.value) for cell in load_workbook(file).active["A"])
    page.get_by_role("button", name="Save the paragraph").click()
    expect(page.locator("#outdated")).to_have_count(0)
    assert caution not in copy_bulletin_text(page)


def test_refused_withdrawal_can_only_be_repeated_as_a_withdrawal(page, scene_database):
    page.goto(BULLETIN_URL)
    save_amendment(page, 60, 90, author="乙")
    editor = fill_editor(page, 60, 90, author="乙")
    save_amendment(open_second_page(page), 210, 240, author="甲")

    editor.get_by_role("button", name="Withdraw").click()

    expect(editor.get_by_role("alert")).to_contain_text("Nothing was withdrawn")
    expect(editor.get_by_role("button", name="Save")).to_have_count(0)
    editor.get_by_label("Reason").press("Enter")
    expect(get_test_cell(page)).to_contain_text("125–165")
    assert [entry.action for entry in load_amendment_log(scene_database)] == ["amended", "amended", "withdrawn"]


def test_leaving_an_unsaved_paragraph_asks_first(page):
    tab = open_second_page(page)  # a dialog on `page` itself would fail the test
    tab.get_by_label("Regional paragraph").click()
    tab.keyboard.type("Calm.")

    with tab.expect_event("dialog") as dialog:
        tab.close(run_before_unload=True)
    dialog.value.dismiss()

    assert dialog.value.type == "beforeunload"
    assert "Calm." in tab.get_by_label("Regional paragraph").input_value()
