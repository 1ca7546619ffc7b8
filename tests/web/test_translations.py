"""Test that pages, problems and errors appear in the visitor's language."""

import re

import pytest
from fastapi.testclient import TestClient

from airq_app.web.app import create_app
from airq_core.clock import DAY
from airq_core.forecasting.members import SkipReason
from airq_core.settings.root import load_settings
from airq_core.store.runs import finish_run, start_run
from airq_core.store.trainings import record_training
from tests.web.scene import NOW, get_visible_text

ENGLISH_WORD_PATTERN = r"\b(is|has|was|not|for|or|be|the|should|said)\b"


def get_translated_text(response):
    """Return the text of a page's <main>, without the technical details that are marked `lang="en"`."""
    return re.sub(r"<[^>]*>", " ", re.sub(r'<span lang="en">.*?</span>', "", response.text.partition("<main")[2]))


def test_language_defaults_to_chinese_until_visitor_chooses(scene_database):
    client = TestClient(create_app(load_settings(), scene_database), "http://127.0.0.1")

    assert '<html lang="zh-CN">' in client.get("/").text
    client.get("/?lang=en")
    assert '<html lang="en">' in client.get("/alerts").text


@pytest.mark.parametrize("elapsed", [0 * DAY, DAY, 9 * DAY])
def test_health_problems_are_translated_on_overview(scene_database, create_client, elapsed):
    findings = get_visible_text(create_client(scene_database, NOW + elapsed, "zh").get("/")).partition("数据与模型")[2]

    assert "天津 ·" in findings or "北京 ·" in findings
    assert not re.search(r"\b(is|has|forecast)\b", findings)


def test_failure_is_translated_with_english_cause_collapsed(scene_database, create_client):
    cause = "The solver did not converge."
    with scene_database.write() as connection:
        record_training(
            connection, "ghmm", "北京", NOW, NOW, 0, SkipReason.from_error(ValueError(cause)).reason, broken=True
        )
        finish_run(connection, start_run(connection, "hourly", [], None, NOW), "failed", [cause], NOW)
    client = create_client(scene_database, language="zh")

    assert f"北京的 ghmm 训练失败。运行出错（ValueError）。 技术详情（英文） {cause}" in get_visible_text(
        client.get("/")
    )
    for url in ("/", "/alerts"):
        assert not re.search(ENGLISH_WORD_PATTERN, get_translated_text(client.get(url)))


def test_error_pages_are_translated(scene_database, create_client):
    client = create_client(scene_database, language="zh")
    city_urls = [
        f"/cities/{suffix}" for suffix in ("Suzhou", "Beijin", "all", "北京?at=x", "北京?issue=9999", "北京?issue=x")
    ]

    for url in [
        *city_urls,
        "/redoc",
        "/alerts?page=0",
        "/verification?resolution=x",
        "/verification?model=x",
        "/bulletin.csv?city=保定",
    ]:
        response = client.get(url)
        assert response.status_code in (404, 422)
        assert not re.search(ENGLISH_WORD_PATTERN, get_translated_text(response), re.I), url


def test_api_reference_and_password_page_are_translated(scene_database, create_client, monkeypatch):
    reference = get_translated_text(create_client(scene_database, language="zh").get("/docs"))
    monkeypatch.setenv("AIRQ_DASHBOARD__SECRET", "a long enough secret")

    response = create_client(scene_database, language="zh").get("/", headers={"Accept": "text/html"})

    assert not re.search(r"\b(the|is|of)\b", reference, re.I)
    assert (response.status_code, response.headers["WWW-Authenticate"][:5]) == (401, "Basic")
    assert "需要密码" in response.text
