"""Load a bulletin or its advice into a formatter, for the pages, the API and the commands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection

from airq_app.web.filing.advice_formatter import AdviceFormatter
from airq_app.web.filing.formatter import BulletinFormatter
from airq_app.web.page_translator import PageTranslator
from airq_core.bulletin.advice import load_advice
from airq_core.bulletin.bulletin import BulletinVersion, compare_findings, load_bulletin
from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.sub_regions import list_sub_regions
from airq_core.forecasting.analogs import load_analogs
from airq_core.forecasting.explanation import load_explanation
from airq_core.settings.root import Settings
from airq_core.store.cities import load_located_places


@dataclass(frozen=True)
class FormatterLoader:
    """Loads what was known at `as_of` about the city, province or group with the canonical `name`."""

    settings: Settings
    gazetteer: Gazetteer
    translator: PageTranslator
    name: str
    cities: Sequence[str]
    as_of: datetime

    def load_bulletin(
        self, connection: Connection, version: BulletinVersion | None = None, *, past_issue_id: int | None = None
    ) -> BulletinFormatter | None:
        """Load the bulletin at `version`, by default the current one. Return None without a daily forecast.

        With `past_issue_id`, it is the read-only bulletin of that daily issue of the one city.
        """
        current_version = BulletinVersion.load_current(connection, self.name, self.cities, self.as_of)
        if past_issue_id is not None:
            current_version = replace(current_version, issue_ids=(past_issue_id,))
        is_past = past_issue_id is not None
        bulletin = load_bulletin(connection, self.name, self.cities, version or current_version, is_past=is_past)
        if bulletin is None:
            return None
        groups = {name: self.gazetteer.get_group_members(name) or [] for name in self.settings.groups}
        return BulletinFormatter(
            self.translator,
            list_sub_regions(self.cities, bulletin.forecasts, groups),
            len(bulletin.forecasts),
            bulletin,
            compare_findings(connection, self.settings.alerts, self.gazetteer, bulletin),
            is_superseded=not bulletin.version.has_same_content(current_version),
        )

    def load_advice(self, connection: Connection, version: BulletinVersion | None = None) -> AdviceFormatter | None:
        """Load the advice on the bulletin at `version`. Return None without a forecast for a day that is not over."""
        formatter = self.load_bulletin(connection, version)
        if formatter is None or formatter.bulletin.is_past:
            return None
        places = load_located_places(connection, self.cities)
        advice = load_advice(connection, self.settings, self.gazetteer, formatter.bulletin, formatter.findings, places)
        issues = formatter.bulletin.issues
        if advice.period:
            issues = [issue for issue in issues if issue.city in advice.period.cities]
        explanation = load_explanation(connection, issues)
        return AdviceFormatter(formatter, advice, places, explanation, load_analogs(connection, issues))
