"""Print a backtest's scores as Markdown tables."""

from typing import TYPE_CHECKING

from airq_core.domain.variables import LABELS, THRESHOLDS, UNITS, VARIABLES

if TYPE_CHECKING:
    import pandas as pd

    from airq_core.verification.backtest import BacktestPlan

MAX_LISTED_CITIES = 5

# The heading and the format specification of each score column, by column name.
ColumnFormats = dict[str, tuple[str, str]]

ERROR_COLUMNS: ColumnFormats = {
    "cases": ("cases", ",.0f"),
    "mae": ("MAE", ".2f"),
    "mse": ("MSE", ".2f"),
    "rmse": ("RMSE", ".2f"),
    "mape": ("MAPE %", ".1f"),
    "r2": ("R²", ".2f"),
    "correlation": ("r", ".2f"),
    "bias": ("bias", "+.2f"),
    "nmb": ("NMB", "+.3f"),
    "coverage": ("in range", ".3f"),
    "skill": ("skill", ".3f"),
    "dm": ("DM", ".2f"),
    "dm_p": ("p", ".3f"),
}
ACCURACY_COLUMNS: ColumnFormats = {
    "range_accuracy": ("within 25%", ".3f"),
    "level_accuracy": ("same level", ".3f"),
    "level_range_accuracy": ("level touched", ".3f"),
    "filed_range_accuracy": ("in filed range", ".3f"),
    "primary_accuracy": ("primary pollutant", ".3f"),
}
LEVEL_COLUMNS: ColumnFormats = {name: ERROR_COLUMNS[name] for name in ("cases", "mae", "bias")} | ACCURACY_COLUMNS
COMPARISON_COLUMNS: ColumnFormats = LEVEL_COLUMNS | {"skill": ERROR_COLUMNS["skill"]}
ALERT_COLUMNS: ColumnFormats = {
    f"{name}_{threshold}": (heading, format_spec)
    for threshold in THRESHOLDS
    for name, heading, format_spec in (
        ("hits", f">{threshold}: hits", ".0f"),
        ("misses", "misses", ".0f"),
        ("false_alarms", "false", ".0f"),
        ("csi", "CSI", ".2f"),
    )
}
EPISODE_COLUMNS: ColumnFormats = {
    "episodes": ("episodes", ".0f"),
    "caught": ("caught", ".0f"),
    "caught_before": ("before the start", ".0f"),
    "caught_in_time": ("48 h before", ".0f"),
    "notice_hours": ("median notice, h", ".0f"),
    "warnings": ("warnings", ".0f"),
    "false_warnings": ("false", ".0f"),
    "time_warned": ("time warned", ".0%"),
    "messages": ("all messages", ".0f"),
}


def print_backtest_scores(
    plan: "BacktestPlan",
    scores: "pd.DataFrame",
    fallback_count: int,
    episode_scores: "pd.DataFrame | None" = None,
    comparison: "pd.DataFrame | None" = None,
) -> None:
    """Print a summary of `plan`, then its scores by lead, AQI level, alert threshold and variable.

    Args:
        plan: The backtest that was run.
        scores: The output of `BacktestScores.to_table`.
        fallback_count: The number of forecasts that were fallbacks or based on stale data.
        episode_scores: The output of `AlertScores.to_table`, for a daily backtest.
        comparison: The output of `build_comparison_table`, if several models were scored.
    """
    from airq_core.verification.score_sums import LEVEL_SUBSETS

    _print_plan_summary(plan, fallback_count)
    if scores.empty:
        print("Nothing that was forecast has been observed yet, so there are no scores.")
        return

    preferred_variable = "pm25" if plan.resolution == "hourly" else "aqi"
    scored_variables = set(scores["variable"])
    main_variable = next(variable for variable in (preferred_variable, *VARIABLES) if variable in scored_variables)
    _print_errors_by_lead(scores, main_variable, lead_unit="hours" if plan.resolution == "hourly" else "days")

    all_cases = scores[scores["subset"] == "all"]
    aqi_scores = all_cases[all_cases["variable"] == "aqi"]
    _print_score_table("AQI accuracy", aqi_scores, ACCURACY_COLUMNS)

    overall_leads = all_cases["leads"].iloc[-1]
    overall = scores[scores["leads"] == overall_leads]
    by_level = overall[overall["subset"].isin([*LEVEL_SUBSETS, "heavy"]) & (overall["variable"] == "aqi")]
    _print_score_table("AQI by observed level", by_level, LEVEL_COLUMNS)
    if plan.resolution == "daily":
        _print_score_table("Alerts", aqi_scores, ALERT_COLUMNS)
    if episode_scores is not None:
        _print_score_table("Alerts as sent, for episodes of at least each colour", episode_scores, EPISODE_COLUMNS)

    other_variables = overall[(overall["subset"] == "all") & (overall["variable"] != main_variable)]
    _print_score_table("The other variables", other_variables, ERROR_COLUMNS)
    if comparison is not None and len(comparison):
        common = comparison[comparison["subset"] == "common"]
        shown = common[common["variable"].isin([main_variable, "pm25"])]
        _print_score_table("The models on the cases that all of them forecast", shown, COMPARISON_COLUMNS)
    print("\nSkill is 1 - MAE / persistence's MAE. DM is Diebold-Mariano's statistic: below 0 beats persistence.")


def _print_plan_summary(plan: "BacktestPlan", fallback_count: int) -> None:
    """Print the model, cities and origins of `plan`, and `fallback_count` if it is not zero."""
    origins = plan.origins
    city_count = len(plan.cities)
    cities = ", ".join(plan.cities) if city_count <= MAX_LISTED_CITIES else f"{city_count} cities"
    print(f"{plan.model}, {plan.resolution}, {cities}: {len(origins)} origins from {origins[0]} to {origins[-1]}.")
    if fallback_count:
        print(f"{fallback_count} of {len(origins) * city_count} forecasts were fallbacks or rested on old data.")


def _print_errors_by_lead(scores: "pd.DataFrame", variable: str, lead_unit: str) -> None:
    """Print the errors of `variable` by lead: one table for all cases, and one for each subset of polluted cases."""
    from airq_core.aqi.index import LEVELS
    from airq_core.verification.score_sums import POLLUTION_SUBSETS

    label = f"{LABELS[variable]} {UNITS[variable]}".strip()
    variable_scores = scores[scores["variable"] == variable]
    for subset, (min_level, _) in POLLUTION_SUBSETS.items():
        if subset == "all":
            title = f"{label}, by {lead_unit} ahead"
        else:
            level_below = LEVELS[min_level - 2]  # levels are numbered from 1
            title = f"{label} in {subset} {lead_unit} (observed AQI over {level_below.max_aqi})"
        _print_score_table(title, variable_scores[variable_scores["subset"] == subset], ERROR_COLUMNS)


def _print_score_table(title: str, scores: "pd.DataFrame", formats: ColumnFormats) -> None:
    """Print `title` and a table of those columns in `formats` that have values. Print nothing if `scores` is empty."""
    from airq_core.export.markdown import format_markdown_table

    if scores.empty:
        return
    label_columns = [name for name in ("subset", "variable") if name in scores and scores[name].nunique() > 1]
    label_columns += [name for name in ("colour", "leads", "model") if name in scores]
    score_columns = [name for name in formats if name in scores and scores[name].notna().any()]
    headings = [formats[name][0] for name in score_columns]
    rows = [[*label_columns, *headings]]
    for _, row in scores.iterrows():
        cells = [_format_score(row[name], formats[name][1]) for name in score_columns]
        rows.append([*row[label_columns], *cells])
    print(f"\n{title}", format_markdown_table(rows), sep="\n")


def _format_score(score: float, format_spec: str) -> str:
    """Format `score` with `format_spec`, omitting the text and the sign of NaN."""
    return format(score, format_spec).replace("nan", "").rstrip("+")
