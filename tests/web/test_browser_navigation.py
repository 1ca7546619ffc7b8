"""Test in Chromium that the selected tab, scroll position and language persist across navigation."""

import re

import pytest
from playwright.sync_api import expect

from airq_app.web.server import create_dashboard_server
from airq_core.settings.root import load_settings
from tests.web.scene import NOW


def expect_co_tab_selected(page):
    expect(page.get_by_role("radio", name="CO")).to_be_checked()
    expect(page.locator("#hourly .chart")).to_contain_text("mg/m³")


def test_selected_tab_persists_across_back_language_and_time_changes(page):
    page.goto("/cities/北京")
    page.locator("#hourly .tabs").get_by_text("CO").click()

    page.get_by_role("link", name="Alerts").click()
    page.go_back()
    expect_co_tab_selected(page)

    page.locator(".clock summary").click()
    page.get_by_label("Show what was known at").fill("2023-02-01T12:00")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#past")).to_contain_text("known at 2023-02-01 12:00")
    page.get_by_role("link", name="中文").click()
    expect(page.locator("h1")).to_have_text("北京")
    expect_co_tab_selected(page)


def test_issue_links_and_refresh_preserve_scroll_position(page):
    page.clock.install()
    page.goto("/cities/北京")
    card = page.locator("#hourly")
    card.get_by_text("CO", exact=True).first.click()
    card.locator("summary").click()
    card.evaluate("card => scrollBy(0, card.getBoundingClientRect().top - 120)")

    def trigger_refresh():
        page.clock.fast_forward("06:00")

    def repeat_step():
        page.keyboard.press("Enter")

    click_earlier, click_later = (card.get_by_role("link", name=name).click for name in ("Earlier", "Later"))
    for navigate in (click_earlier, repeat_step, click_later, repeat_step, trigger_refresh):
        with page.expect_navigation():
            navigate()
        page.wait_for_function("() => !sessionStorage.viewState")
        assert card.bounding_box()["y"] == pytest.approx(120, abs=2)

    expect_co_tab_selected(page)
    expect(card.locator("table")).to_be_visible()
    expect(page).to_have_url(re.compile(r"\?variable=co$"))


def test_misspelt_search_suggests_city_with_independent_daily_chart(page):
    page.goto("/")
    page.get_by_role("combobox", name="City").fill("保顶")
    page.keyboard.press("Enter")

    page.get_by_role("link", name="保定").click()
    page.get_by_role("link", name="Show every observed day").click()

    expect(page.locator("#days")).to_contain_text("14 days, from 2023-01-20 to 2023-02-02")
    page.locator("#days .tabs").get_by_text("CO").click()
    expect(page.locator("#days .chart")).to_contain_text("mg/m³")
    expect(page.locator("#hourly .chart")).not_to_contain_text("mg/m³")


@pytest.mark.parametrize("language", ["zh", "en"])
def test_daily_cards_and_api_reference_fit_phone_width(page, language):
    page.set_viewport_size({"width": 360, "height": 740})
    count_overflowing = "items => items.filter(item => item.scrollWidth > item.clientWidth).length"

    for url in ("/docs", "/cities/天津"):
        page.goto(f"{url}?lang={language}")
        assert page.evaluate("document.documentElement.scrollWidth") == 360, url
    assert page.locator(".days li").evaluate_all(count_overflowing) == 0


@pytest.mark.parametrize(("locale", "heading"), [("en-GB", "Alerts"), ("zh-CN", "提醒")])
def test_pages_use_browser_language(browser, scene_database, monkeypatch, locale, heading):
    monkeypatch.setenv("AIRQ_DASHBOARD__PORT", "0")
    with (
        create_dashboard_server(load_settings(), scene_database, lambda: NOW) as server,
        browser.new_context(locale=locale) as context,
    ):
        page = context.new_page()
        page.goto(f"{server.url}/alerts")

        expect(page.locator("h1")).to_have_text(heading)
