"""Format a forecast's contributions, its analogs and a scenario as Markdown that is also readable in a terminal."""

from collections.abc import Sequence
from math import isnan

from airq_core.export.markdown import format_markdown_table
from airq_core.forecasting import explanation as explanations
from airq_core.forecasting import scenario_comparison
from airq_core.forecasting.analogs import Analog
from airq_core.forecasting.explanation import FACTOR_LABELS, Explanation
from airq_core.forecasting.scenario_comparison import ScenarioComparison
from airq_core.i18n.translator import Translator


def format_contributions_markdown(_: Translator, explanation: Explanation) -> str:
    """Format a table of each day's contributions to the AQI, each day's sentence, and the caution."""
    factors = explanation.contributions.list_active_factors()
    rows = [[_("Day"), "AQI", *(_.render(FACTOR_LABELS[factor]) for factor in factors)]]
    sentences = []
    for day in explanation.days:
        parts = explanation.contributions.get_rounded_aqi_parts(day)
        cells = [format(parts[factor], "d" if factor == "baseline" else "+d") for factor in factors]
        rows.append([f"{day:%Y-%m-%d}", str(sum(parts.values())), *cells])
        sentences.append(f"- {day:%m-%d}: {_.render(explanation.describe_day(day) or '')}")
    return "\n\n".join([format_markdown_table(rows), "\n".join(sentences), _.render(explanations.CAUTION)])


def format_analogs_markdown(_: Translator, analogs: Sequence[Analog]) -> str:
    """Format a heading and a numbered list of `analogs`, each with what followed and its daily AQI."""
    lines = []
    for rank, analog in enumerate(analogs, 1):
        values = ", ".join("—" if aqi is None else str(aqi) for aqi in analog.aqi)
        lines.append(f"{rank}. {analog.describe_outcome(_.language)}\n   AQI: {values}")
    body = "\n".join(lines) or _("Too few earlier days of this season are stored to find similar episodes.")
    return f"### {_('Similar episodes')}\n\n{body}"


def format_comparison_markdown(_: Translator, comparison: ScenarioComparison) -> str:
    """Format the sentence of `comparison`, a table of each day's mean AQI in both cases, and the caution."""
    rows = [[_("Day"), _("As issued"), _("Scenario"), _("Change")]]
    for day, issued, altered in zip(
        comparison.days, comparison.issued.mean_aqi, comparison.altered.mean_aqi, strict=True
    ):
        if not isnan(altered - issued):
            rows.append([f"{day:%Y-%m-%d}", f"{issued:.0f}", f"{altered:.0f}", f"{altered - issued:+.0f}"])
    return "\n\n".join(
        [_.render(comparison.sentence), format_markdown_table(rows), _.render(scenario_comparison.CAUTION)]
    )
