"""Define the GHMM study and assemble its report.

The paper's Zibo data is not public, so the default is the neighbouring city of Jinan, one year earlier.
"""

from collections.abc import Sequence
from datetime import datetime

import pandas as pd

from airq_core.domain.variables import POLLUTANTS
from airq_core.history import History
from airq_core.models.ghmm.predictor import MAX_INPUT_COUNT, STATE_COUNTS
from airq_core.models.ghmm_forest import VALIDATION_DAYS
from airq_core.settings.models import GhmmSettings
from airq_core.studies.ghmm import comparators, figures, tables
from airq_core.studies.ghmm.experiments import (
    DIRECT,
    DIRECT_WITH_EMISSIONS,
    FOREST,
    FUSED,
    INDIRECT,
    INDIRECT_WITH_EMISSIONS,
    LSTM_EPOCHS,
    QUICK_EPOCHS,
    QUICK_INPUTS,
    TRADITIONAL,
    GhmmExperiments,
    get_series_label,
)
from airq_core.studies.report import (
    PERSISTENCE,
    SERVICE,
    Chart,
    Report,
    Section,
    SectionPart,
    Table,
    merge_city_sections,
)
from airq_core.studies.study import Study, StudyRequest

QUICK_RUN_NOTES = (
    f"The search may add only {' and '.join(map(get_series_label, QUICK_INPUTS))} of the six sub-indices.",
    f"The LSTM trains for {QUICK_EPOCHS} epochs, not {LSTM_EPOCHS}.",
)
NO_EMISSIONS_WARNING = (
    "Experiments 3 and 4 were not run: no emissions are stored for these dates. "
    "Import a table of city, date, nox, so2, tsp and waste_gas to run them."
)
UPPER_BOUND_WARNING = (
    "The forest was given each day's observed weather, so its scores and the fusion's are an upper bound."
)
NO_WEATHER_WARNING = "The fusion was not run. Import the city's daily weather (such as daily_weather.csv) to run it."


def run_study(history: History, request: StudyRequest) -> Report:
    """Run the GHMM experiments for each city in `request`, and return the report."""
    summary: list[str] = []
    sections_by_city: dict[str, list[Section]] = {}
    for city in request.cities:
        experiments = GhmmExperiments(history, city, request)
        experiments.run_all()
        findings = [*_summarize_ghmm(experiments), _summarize_emissions(experiments), _summarize_fusion(experiments)]
        summary += [f"{city}: {finding}" for finding in findings]
        sections_by_city[city] = [
            _build_direct_section(experiments),
            Section("Experiment 2: the largest sub-index", [_build_sub_index_table(experiments, 3, INDIRECT)]),
            _build_emissions_section(experiments),
            _build_comparison_section(experiments),
            _build_fusion_section(experiments),
            _build_data_section(experiments),
        ]
    return Report(
        title="Improved GHMM and random forest: daily AQI",
        summary=summary,
        sections=merge_city_sections(sections_by_city),
        settings=_describe_settings(request),
        quick_run_notes=QUICK_RUN_NOTES if request.quick else (),
    )


def _describe_settings(request: StudyRequest) -> dict[str, str]:
    """Describe the models' configurations for the report's list of settings."""
    lstm_epochs = QUICK_EPOCHS if request.quick else LSTM_EPOCHS
    return {
        "Forecast": "The next day's AQI, from whole days up to the one before.",
        "The paper's numbers": "Those in its running text, for Zibo: gains and weights, but not its tables of errors.",
        "Improved GHMM": f"A rolling window as long as the training period; up to {GhmmSettings().matches} matches; "
        f"{STATE_COUNTS[0]} to {STATE_COUNTS[-1]} states and up to {MAX_INPUT_COUNT} inputs, "
        "chosen on the last quarter of training.",
        "Comparators": f"Fitted once. The traditional GHMM and the paper's matching ({comparators.MATCH_COUNT} days) "
        f"have {comparators.STATE_COUNT} states. ARIMA's orders are chosen by ADF and AIC. "
        f"The LSTM trains for {lstm_epochs} epochs.",
    }


def _score_models(experiments: GhmmExperiments, names: Sequence[str]) -> pd.DataFrame:
    """Return the accuracy table of the models in `names` and persistence, indexed by model."""
    return tables.build_accuracy_table(experiments, names).set_index("Model")


def _summarize_ghmm(experiments: GhmmExperiments) -> list[str]:
    """Return two findings: the direct GHMM's MAE against its comparators', and the indirect mode's change in MAE."""
    table = _score_models(experiments, [DIRECT, INDIRECT, TRADITIONAL, "ARIMA", "LSTM"])
    mae = table["MAE"]
    return [
        f"over {table['Days'].iloc[0]} days the improved GHMM's MAE is {mae[DIRECT]:.1f}, against "
        f"{mae[PERSISTENCE]:.1f} for persistence (p = {table.loc[DIRECT, 'p against persistence']:.2f}), "
        f"{mae[TRADITIONAL]:.1f} for the traditional GHMM, {mae['ARIMA']:.1f} for ARIMA "
        f"and {mae['LSTM']:.1f} for an LSTM.",
        f"the indirect mode's MAE is {mae[INDIRECT]:.1f}, a change of {mae[INDIRECT] / mae[DIRECT] - 1:+.0%}; "
        f"the paper reports -{tables.PUBLISHED_GAINS[INDIRECT][-1]:.0f}%.",
    ]


def _summarize_emissions(experiments: GhmmExperiments) -> str:
    """Return a finding with the MAE of experiments 3 and 4, or one that says why they were skipped."""
    if not experiments.emissions:
        return "experiments 3 and 4 were not run, for lack of emissions."
    mae = _score_models(experiments, [DIRECT_WITH_EMISSIONS, INDIRECT_WITH_EMISSIONS])["MAE"]
    return (
        f"with emissions the MAE is {mae[DIRECT_WITH_EMISSIONS]:.1f} direct "
        f"and {mae[INDIRECT_WITH_EMISSIONS]:.1f} indirect."
    )


def _summarize_fusion(experiments: GhmmExperiments) -> str:
    """Return a finding with the MAE of the forest and the fusion, or one that says why they were skipped."""
    if experiments.fusion_skip_reason:
        return "the fusion was not run, for lack of weather."
    mae = _score_models(experiments, [FOREST, FUSED])["MAE"]
    finding = f"the forest's MAE is {mae[FOREST]:.1f} and the fusion's {mae[FUSED]:.1f}."
    if not experiments.has_weather_forecasts:
        finding += " They use observed weather, so both are an upper bound on skill."
    return finding


def _build_accuracy_table(experiments: GhmmExperiments, table_number: int, caption: str, names: Sequence[str]) -> Table:
    """Build the paper's table `table_number`, with the scores of the models in `names`."""
    rows = tables.build_accuracy_table(experiments, names)
    return Table(f"table-{table_number}", f"Table {table_number}. {caption}", rows)


def _build_sub_index_table(experiments: GhmmExperiments, table_number: int, name: str) -> Table:
    """Build the paper's table `table_number`, with each sub-index's scores in the indirect experiment `name`."""
    caption = f"Table {table_number}. Each sub-index, with the inputs and states chosen for it."
    return Table(f"table-{table_number}", caption, tables.build_sub_index_accuracy_table(experiments, name))


def _build_direct_section(experiments: GhmmExperiments) -> Section:
    """Build the section that compares experiment 1 with the comparators."""
    state_count = len(experiments.models[DIRECT].predictors_[0].hmm.means)
    names = [DIRECT, *experiments.comparator_names]
    figure = figures.plot_forecasts(experiments, [DIRECT, TRADITIONAL, "ARIMA", "LSTM"])
    parts: list[SectionPart] = [
        f"The traversal chose {state_count} states.",
        _build_accuracy_table(experiments, 2, "The improved GHMM beside its comparators.", names),
        Chart("comparators", "Next-day AQI.", figure),
    ]
    return Section("Experiment 1: the AQI from its own past", parts)


def _build_emissions_section(experiments: GhmmExperiments) -> Section:
    """Build the section on experiments 3 and 4. Without emissions it holds only a warning."""
    title = "Experiments 3 and 4: emissions"
    if not experiments.emissions:
        return Section(title, [], NO_EMISSIONS_WARNING)
    names = [*experiments.single_emission_names, DIRECT_WITH_EMISSIONS]
    parts = [
        _build_accuracy_table(experiments, 4, "Each emission beside the AQI, and the search's choice.", names),
        _build_sub_index_table(experiments, 5, INDIRECT_WITH_EMISSIONS),
    ]
    return Section(title, parts)


def _build_comparison_section(experiments: GhmmExperiments) -> Section:
    """Build the section that compares the experiments with each other and with the service's model."""
    all_names = (DIRECT, INDIRECT, DIRECT_WITH_EMISSIONS, INDIRECT_WITH_EMISSIONS)
    names = [name for name in all_names if name in experiments.forecasts]
    accuracy_caption = "The experiments, and the service's model with its default settings."
    primary_figure = figures.plot_primary_pollutants(experiments)
    parts: list[SectionPart] = [
        _build_accuracy_table(experiments, 6, accuracy_caption, [*names, SERVICE]),
        Table("gains", "How much each error falls from experiment 1.", tables.build_gain_table(experiments)),
        Chart("experiments", "Figure 10. Next-day AQI in each experiment.", figures.plot_forecasts(experiments, names)),
        Chart("primary", "Figure 11. The primary pollutant of each test day.", primary_figure),
        Table("forecasts", "Every forecast.", tables.build_forecast_table(experiments), show_in_page=False),
    ]
    return Section("The experiments together", parts)


def _build_fusion_section(experiments: GhmmExperiments) -> Section:
    """Build the section on the fusion, with a warning if it was skipped or used observed weather."""
    if experiments.fusion_skip_reason:
        return Section("Fusion", [experiments.fusion_skip_reason], NO_WEATHER_WARNING)
    members = [experiments.fusion_member_name, FOREST]
    figure = figures.plot_forecasts(experiments, [*members, FUSED])
    parts: list[SectionPart] = [
        f"Our weights come from the {VALIDATION_DAYS} days before the test. The paper seems to use the test days.",
        _build_accuracy_table(experiments, 7, "The fusion.", [*members, *experiments.fusion_weights]),
        Table("weights", "Equations 6 and 7.", tables.build_weight_table(experiments)),
        Chart("fusion", "Figure 12. The members and their fusion.", figure),
    ]
    return Section("Fusion", parts, "" if experiments.has_weather_forecasts else UPPER_BOUND_WARNING)


def _build_data_section(experiments: GhmmExperiments) -> Section:
    """Build the section with the observations' statistics, distributions, time series and correlations."""
    statistics = tables.build_statistics_table(experiments)
    correlation_figure = figures.plot_correlation_matrix(experiments)
    parts: list[SectionPart] = [
        Table("table-1", "Table 1. Statistics. CO is in mg/m³, the rest in µg/m³.", statistics),
        Chart("histograms", "Figure 5. Histograms.", figures.plot_histograms(experiments)),
        Chart("trends", "Figure 6. Daily values, with the test period shaded.", figures.plot_trends(experiments)),
        Chart("correlation-matrix", "Figure 7. Correlations of the indices.", correlation_figure),
        Table("correlations", "Pearson's r beside the paper's.", tables.build_correlation_table(experiments)),
    ]
    return Section("The data", parts)


STUDY = Study(
    paper_request=StudyRequest(("济南",), datetime(2016, 1, 1), datetime(2018, 12, 1), datetime(2018, 12, 31)),
    resolution="daily",
    variables=POLLUTANTS,
    minimum_days=120,
    required_data="the city's daily table (such as aqistudy's 济南.csv) and, for the fusion, its daily weather",
    run=run_study,
)
