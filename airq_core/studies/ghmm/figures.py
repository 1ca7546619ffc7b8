"""Plot the GHMM study's figures."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from matplotlib.figure import Figure

from airq_core.aqi.index import compute_primary_mask
from airq_core.domain.variables import LABELS, POLLUTANTS, UNITS, VARIABLES
from airq_core.studies.ghmm.experiments import GhmmExperiments
from airq_core.studies.ghmm.tables import build_series_table
from airq_core.studies.report import create_figure, format_date_axis

AXIS_LABELS = {LABELS[name]: f"{LABELS[name]} ({UNITS[name]})" for name in POLLUTANTS}
HISTOGRAMS_PER_ROW = 4


def plot_histograms(experiments: GhmmExperiments) -> Figure:
    """Plot a histogram of the daily AQI, of each concentration and of each usable emission."""
    table = build_series_table(experiments)
    row_count = ceil(table.shape[1] / HISTOGRAMS_PER_ROW)
    figure, axes = create_figure(row_count, HISTOGRAMS_PER_ROW, height=2 * row_count)
    for ax, (name, values) in zip(axes.flat, table.items(), strict=False):
        ax.hist(values.dropna(), bins=30)
        ax.set(xlabel=AXIS_LABELS.get(name, name), ylabel="Days")
    for ax in axes.flat[table.shape[1] :]:
        ax.set_visible(False)
    return figure


def plot_trends(experiments: GhmmExperiments) -> Figure:
    """Plot the daily AQI and each concentration over time, with the test period shaded."""
    figure, axes = create_figure(len(VARIABLES), height=8, sharex=True)
    for ax, (name, values) in zip(axes, build_series_table(experiments).items(), strict=False):
        ax.plot(values, linewidth=0.7)
        ax.axvspan(experiments.request.test_start, experiments.request.end, color="#e69f00", alpha=0.2)
        ax.set_ylabel(AXIS_LABELS.get(name, name).replace(" ", "\n"))
    return figure


def plot_correlation_matrix(experiments: GhmmExperiments) -> Figure:
    """Plot a heat map of Pearson's r between the sub-indices and the AQI."""
    matrix = experiments.indices.corr().to_numpy()
    figure, ax = create_figure(height=3.8)
    image = ax.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto")
    figure.colorbar(image, label="Pearson's r")
    for (row, column), value in np.ndenumerate(matrix):
        ax.text(column, row, f"{value:.2f}", ha="center", va="center", color="white" if abs(value) > 0.6 else "black")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(range(len(VARIABLES)), [LABELS[name] for name in VARIABLES])
    ax.grid(False)
    return figure


def plot_forecasts(experiments: GhmmExperiments, names: Sequence[str]) -> Figure:
    """Plot the observed AQI on the test days, and the forecasts of the models in `names`."""
    figure, ax = create_figure(height=3.8)
    ax.plot(experiments.observed["aqi"], "o-", color="black", markersize=3, label="Observed")
    for name in names:
        ax.plot(experiments.forecasts[name], linewidth=1.2, label=name)
    ax.set(ylabel="AQI", ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return format_date_axis(figure)


def plot_primary_pollutants(experiments: GhmmExperiments) -> Figure:
    """Plot a marker for each primary pollutant of each test day."""
    is_primary = compute_primary_mask(experiments.observed[list(POLLUTANTS)].to_numpy())
    day_indices, pollutant_indices = np.nonzero(is_primary)
    figure, ax = create_figure(height=2.2)
    ax.plot(experiments.observed.index[day_indices], pollutant_indices, "s")
    ax.set_yticks(range(len(POLLUTANTS)), [LABELS[name] for name in POLLUTANTS])
    ax.set_ylim(-0.5, len(POLLUTANTS) - 0.5)
    return format_date_axis(figure)
