"""Word the tables of a `MonthlyReport`, for both its page and its workbook."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import pandas as pd

from airq_app.web.page_translator import PageTranslator
from airq_core.domain.variables import BASELINE, LABELS, THRESHOLDS, UNITS
from airq_core.verification.monthly_report import MonthlyReport
from airq_core.verification.report_cases import FILED

CellKind = Literal["text", "count", "decimal", "correlation", "percent", "date", "time"]
_ACCURACY_COLUMNS = ["filed_range_accuracy", "range_accuracy", "level_accuracy", "level_range_accuracy"]
_AQI_COLUMNS = ["leads", "model", "n", "mae", "bias", *_ACCURACY_COLUMNS, "primary_accuracy"]
_POLLUTANT_COLUMNS = ["variable", "leads", "model", "n", "mae", "rmse", "nmb", "nme", "correlation"]
_CASE_COLUMNS = ["city", "day", "origin", "lead", "observed", "observed_primary", "low", "high", "level", "primary"]
_OUTCOMES = ("hits", "misses", "false_alarms")
_WARNING_COLUMNS = [f"{outcome}_{threshold}" for threshold in THRESHOLDS for outcome in _OUTCOMES]


class Column(NamedTuple):
    """How one column is shown."""

    heading: str
    kind: CellKind
    convert: Callable[[Any], Any] | None = None  # words one value


@dataclass(frozen=True)
class ReportTable:
    """A titled table. A missing cell is None or NaN."""

    title: str
    note: str
    columns: list[Column]
    rows: list[tuple]


class MonthlyTables:
    """Builds each table of `report` in the language of `translator`."""

    def __init__(self, translator: PageTranslator, names: Sequence[str], report: MonthlyReport) -> None:
        """`names` are the canonical names of the chosen cities, provinces or groups."""
        self.translator = translator
        self.names = names
        self.report = report
        self._columns = self._define_columns()

    @property
    def title(self) -> str:
        _ = self.translator
        places = _.join_list(map(_.format_place, self.names))
        return _("{place}: forecast verification for {month:%Y-%m}", place=places, month=self.report.first_day)

    def format_model(self, name: str) -> str:
        _ = self.translator
        return _("As filed") if name == FILED else _.format_model(name)

    def build_summary(self) -> ReportTable:
        _ = self.translator
        note = _("Daily AQI. The rows of one comparison cover the same cases.")
        return self._build_scores(_("Summary"), note, self.report.score_headline_cases(), _AQI_COLUMNS)

    def build_breakdowns(self) -> list[ReportTable]:
        """Build the tables that the page shows below the summary."""
        _ = self.translator
        report = self.report
        same_cases = _("Daily AQI. The rows of one comparison cover the same cases.")
        by_lead = report.score_all_leads("lead")
        warnings = pd.concat([report.score_headline_cases(), by_lead])
        return [
            self._build_scores(_("By lead"), same_cases, by_lead, _AQI_COLUMNS),
            self._build_scores(_("By city"), same_cases, report.score_headline_cases("city"), ["city", *_AQI_COLUMNS]),
            self._build_scores(
                _("By forecaster"),
                _("The days that each forecaster amended, beside the other forecasts of those same days."),
                report.score_all_leads("forecaster"),
                ["forecaster", *_AQI_COLUMNS],
            ),
            self._build_scores(
                _("Heavy-day scores"),
                _(
                    "The days with an observed AQI over 200. "
                    "Chosen by their outcome, they make every forecast look low."
                ),
                report.score_heavy_days(),
                _AQI_COLUMNS,
            ),
            self._build_cases(
                _("Heavy days, one by one"),
                _("Each day with an AQI over 200, and the last forecast before it."),
                report.list_heavy_days(),
            ),
            self._build_scores(
                _("Warnings"),
                _(
                    "The published forecast warns by its chances, a filed one by its level, "
                    "and the others by their AQI."
                ),
                warnings,
                ["leads", "model", "n", *_WARNING_COLUMNS],
            ),
            self._build_cases(
                _("Worst misses"),
                _("The largest errors of the filed forecast on days +1 to +5, one for each city and day."),
                report.list_worst_misses(),
            ),
        ]

    def build_details(self) -> list[ReportTable]:
        """Build the long tables that only the workbook has."""
        _ = self.translator
        report = self.report
        same_cases = _("Daily AQI. The rows of one comparison cover the same cases.")
        by_city_and_lead = report.score_all_leads("city", "lead")
        pollutant_note = _("Daily concentrations. The rows of one comparison cover the same cases.")
        return [
            self._build_scores(_("By city and lead"), same_cases, by_city_and_lead, ["city", *_AQI_COLUMNS]),
            self._build_scores(_("Concentrations"), pollutant_note, report.score_pollutants(), _POLLUTANT_COLUMNS),
            self._build_cases(_("All cases"), _("Every forecast that has an observed AQI."), report.case_table),
        ]

    def compute_errors_by_lead(self) -> tuple[list[str], dict[str, list[float]]]:
        """Return a label with the case count for each lead, and each model's mean error there, NaN if it has none.

        Each lead uses the comparison with the most imported models that has cases at that lead.
        """
        _ = self.translator
        scores = self.report.score_all_leads("lead")
        if scores.empty:
            return [], {}
        scores = scores[scores["sources"] == scores.groupby("lead")["sources"].transform("first")]
        counts = scores.groupby("lead")["n"].first()
        labels = [f"{_.format_leads('daily', lead, lead)} (n={counts[lead]})" for lead in counts.index]
        errors = scores.pivot(index="lead", columns="model", values="mae")
        return labels, {name: errors[name].tolist() for name in self.report.cases.forecasts if name in errors}

    def list_notes(self) -> list[str]:
        """Return the period and the definitions, as sentences."""
        _ = self.translator
        report = self.report
        notes = [
            _("The days from {first:%Y-%m-%d} to {last:%Y-%m-%d}.", first=report.first_day, last=report.last_day),
            _("A case is one forecast of one city's day. Two forecasts of the same day are two cases."),
            _("As filed is the published forecast with the amendments. An amended range is scored at its middle."),
            _("Each model is given the range that would be filed for its AQI."),
            _("The primary pollutant is scored on the days that had one. In a tie, one in common is enough."),
            _("These measures follow common practice. They have not been checked against HJ 1130, and are unofficial."),
        ]
        if BASELINE not in report.cases.forecasts:
            notes.append(_("The forecasts of persistence have been pruned from this month."))
        return notes

    def _build_scores(self, title: str, note: str, scores: pd.DataFrame, names: Sequence[str]) -> ReportTable:
        """Word the columns `names` of `scores`, after a column that names the comparison if there are several."""
        if scores.empty:
            return self._build_table(title, note, scores, names)
        scores = scores.assign(leads=list(zip(scores["first_lead"], scores["last_lead"], strict=True)))
        return self._build_table(title, note, scores, ["sources", *names] if self.report.cases.source_names else names)

    def _build_cases(self, title: str, note: str, cases: pd.DataFrame) -> ReportTable:
        model_columns = [f"aqi:{name}" for name in self.report.cases.forecasts]
        return self._build_table(title, note, cases, [*_CASE_COLUMNS, "error", *model_columns, "forecaster", "reason"])

    def _build_table(self, title: str, note: str, table: pd.DataFrame, names: Sequence[str]) -> ReportTable:
        columns = [self._columns[name] for name in names]
        cell_columns = []
        for name, column in zip(names, columns, strict=True):
            values = table[name].tolist() if len(table) else []
            cell_columns.append(map(cache(column.convert), values) if column.convert else values)
        return ReportTable(title, note, columns, list(zip(*cell_columns, strict=True)))

    def _format_sources(self, sources: tuple[str, ...]) -> str:
        _ = self.translator
        return _("With {models}", models=_.join_list(sources)) if sources else _("Without imported models")

    def _format_lead_range(self, leads: tuple[int, int]) -> str:
        _ = self.translator
        first, last = leads
        if first == last:
            return _.format_leads("daily", first, last)
        return _("Days +{first} to +{last}", first=first, last=last)

    def _define_columns(self) -> dict[str, Column]:
        """Return every column by its name in the report's tables."""
        _ = self.translator
        columns = {
            "sources": Column(_("Comparison"), "text", self._format_sources),
            "city": Column(_("City"), "text", _.format_place),
            "forecaster": Column(_("Forecaster"), "text"),
            "reason": Column(_("Reason"), "text"),
            "variable": Column(_("Pollutant"), "text", lambda name: f"{LABELS[name]} {UNITS[name]}"),
            "leads": Column(_("Lead"), "text", self._format_lead_range),
            "lead": Column(_("Lead"), "count"),
            "model": Column(_("Model"), "text", self.format_model),
            "n": Column(_("Cases"), "count"),
            "mae": Column(_("Mean error"), "decimal"),
            "rmse": Column("RMSE", "decimal"),
            "bias": Column(_("Bias"), "decimal"),
            "nmb": Column("NMB", "percent"),
            "nme": Column("NME", "percent"),
            "correlation": Column(_("Correlation"), "correlation"),
            "filed_range_accuracy": Column(_("Filed range held"), "percent"),
            "range_accuracy": Column(_("Within ±25%"), "percent"),
            "level_accuracy": Column(_("Same level"), "percent"),
            "level_range_accuracy": Column(_("Level within ±25%"), "percent"),
            "primary_accuracy": Column(_("Primary right"), "percent"),
            "day": Column(_("Day"), "date"),
            "origin": Column(_("Forecast from"), "time"),
            "observed": Column(_("Observed AQI"), "count"),
            "observed_primary": Column(_("Observed primary"), "text", _.format_pollutants),
            "low": Column(_("Filed low"), "count"),
            "high": Column(_("Filed high"), "count"),
            "level": Column(_("Filed level"), "text", lambda level: _.format_level(int(level))),
            "primary": Column(_("Filed primary"), "text", _.format_pollutants),
            "error": Column(_("Filed error"), "count"),
        }
        for outcome, label in zip(_OUTCOMES, (_("Hits"), _("Misses"), _("False alarms")), strict=True):
            columns |= {f"{outcome}_{limit}": Column(f"{label} > {limit}", "count") for limit in THRESHOLDS}
        return columns | {
            f"aqi:{name}": Column(self.format_model(name), "count") for name in self.report.cases.forecasts
        }
