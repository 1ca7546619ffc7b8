"""Define the Prophet–LSTM study and assemble its report."""

import pandas as pd

from airq_core.domain.variables import LABELS, POLLUTANTS
from airq_core.history import History
from airq_core.studies.lstm import BATCH_SIZE, LSTM_UNITS, TIME_STEP
from airq_core.studies.prophet_lstm import figures, published, tables
from airq_core.studies.prophet_lstm.experiment import CityExperiment, run_experiment
from airq_core.studies.prophet_lstm.published import GRID, PAPER_REQUEST, PSO
from airq_core.studies.prophet_lstm.recipe import RecipeSize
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
from airq_core.verification.scores import mae

FULL_SIZE = RecipeSize(
    epochs=20,
    repeats=3,
    changepoint_ranges=tuple(tenths / 10 for tenths in range(1, 11)),
    lstm_shapes=tuple(published.SENSITIVITY),
)
QUICK_SIZE = RecipeSize(epochs=4, repeats=1, changepoint_ranges=(0.5, 0.9), lstm_shapes=((TIME_STEP, BATCH_SIZE),))
QUICK_RUN_NOTES = (
    f"The paper's LSTMs train for {QUICK_SIZE.epochs} epochs instead of {FULL_SIZE.epochs}, and are not repeated.",
    f"The changepoint search tries {len(QUICK_SIZE.changepoint_ranges)} ranges "
    f"instead of {len(FULL_SIZE.changepoint_ranges)}.",
    "Table 1b has only the paper's chosen row.",
    "The service's model is not run on other years.",
)


def run_study(history: History, request: StudyRequest) -> Report:
    """Run the Prophet–LSTM experiment for each city in `request`, and return the report."""
    size = QUICK_SIZE if request.quick else FULL_SIZE
    experiments = [run_experiment(history, city, request, size) for city in request.cities]
    summary = [finding for experiment in experiments for finding in _summarize_city(experiment)]
    if _has_paper_test_set(request):
        summary.append(_compare_with_published_scores(experiments[0]))
    else:
        summary.append("The published numbers are for Wuhan, 2021-01-01 to 2021-05-03, and so are not comparable.")
    return Report(
        title="Prophet–LSTM: daily concentrations",
        summary=summary,
        sections=merge_city_sections({experiment.city: _build_sections(experiment) for experiment in experiments}),
        settings=_describe_settings(size),
        quick_run_notes=QUICK_RUN_NOTES if request.quick else (),
    )


def _has_paper_test_set(request: StudyRequest) -> bool:
    """Return whether `request` has the paper's city and test period."""
    paper = PAPER_REQUEST
    return (request.cities, request.test_start, request.end) == (paper.cities, paper.test_start, paper.end)


def _describe_settings(size: RecipeSize) -> dict[str, str]:
    """Describe the models' configurations for the report's list of settings."""
    return {
        "Forecast": "The next day, from whole days up to the one before. CO is in mg/m³, the rest in µg/m³.",
        "Validation": "The last 20% of training, forecast by models fitted without it.",
        "The paper's LSTM": f"{LSTM_UNITS} units, time step {TIME_STEP}, batch size {BATCH_SIZE}, "
        f"{size.epochs} epochs. Runs averaged for PM2.5 scores: {size.repeats}.",
        "The paper's Prophet": "Its defaults with Chinese holidays. Changepoint ranges "
        f"{', '.join(map(str, size.changepoint_ranges))}; then a logistic trend at the best of them.",
        SERVICE: "prophet-lstm with its default settings, fitted once before the test period.",
    }


def _compute_test_maes(experiment: CityExperiment) -> pd.DataFrame:
    """Compute the test MAE, with a row for each model and a column for each pollutant."""
    return pd.DataFrame({name: experiment.compute_scores(name, experiment.test_rows, mae) for name in POLLUTANTS})


def _summarize_city(experiment: CityExperiment) -> list[str]:
    """Return two findings: the main models' PM2.5 MAE, and on how many pollutants they beat persistence."""
    maes = _compute_test_maes(experiment)
    win_counts = (maes < maes.loc[PERSISTENCE]).sum(axis=1)
    pm25_mae = maes["pm25"]
    day_count = experiment.observed["pm25"][experiment.test_rows].count()
    return [
        f"{experiment.city}, next-day PM2.5 MAE on {day_count} days: {pm25_mae[PSO]:.2f} by the paper's recipe, "
        f"{pm25_mae[SERVICE]:.2f} by the service's model and {pm25_mae[PERSISTENCE]:.2f} by persistence.",
        f"The recipe beats persistence on {win_counts[PSO]} of the six pollutants, and the service's model on "
        f"{win_counts[SERVICE]}. Weights from a grid in place of PSO give {pm25_mae[GRID]:.2f} on PM2.5.",
    ]


def _compare_with_published_scores(experiment: CityExperiment) -> str:
    """State the pollutants on which persistence and the service's model beat the published MAE of the PSO hybrid."""
    published_maes = {pollutant: scores["MAE"][-1] for pollutant, scores in published.TEST_SCORES.items()}
    maes = _compute_test_maes(experiment)

    def format_wins(model: str) -> str:
        labels = [LABELS[name] for name in POLLUTANTS if maes.loc[model, name] < published_maes[name]]
        return ", ".join(labels) or "no pollutant"

    return (
        f"The paper reports {published_maes['pm25']:.2f} on PM2.5, from a copy of the data with all 123 test days. "
        f"Persistence beats its figures on {format_wins(PERSISTENCE)}; "
        f"the service's model beats them on {format_wins(SERVICE)}."
    )


def _build_sections(experiment: CityExperiment) -> list[Section]:
    """Build one city's sections, in the report's order."""
    return [
        _build_pm25_section(experiment),
        _build_pollutant_section(experiment),
        _build_validation_section(experiment),
        _build_service_section(experiment),
        _build_data_section(experiment),
    ]


def _build_pm25_section(experiment: CityExperiment) -> Section:
    """Build the section with the errors, forecasts and significance tests for PM2.5."""
    first_run = experiment.recipe_results["pm25"].runs[0].assign(Observed=experiment.observed["pm25"])
    forecast_table = first_run[experiment.test_rows].reset_index(names="Day")
    parts: list[SectionPart] = [
        Table("table-2", "Table 2. Errors on PM2.5.", tables.build_pm25_score_table(experiment)),
        Chart("forecasts", "Figure 3b. Next-day forecasts.", figures.plot_forecasts(experiment)),
        Table("forecasts", "The same forecasts, day by day:", forecast_table, show_in_page=False),
        Table(
            "table-3",
            "Table 3. Diebold–Mariano tests on absolute errors. A negative statistic favours the first model.",
            tables.build_significance_table(experiment),
        ),
    ]
    return Section("PM2.5", parts)


def _build_pollutant_section(experiment: CityExperiment) -> Section:
    """Build the section with the test errors and gains for all six pollutants."""
    parts: list[SectionPart] = [
        Table("table-4-mae", "Table 4. MAE in the test period.", tables.build_pollutant_score_table(experiment, "MAE")),
        Chart("errors", "Figures 4 and 5. Our MAE in the test period.", figures.plot_errors(experiment)),
        Table(
            "table-4-rmse", "Table 4. RMSE in the test period.", tables.build_pollutant_score_table(experiment, "RMSE")
        ),
        Table("table-5", "Table 5. The PSO hybrid's gain, in percent.", tables.build_gain_table(experiment)),
    ]
    return Section("All six pollutants", parts)


def _build_validation_section(experiment: CityExperiment) -> Section:
    """Build the section with the hyperparameter searches and their results."""
    sensitivity = tables.build_sensitivity_table(experiment)
    search_caption = f"Prophet on PM2.5, the best first. The paper chose a range of {published.CHANGEPOINT_RANGE}."
    parts = [
        Table("table-1b", "Table 1b. The LSTM's validation errors on PM2.5.", sensitivity),
        Table("changepoints", search_caption, experiment.recipe_results["pm25"].prophet_search),
        Table("choices", "What validation chose for each pollutant.", tables.build_choice_table(experiment)),
    ]
    return Section("Choices on validation", parts)


def _build_service_section(experiment: CityExperiment) -> Section:
    """Build the section with the errors of the service's model by lead and, in a full run, by year."""
    parts: list[SectionPart] = [
        "The service's model learns logarithms of all six pollutants together, as departures from their recent "
        "level, and forecasts six days at once. Lead 0 is the paper's next day.",
        Table("leads", "MAE in the test period, by lead.", tables.build_lead_table(experiment.backtest)),
    ]
    if experiment.backtests_by_year:
        caption = "Next-day MAE in earlier years, each fitted once on the days before it."
        parts.append(Table("years", caption, tables.build_year_table(experiment.backtests_by_year)))
    return Section("The service's model", parts)


def _build_data_section(experiment: CityExperiment) -> Section:
    """Build the section with the observations' monthly means and statistics."""
    parts: list[SectionPart] = [
        Chart("monthly-means", "Figure 3a. Monthly means.", figures.plot_monthly_means(experiment)),
        Table("table-6", "Table 6. The training period's statistics.", tables.build_statistics_table(experiment)),
    ]
    return Section("The data", parts)


STUDY = Study(
    paper_request=PAPER_REQUEST,
    resolution="daily",
    variables=POLLUTANTS,
    minimum_days=120,
    required_data="the city's daily table (such as aqistudy's 武汉.csv) or the national archive's files",
    run=run_study,
)
