"""Assemble the summary and the sections of the POA–VMD–LSTM study's report."""

from collections.abc import Sequence

from airq_core.studies.poa_vmd_lstm import figures, tables
from airq_core.studies.poa_vmd_lstm.experiment import CAUSAL, LEAKING, CityResult
from airq_core.studies.poa_vmd_lstm.published import LSTM, POA, TABLE_2
from airq_core.studies.report import PERSISTENCE, SERVICE, Chart, Section, SectionPart, Table

CAUSAL_INTRODUCTION = (
    "The search and the centre frequencies come from the training hours. Each hour's modes come from the window "
    "that ends there, in training too. What the modes leave over has an LSTM of its own. The service's model is "
    "fitted on the same hours of one city, and gives 72 leads, of which this is the first. The paper's columns "
    "come from its own protocol."
)
LEAKING_INTRODUCTION = (
    "BP, ELM, LSTM and persistence use no modes, so their rows are the same under both protocols. In 7 of the 15 "
    "rows of the paper's Table 2, RMSE is below MAE, which no set of errors can give."
)
LEAKING_WARNING = (
    "The VMD rows are not forecasts. The whole series is decomposed before it is split, so each of their inputs "
    "already holds the hour that it is asked for. No service could reach these scores."
)


def build_summary(results: Sequence[CityResult], include_published: bool) -> list[str]:
    """Return a finding with each city's MAEs, and one that counts the cities where POA–VMD–LSTM beats its baselines."""
    findings = [_summarize_city(result, include_published) for result in results]
    findings.append(
        f"{POA} beats a plain LSTM in {_count_wins(results, LEAKING, LSTM)} of {len(results)} cities with the leak. "
        f"Without it, it beats that LSTM in {_count_wins(results, CAUSAL, LSTM)} "
        f"and persistence in {_count_wins(results, CAUSAL, PERSISTENCE)}."
    )
    return findings


def _summarize_city(result: CityResult, include_published: bool) -> str:
    """State the MAE of POA–VMD–LSTM under both protocols, of persistence and of the service's model in one city."""
    published = TABLE_2.get((result.city, POA)) if include_published else None
    published_note = f" (the paper: {published[0]:.2f})" if published else ""
    return (
        f"{result.city}, one-hour MAE in µg/m³ over {result.test_observations.count()} hours: "
        f"{POA} has {_compute_mae(result, LEAKING, POA):.2f} when the future leaks in{published_note} "
        f"and {_compute_mae(result, CAUSAL, POA):.2f} from the past alone. "
        f"Persistence has {_compute_mae(result, CAUSAL, PERSISTENCE):.2f}, "
        f"and the service's model {_compute_mae(result, CAUSAL, SERVICE):.2f}."
    )


def _count_wins(results: Sequence[CityResult], protocol: str, baseline: str) -> int:
    """Count the cities in which POA–VMD–LSTM has a lower MAE than the model `baseline` under `protocol`."""
    return sum(_compute_mae(result, protocol, POA) < _compute_mae(result, protocol, baseline) for result in results)


def _compute_mae(result: CityResult, protocol: str, model: str) -> float:
    """Compute the test MAE of `model` under `protocol`, in µg/m³."""
    return tables.compute_metrics(result, protocol, model)[0]


def build_sections(results: Sequence[CityResult], include_published: bool) -> list[Section]:
    """Build the sections on the data, each protocol and the searches. `include_published` adds the paper's values."""
    causal_parts: list[SectionPart] = [CAUSAL_INTRODUCTION, *_build_result_parts(results, CAUSAL, include_published)]
    leaking_parts: list[SectionPart] = [LEAKING_INTRODUCTION, *_build_result_parts(results, LEAKING, include_published)]
    return [
        _build_data_section(results),
        Section("The honest protocol", causal_parts),
        Section("The paper's protocol, which leaks the future", leaking_parts, LEAKING_WARNING),
        _build_search_section(results, include_published),
    ]


def _build_data_section(results: Sequence[CityResult]) -> Section:
    """Build the section with the observed series and the table of every forecast."""
    series_figure = figures.plot_series(results)
    forecast_table = tables.build_forecast_table(results)
    parts: list[SectionPart] = [
        "A missing hour takes the value before it, and is never scored.",
        Chart("series", "Hourly PM2.5, with the test hours shaded (the paper's Figure 3).", series_figure),
        Table("forecasts", "Every forecast, beside its observation.", forecast_table, show_in_page=False),
    ]
    return Section("The data", parts)


def _build_search_section(results: Sequence[CityResult], include_published: bool) -> Section:
    """Build the section on the VMD parameter searches, with the first city's modes and forecasts."""
    city = results[0].city
    modes_figure = figures.plot_modes(results[0])
    parts: list[SectionPart] = [
        "Each search minimises the envelope entropy of the sparsest mode. As in the paper, the whales are tried on "
        "the first city only.",
        Table("searches", "The modes k and penalty α chosen.", tables.build_search_table(results, include_published)),
        Chart("convergence", "The best so far, on the whole series (Figure 4).", figures.plot_convergence(results)),
        Chart("modes", f"The modes of the whole series in {city}, in µg/m³ (Figure 5).", modes_figure),
        Chart("pelicans-and-whales", f"Forecasts for {city} (Figure 9).", figures.plot_search_comparison(results[0])),
    ]
    return Section("The search and the modes", parts)


def _build_result_parts(results: Sequence[CityResult], protocol: str, include_published: bool) -> list[Table | Chart]:
    """Build Tables 2 and 3 and Figures 6 and 7 for `protocol`."""
    return [
        Table(
            f"table-2-{protocol}",
            f"Table 2, {protocol}: errors in µg/m³. p is Diebold and Mariano's, two-sided, on absolute errors.",
            tables.build_accuracy_table(results, protocol, include_published),
        ),
        Table(
            f"table-3-{protocol}",
            f"Table 3, {protocol}: the improvement in each measure, in percent. Below zero is worse.",
            tables.build_improvement_table(results, protocol, include_published),
        ),
        Chart(
            f"scatter-{protocol}",
            f"Forecast and observed, {protocol} (Figure 6).",
            figures.plot_scatter(results, protocol),
        ),
        Chart(
            f"errors-{protocol}",
            f"Forecast minus observed, {protocol} (Figure 7).",
            figures.plot_errors(results, protocol),
        ),
    ]
