"""The catalogues are complete, and messages keep their IDs and arguments when pickled or stored."""

import json
import pickle
import re
import subprocess
import sys
from string import Formatter

from hypothesis import example, given
from hypothesis import strategies as st

from airq_core.domain.freshness import Freshness
from airq_core.errors import AirqError
from airq_core.i18n.catalogue import load_message_templates
from airq_core.i18n.messages import Message, deserialize_message, join_sentences, serialize_message
from airq_core.i18n.translator import Translator
from airq_core.store import runs
from tests.i18n.update_catalogue import PACKAGES, ROOT, extract_source_phrases, read_catalogue
from tests.support.mock_feeds import NOW

CHINESE = Translator("zh")


def extract_placeholders(text):
    return {name.partition(".")[0] for _, name, _, _ in Formatter().parse(text) if name is not None}


def test_every_phrase_is_translated_with_the_same_placeholders_and_none_is_obsolete():
    catalogue = read_catalogue()
    entries = {entry.id: entry for entry in catalogue if entry.id}

    assert list(entries) == sorted(extract_source_phrases()), "Run `make phrases`."
    assert not catalogue.obsolete
    assert [english for english, entry in entries.items() if not entry.string or entry.fuzzy] == []
    assert [
        english
        for english, entry in entries.items()
        if extract_placeholders(english) != extract_placeholders(entry.string)
    ] == []


def test_message_equals_its_english_text_until_rendered():
    (lost_data_message,) = Freshness(NOW, True, False, {"pm25": None, "pm10": None}).describe_lost()
    label = join_sentences(lost_data_message, None, "", "Plain {text}.")

    assert label == "Lost data: PM2.5, PM10 never came. Plain {text}."
    assert json.dumps(label) == '"Lost data: PM2.5, PM10 never came. Plain {text}."'
    assert CHINESE.render(label) == "监测数据中断：PM2.5、PM10 一直没有数据。Plain {text}."


@given(st.text())
@example("{names.__class__} %(names)s {0} {")
@example("Excellent")
@example('{"code": "Excellent", "arguments": {}}')
def test_argument_stays_literal_through_pickling_and_serialization(text):
    error = pickle.loads(pickle.dumps(AirqError(Message("label.members_failed", names=text))))
    message, plain_text = deserialize_message(json.loads(json.dumps(serialize_message([str(error), text]))))

    assert message == "Made without " + text + ", which failed."
    assert CHINESE.render(message) == text + " 运行失败，未参与本期预报。"
    assert CHINESE.render(plain_text) == text


def test_run_stores_its_problems_as_translatable_messages(any_database):
    problems = [Message("fit.missing_days", count=6), "No room."]
    with any_database.write() as connection:
        runs.finish_run(connection, runs.start_run(connection, "train", [], None, NOW), "failed", problems, NOW)
        stored = runs.find_last_live_run(connection, NOW, "train").problems

    assert stored == ["It needs 6 more days of history.", "No room."]
    assert list(map(CHINESE.render, stored)) == ["还缺 6 天历史数据。", "No room."]


def test_importing_the_core_does_not_load_babel():
    script = "import sys, airq_core.operations.health, airq_core.aqi.levels; sys.exit('babel' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_translations_avoid_ambiguous_terms_for_origin_fallback_and_csv():
    for entry in filter(lambda entry: entry.id, read_catalogue()):
        assert "发起" not in entry.string
        assert "fallback" not in entry.id.lower() or "降级" not in entry.string
        assert "CSV" not in entry.id or "Excel" not in entry.string


def test_message_catalogue_holds_exactly_the_ids_in_the_source_with_equal_placeholders():
    sources = [path.read_text("utf-8") for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    used_ids = {message_id for source in sources for message_id in re.findall(r'\bMessage\(\s*"([\w.]+)"', source)}
    templates = load_message_templates()

    assert set(templates) == used_ids
    assert [
        key
        for key, template in templates.items()
        if extract_placeholders(template["en"]) != extract_placeholders(template["zh"])
    ] == []


def test_stored_message_ids_keep_their_placeholders():
    stored_path = ROOT / "airq_core" / "store" / "migrations" / "versions" / "0004_message_ids.json"
    stored_templates = json.loads(stored_path.read_text("utf-8"))
    templates = load_message_templates()

    assert [
        key
        for key, stored in stored_templates.items()
        if not extract_placeholders(templates[key]["en"]) <= extract_placeholders(stored)
    ] == []
