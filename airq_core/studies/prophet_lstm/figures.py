"""Plot the Prophet–LSTM study's figures, which correspond to the paper's Figures 3 to 5."""

import calendar

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from airq_core.domain.variables import LABELS, POLLUTANTS, UNITS
from airq_core.studies.prophet_lstm.experiment import CityExperiment
from airq_core.studies.prophet_lstm.published import LSTM, PROPHET, PSO, RESIDUAL
from airq_core.studies.report import COLOURS, SERVICE, create_figure, format_date_axis, to_ascii_name
from airq_core.verification.scores import mae


def plot_monthly_means(experiment: CityExperiment) -> Figure:
    """Plot the mean observed PM2.5 by month, with a line for each year."""
    series = experiment.observed["pm25"]
    means = series.groupby([series.index.month, series.index.year]).mean().unstack()
    figure, ax = create_figure()
    colours = colormaps["viridis"](np.linspace(0.9, 0, means.shape[1]))
    for year, colour in zip(means, colours, strict=True):
        ax.plot(means[year], marker="o", markersize=3, color=colour, label=year)
    ax.set_xticks(range(1, 13), calendar.month_abbr[1:])
    ax.set(title=to_ascii_name(experiment.city), ylabel=f"PM2.5 ({UNITS['pm25']})", ylim=(0, None))
    figure.legend(loc="outside right center", frameon=False)
    return figure


def plot_forecasts(experiment: CityExperiment) -> Figure:
    """Plot observed and forecast PM2.5 in the test period: the LSTM and Prophet above, and the hybrids below."""
    forecasts = experiment.recipe_results["pm25"].runs[0][experiment.test_rows]
    figure, axes = create_figure(2, height=6, sharex=True, sharey=True)
    for ax, models in zip(axes, [(LSTM, PROPHET), (PSO, RESIDUAL, SERVICE)], strict=True):
        ax.plot(experiment.observed["pm25"][experiment.test_rows], color="black", linewidth=1.6, label="Observed")
        for model in models:
            ax.plot(forecasts[model], color=COLOURS[forecasts.columns.get_loc(model)], linewidth=1.2, label=model)
        ax.set(ylabel=f"PM2.5 ({UNITS['pm25']})")
        ax.legend(ncols=4, frameon=False, loc="lower right", bbox_to_anchor=(1, 0.97))
    return format_date_axis(figure)


def plot_errors(experiment: CityExperiment) -> Figure:
    """Plot a bar chart of the models' test MAE for each pollutant."""
    figure, axes = create_figure(2, 3, height=5.2, sharey=True)
    for ax, pollutant in zip(axes.flat, POLLUTANTS, strict=True):
        scores = experiment.compute_scores(pollutant, experiment.test_rows, mae)
        bars = ax.barh(scores.index, scores, color=COLOURS)
        ax.bar_label(bars, fmt="%.3g", padding=3, fontsize=8)
        ax.set_title(f"{LABELS[pollutant]} ({UNITS[pollutant]})", fontsize=10)
        ax.margins(x=0.18)
    axes[0, 0].invert_yaxis()
    return figure
