"""Plot the POA–VMD–LSTM study's figures, which correspond to the paper's Figures 3 to 9."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from airq_core.numerics.vmd import decompose
from airq_core.studies.poa_vmd_lstm.experiment import CAUSAL, LEAKING, CityResult
from airq_core.studies.poa_vmd_lstm.published import BP, ELM, LSTM, POA, VMD, WOA
from airq_core.studies.report import COLOURS, PERSISTENCE, create_figure, format_date_axis, to_ascii_name

MODEL_COLOURS = dict(zip((POA, WOA, VMD, LSTM, ELM, BP, PERSISTENCE), COLOURS, strict=False))
PLOTTED_MODELS = (PERSISTENCE, BP, ELM, LSTM, VMD, POA)


def plot_series(results: Sequence[CityResult]) -> Figure:
    """Plot each city's hourly PM2.5, with the test hours shaded."""
    figure, axes = create_figure(len(results), height=0.6 + 1.4 * len(results), sharex=True, squeeze=False)
    for [ax], result in zip(axes, results, strict=True):
        ax.plot(result.observed, linewidth=0.8)
        ax.axvspan(*result.test_observations.index[[0, -1]], color="grey", alpha=0.2)
        ax.set_ylabel(f"{to_ascii_name(result.city)}\nµg/m³")
    return format_date_axis(figure)


def plot_convergence(results: Sequence[CityResult]) -> Figure:
    """Plot each search's best entropy, mode count and penalty by round, under the leaking protocol, by city."""
    figure, axes = create_figure(len(results), 3, height=0.8 + 1.7 * len(results), sharex=True, squeeze=False)
    for row_axes, result in zip(axes, results, strict=True):
        for model, tuning in result.tunings[LEAKING].items():
            for ax, values in zip(row_axes, [tuning.progress.costs, *tuning.progress.points.T], strict=True):
                ax.plot(values, drawstyle="steps-post", color=MODEL_COLOURS[model], label=model[:3])
        row_axes[0].set_ylabel(to_ascii_name(result.city))
        row_axes[0].ticklabel_format(useOffset=False)
        row_axes[1].set_ylim(1, 16)
    for top_ax, bottom_ax, title in zip(axes[0], axes[-1], ("Envelope entropy", "Modes, k", "Penalty, α"), strict=True):
        top_ax.set_title(title)
        bottom_ax.set_xlabel("Round")
        bottom_ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes[0, 0].legend(frameon=False)
    return figure


def plot_modes(result: CityResult) -> Figure:
    """Plot the VMD modes and the residual of a city's whole series, with the parameters of its pelican search."""
    tuning = result.tunings[LEAKING][POA]
    decomposition = decompose(result.observed.ffill(), tuning.modes, tuning.alpha)
    figure, axes = create_figure(tuning.modes + 1, height=1.4 + 0.7 * tuning.modes, sharex=True)
    names = [*(f"Mode {index + 1}" for index in range(tuning.modes)), "Residual"]
    for ax, name, values in zip(axes, names, [*decomposition.modes, decomposition.residual], strict=True):
        ax.plot(result.observed.index, values, linewidth=0.6)
        ax.set_ylabel(name, rotation=0, horizontalalignment="right")
    figure.align_ylabels()
    return format_date_axis(figure)


def plot_scatter(results: Sequence[CityResult], protocol: str) -> Figure:
    """Plot forecast against observed PM2.5 under `protocol`, with a row for each city and a column for each model."""
    figure, axes = create_figure(
        len(results), len(PLOTTED_MODELS), 0.7 + 1.7 * len(results), sharey="row", squeeze=False
    )
    for row_axes, result in zip(axes, results, strict=True):
        for ax, model in zip(row_axes, PLOTTED_MODELS, strict=True):
            ax.axline((0, 0), slope=1, color="black", linewidth=0.6)
            ax.scatter(result.test_observations, result.forecasts[protocol][model], s=5, color=MODEL_COLOURS[model])
        row_axes[0].set_ylabel(f"{to_ascii_name(result.city)}\nforecast")
    for ax, model in zip(axes[0], PLOTTED_MODELS, strict=True):
        ax.set_title(model, fontsize="medium")
    figure.supxlabel("Observed, µg/m³", fontsize="medium")
    return figure


def plot_errors(results: Sequence[CityResult], protocol: str) -> Figure:
    """Plot each model's error (forecast minus observed) over the test hours under `protocol`, by city."""
    figure, axes = create_figure(len(results), height=0.9 + 1.7 * len(results), sharex=True, squeeze=False)
    for [ax], result in zip(axes, results, strict=True):
        for model in PLOTTED_MODELS:
            error = result.forecasts[protocol][model] - result.test_observations
            ax.plot(error, color=MODEL_COLOURS[model], linewidth=1.6 if model == POA else 0.7, label=model)
        ax.set_ylabel(f"{to_ascii_name(result.city)}\nµg/m³")
    figure.legend(handles=axes[0, 0].lines, loc="outside upper center", ncols=len(PLOTTED_MODELS), frameon=False)
    return format_date_axis(figure)


def plot_search_comparison(result: CityResult) -> Figure:
    """Plot a city's test observations with the whale-tuned and pelican-tuned forecasts, under each protocol."""
    figure, axes = create_figure(2, height=4.6, sharex=True, sharey=True)
    for ax, protocol in zip(axes, (LEAKING, CAUSAL), strict=True):
        ax.plot(result.test_observations, ".", color="black", markersize=3, label="Observed")
        for model in WOA, POA:
            forecast = result.forecasts[protocol][model]
            ax.plot(result.test_observations.index, forecast, color=MODEL_COLOURS[model], linewidth=1, label=model)
        ax.set_ylabel(f"{protocol.capitalize()}\nµg/m³")
    figure.legend(handles=axes[0].lines, loc="outside upper center", ncols=3, frameon=False)
    return format_date_axis(figure)
