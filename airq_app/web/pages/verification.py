"""The verification page and its CSV download: the scores of stored forecasts against observations."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

import pandas as pd
from fastapi import APIRouter, Depends, HTTPException, Request, Response

from airq_app.web.charts import PlotlyJson
from airq_app.web.context import AppContext, CurrentContext
from airq_app.web.downloads import build_csv_response
from airq_app.web.parameters import CityName, ModelName, Month, parse_month
from airq_app.web.rendering import create_page_translator, render_page
from airq_app.web.score_tables import SCORE_HEADER, build_score_row, score_amendments
from airq_app.web.verification_charts import build_lead_figure, build_reliability_figure, build_scatter_figure
from airq_app.web.view import CurrentView
from airq_core.clock import DAY, floor_day
from airq_core.domain.variables import PUBLISHED, Resolution, Variable
from airq_core.i18n.messages import Message
from airq_core.store.scores import list_scored_months
from airq_core.verification.comparison import compare_by_lead, compare_models, compare_pairs
from airq_core.verification.live_scores import load_pooled_sums
from airq_core.verification.recent_cases import load_recent_cases
from airq_core.verification.score_sums import ALL_SUBSETS, HEADLINE_LEADS, LEVEL_SUBSETS, PairedScores, ScoreSums

router = APIRouter()
DEFAULT_MONTH_COUNT = 12


@dataclass(frozen=True)
class ScoreSelection:
    """The filters' values and the score sums that they select, shared by the page and its download."""

    name: str  # of a city, a province or a group
    cities: list[str]
    resolution: Resolution
    variable: str
    model: str
    month: str  # such as "2023-12"; empty for the last DEFAULT_MONTH_COUNT scored months
    scored_months: list[datetime]
    selected_months: list[datetime]
    monthly_sums: dict[tuple[datetime, str], ScoreSums]  # by month and model, summed over the cities
    cutoff: datetime  # only the days before this midnight count

    def sum_over_months(self, model: str) -> ScoreSums:
        """Add up the score sums of `model` over the selected months."""
        return ScoreSums.from_parts(sums for (_, name), sums in self.monthly_sums.items() if name == model)

    def compute_headline_scores(self, sums: ScoreSums, subset: str = "all") -> PairedScores:
        """Compute the selected variable's scores from `sums`, over the `HEADLINE_LEADS` and the cases in `subset`."""
        return sums.compute_scores(self.variable, HEADLINE_LEADS[self.resolution], ALL_SUBSETS[subset])

    def compute_monthly_scores(self) -> dict[str, PairedScores]:
        """Compute the selected model's headline scores for each month, keyed by "YYYY-MM", oldest first."""
        return {
            f"{month:%Y-%m}": self.compute_headline_scores(sums)
            for (month, model), sums in self.monthly_sums.items()
            if model == self.model
        }


def _load_selection(
    context: CurrentContext,
    view: CurrentView,
    city: CityName | None = None,
    resolution: Resolution = "daily",
    variable: Variable = "aqi",
    model: ModelName = PUBLISHED,
    month: Month | Literal[""] = "",
) -> ScoreSelection | None:
    """Load the score sums that the query parameters select, or return None if no city is given or watched."""
    name = context.resolve_name_or_default(city)
    if name is None:
        return None
    cities = context.resolve_cities(name)
    model = context.resolve_model(model)
    with context.database.read() as connection:
        scored_months = sorted({start for city in cities for start in list_scored_months(connection, city, resolution)})
        end = floor_day(view.as_of) if view.is_past else datetime.max
        scored_months = [start for start in scored_months if start < end]
        months = [parse_month(month)] if month else scored_months[-DEFAULT_MONTH_COUNT:]
        monthly_sums = load_pooled_sums(connection, cities, resolution, months[0], months[-1], end) if months else {}
    return ScoreSelection(name, cities, resolution, variable, model, month, scored_months, months, monthly_sums, end)


CurrentSelection = Annotated[ScoreSelection | None, Depends(_load_selection)]


@router.get("/verification")
def show_verification_page(request: Request, context: CurrentContext, selection: CurrentSelection) -> Response:
    """Render the selected scores by lead, subset, level, model and month, each beside persistence."""
    if selection is None:
        return render_page(request, "empty", section="verification")
    translator = create_page_translator(request)
    models = context.list_models()
    variable = selection.variable
    headline_leads = HEADLINE_LEADS[selection.resolution]
    all_totals = {model: selection.sum_over_months(model) for model in dict.fromkeys([selection.model, *models])}
    totals = {model: sums for model, sums in all_totals.items() if sums.count_cases(variable)}
    lead_comparisons = compare_by_lead(totals, variable)
    selected_total = all_totals[selection.model]
    by_lead = {
        translator.format_leads(selection.resolution, *leads): selected_total.compute_scores(variable, leads)
        for leads in selected_total.lead_groups
    }
    by_subset = {subset: selection.compute_headline_scores(selected_total, subset) for subset in ALL_SUBSETS}
    month_options = {f"{month:%Y-%m}" for month in (*selection.scored_months, *selection.selected_months)}
    return render_page(
        request,
        "verification",
        city=selection.name,
        resolution=selection.resolution,
        variable=variable,
        model=selection.model,
        month=selection.month,
        watched=context.list_watched_cities(),
        models=[model for model in models if model in totals or model in (selection.model, PUBLISHED)],
        months=sorted(month_options, reverse=True),
        headline_leads=headline_leads,
        by_subset=by_subset,
        by_level={translator.format_level(level): by_subset[subset] for subset, (level, _) in LEVEL_SUBSETS.items()},
        by_lead={label: pair for label, pair in by_lead.items() if pair.n},
        comparison=compare_models(totals, variable, headline_leads),
        pair_comparisons=compare_pairs(totals, selection.model, variable, headline_leads),
        by_month=selection.compute_monthly_scores(),
        amendment_scores=_load_amendment_scores(context, selection),
        figure=build_lead_figure(translator, lead_comparisons, selection.resolution, variable, models),
        lead_case_counts=[comparison.case_count for comparison in lead_comparisons.values()],
        period=[f"{month:%Y-%m}" for month in selection.selected_months],
    )


@router.get("/verification/figures")
def send_case_figures(
    request: Request,
    context: CurrentContext,
    view: CurrentView,
    city: CityName,
    first_month: Month,
    last_month: Month,
    resolution: Resolution = "daily",
    variable: Variable = "aqi",
    model: ModelName = PUBLISHED,
) -> dict[str, PlotlyJson]:
    """Respond with the figures that need individual forecasts. The page loads them separately, since those are slow."""
    translator = create_page_translator(request)
    cities = context.resolve_cities(city)
    model = context.resolve_model(model)
    next_month = (parse_month(last_month) + 31 * DAY).replace(day=1)
    end = min(next_month, floor_day(view.as_of))
    period = (max(parse_month(first_month), end - DEFAULT_MONTH_COUNT * 31 * DAY), end)
    with context.database.read() as connection:

        def build_figures() -> dict[str, PlotlyJson]:
            declared = context.get_gazetteer().declared
            cases = load_recent_cases(connection, cities, resolution, model, variable, period, declared)
            return {
                "scatter": build_scatter_figure(translator, cases, resolution, variable),
                "reliability": build_reliability_figure(translator, cases, variable),
            }

        key = ("case figures", *cities, resolution, model, variable, period, translator.language)
        return context.get_cached(connection, key, build_figures)


@router.get("/verification.csv")
def download_verification_csv(selection: CurrentSelection) -> Response:
    """Respond with the selected model's scores as CSV: the headline row, then rows by lead, subset and month."""
    if selection is None:
        raise HTTPException(422, Message("web.single_city_required"))
    total = selection.sum_over_months(selection.model)
    headline_leads = HEADLINE_LEADS[selection.resolution]
    period = _format_period(selection.selected_months)
    entries = [("headline", period, selection.compute_headline_scores(total), "all", headline_leads)]
    for leads in total.lead_groups:
        entries.append(("lead", period, total.compute_scores(selection.variable, leads), "all", leads))
    for subset in ALL_SUBSETS:
        if subset != "all":
            entries.append(("subset", period, selection.compute_headline_scores(total, subset), subset, headline_leads))
    for month, pair in reversed(selection.compute_monthly_scores().items()):
        entries.append(("month", month, pair, "all", headline_leads))

    labels = {
        "city": selection.name,
        "model": selection.model,
        "resolution": selection.resolution,
        "variable": selection.variable,
    }
    rows = [
        labels | {"row": row_type, "month": month} | build_score_row(pair, subset, leads)
        for row_type, month, pair, subset, leads in entries
        if pair.n
    ]
    table = pd.DataFrame(rows, columns=["row", *SCORE_HEADER, "skill"]).round(4)
    file_stem = "-".join(filter(None, ["scores", *labels.values(), period]))
    return build_csv_response(table, file_stem, for_excel=True)


def _load_amendment_scores(context: AppContext, selection: ScoreSelection) -> dict[str, dict[str, float]]:
    """Score the amendments in the selected months. Return {} unless the daily AQI, which they amend, is selected."""
    months = selection.selected_months
    if not months or selection.resolution != "daily" or selection.variable != "aqi":
        return {}
    next_month = (months[-1] + 31 * DAY).replace(day=1)
    with context.database.read() as connection:
        return score_amendments(connection, selection.cities, months[0], min(next_month, selection.cutoff) - DAY)


def _format_period(months: list[datetime]) -> str:
    """Format sorted `months` as "2023-01_2023-02", as "2023-01" if there is one, or as "" if there are none."""
    if len(months) > 1:
        return f"{months[0]:%Y-%m}_{months[-1]:%Y-%m}"
    return f"{months[0]:%Y-%m}" if months else ""
