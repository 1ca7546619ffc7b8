"""Cron expressions are validated when the settings are read, and none that Prefect accepts is rejected."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prefect.client.schemas.schedules import CronSchedule

from airq_core.errors import UsageError
from airq_core.settings.cron import CRON_FIELDS, validate_cron
from airq_core.settings.root import parse_settings


def is_accepted(validate, expression):
    try:
        validate(expression)
    except ValueError:
        return False
    return True


def validate_with_prefect(expression):
    CronSchedule(cron=expression)


def generate_field(field):
    number = st.integers(field.minimum, field.maximum + 1)
    term = st.one_of(
        st.just("*"), number.map(str), st.builds("{}-{}".format, number, number), st.builds("*/{}".format, number)
    )
    return st.lists(term, min_size=1, max_size=2).map(",".join)


@given(st.tuples(*map(generate_field, CRON_FIELDS[:5])).map(" ".join))
def test_generated_expressions_agree_with_prefect(expression):
    assert is_accepted(validate_cron, expression) == is_accepted(validate_with_prefect, expression)


@pytest.mark.parametrize(
    "expression",
    ["@daily", "0 22-2 * * FRI-mon", "0 0 L * ?", "0 0 * jan,jul 5#2", "0 0 31 2 *", "30 * * * * 15", "5/10 * * * 7"],
)
def test_prefects_extensions_are_accepted(expression):
    validate_with_prefect(expression)

    assert validate_cron(expression) == expression


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("30 * * *", "five fields"),
        ("hourly", "five fields"),
        ("60 * * * *", "the minute"),
        ("40 8，17 * * *", "the hour"),
        ("*/0 * * * *", "the minute"),
        ("0 0 * * monday", "the day of the week"),
    ],
)
def test_an_invalid_expression_names_its_setting_and_field(expression, expected):
    with pytest.raises(UsageError, match=f"service.daily_cron: .*{expected}"):
        parse_settings(f'[service]\ndaily_cron = "{expression}"')
