"""Test layout, keyboard access, forms and refresh in Chromium."""

import pytest
from playwright.sync_api import expect


def press_tab_until_focused(page, control):
    for _ in range(80):
        page.keyboard.press("Tab")
        if control.evaluate("element => element === document.activeElement"):
            return
    pytest.fail("80 presses of Tab did not focus the control")


@pytest.mark.parametrize("language", ["zh", "en"])
def test_pages_fit_phone_width_and_label_their_controls(page, language):
    page.set_viewport_size({"width": 360, "height": 740})
    count_unlabelled = "fields => fields.filter(field => !field.labels.length && !field.ariaLabel).length"

    for url in ("/", "/cities/天津", "/bulletin", "/verification", "/alerts"):
        page.goto(f"{url}?lang={language}")

        assert page.evaluate("document.documentElement.scrollWidth") == 360, url
        assert page.locator("input:not([type=hidden]), select").evaluate_all(count_unlabelled) == 0
        expect(page.locator("h1")).to_have_count(1)


def test_keyboard_can_search_city_and_switch_chart(page):
    page.goto("/")
    press_tab_until_focused(page, page.get_by_role("combobox", name="City"))
    page.keyboard.type("beijing\n")
    chart = page.locator(".chart")
    expect(chart).to_contain_text("Forecast from 3 Feb 08:00")

    press_tab_until_focused(page, page.locator("#hourly").get_by_role("radio", name="AQI"))
    page.keyboard.press("ArrowRight")

    expect(chart).to_contain_text("µg/m³")
    assert chart.evaluate("chart => chart.data.find(trace => trace.name == 'Forecast').y[20]") == 250


def test_alert_can_be_acknowledged_from_overview(page):
    page.goto("/")
    page.get_by_role("link", name="Acknowledge").click()

    page.get_by_label("Your name").fill("值班员")
    page.keyboard.press("Enter")

    expect(page.locator(".timeline")).to_contain_text("Acknowledged 2023-02-03 08:50 · 值班员")


def test_cross_site_form_is_rejected(browser, server, scene_database):
    fields = '<input name="alert" value="1"><input name="name" value="x"><button>Send</button>'
    with browser.new_context() as context:
        page = context.new_page()
        page.set_content(f'<form method="post" action="{server.url}/alerts">{fields}</form>')

        page.get_by_role("button").click()

        expect(page.locator("body")).to_contain_text("must come from this dashboard's own pages")


@pytest.mark.parametrize("url", ["/", "/alerts"])
def test_idle_page_warns_when_refresh_fails(page, url):
    page.clock.install()
    page.goto(url)
    page.route("**/healthz", lambda route: route.abort())

    page.clock.fast_forward("06:00")

    expect(page.get_by_role("alert")).to_contain_text("This page is from 3 Feb 08:50")


@pytest.mark.parametrize("submit_filter", [True, False])
def test_back_navigation_resets_model_filter_to_displayed_scores(page, submit_filter):
    page.route("**/plotly*", lambda route: route.fulfill(body="Plotly = {react() {}}", content_type="text/javascript"))
    page.goto("/verification?city=北京")
    published_tiles = page.locator(".tiles").inner_text()
    model_select = page.locator("select[name=model]")
    model_select.select_option("regional")
    if submit_filter:
        page.get_by_role("button", name="Show").click()
    else:
        page.get_by_role("link", name="Alerts").click()
    page.wait_for_url(lambda url: "model=regional" in url or "/alerts" in url)

    page.go_back()

    expect(model_select).to_have_value("published")
    assert page.locator(".tiles").inner_text() == published_tiles
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert download.value.suggested_filename == "scores-北京-published-daily-aqi-2023-01_2023-02.csv"


def test_api_reference_copies_example_command(page, server):
    page.goto("/docs")
    button = page.locator(".example button").first

    button.click()

    expect(button).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == f"curl {server.url}/api/v1/cities"


def test_chosen_filter_applies_to_download_and_search_before_it_is_submitted(page):
    page.route("**/plotly*", lambda route: route.fulfill(body="Plotly = {react() {}}", content_type="text/javascript"))
    page.goto("/verification?city=北京&variable=pm25")
    page.locator("select[name=resolution]").select_option("hourly")

    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    page.get_by_role("combobox", name="City").fill("天津")
    page.keyboard.press("Enter")

    assert download.value.suggested_filename.startswith("scores-北京-published-hourly-pm25")
    expect(page.locator("h1")).to_contain_text("Tianjin")
    expect(page.locator("select[name=resolution]")).to_have_value("hourly")
    expect(page.locator("select[name=variable]")).to_have_value("pm25")
