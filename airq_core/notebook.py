"""Read an installation from a notebook: observations, forecasts and fits as DataFrames, and a plot."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pandas as pd

from airq_core import clock
from airq_core.domain.variables import EVERY_CITY, LABELS, RESOLUTIONS, UNITS, VARIABLES, Resolution
from airq_core.errors import UsageError
from airq_core.export.forecasts import build_issue_table
from airq_core.export.observations import OBSERVATION_HEADER, iter_observation_tables
from airq_core.forecasting.loading import load_ensemble, load_ensemble_history
from airq_core.forecasting.members import Ensemble
from airq_core.history import CitiesLike, History
from airq_core.models.contract import Model
from airq_core.models.registry import model_class
from airq_core.settings.root import load_settings
from airq_core.store.database import Database
from airq_core.store.history import load_history
from airq_core.store.issues import find_newest_issues
from airq_core.store.watched_places import load_gazetteer, resolve_selected_cities
from airq_core.tabular.schemas import TimeLike, convert_time

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOTTED_PAST = {"hourly": 3 * clock.DAY, "daily": 10 * clock.DAY}


class Installation:
    """The settings and database of one installation, opened for reading.

    In every method, `cities` is a place, province or group, or a list of them, and defaults to the watched cities.
    Times are text, dates or datetimes, in Beijing time unless they have a zone. `as_of` defaults to the present.

    Args:
        home: The directory of `airq.toml`. The default is that of the `airq` command: `AIRQ_HOME`.

    Raises:
        NoStoreError: The installation has no database.
    """

    def __init__(self, home: str | PathLike[str] | None = None) -> None:
        self.settings = load_settings(None if home is None else Path(home).expanduser().absolute())
        self.database = Database(self.settings.database, create=False, home=self.settings.home)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections to the database."""
        self.database.close()

    def get_observations(
        self,
        cities: CitiesLike | None = None,
        resolution: Resolution = "daily",
        start: TimeLike | None = None,
        end: TimeLike | None = None,
    ) -> pd.DataFrame:
        """Return the observations from `start` to `end`, inclusive, with the columns of `airq export observations`."""
        _validate_choice("resolution", resolution, RESOLUTIONS)
        names = self._resolve_cities(cities)
        first = None if start is None else convert_time(start)
        last = None if end is None else convert_time(end)
        tables: list[pd.DataFrame] = []
        with self.database.read() as connection:
            for name in names:
                tables += iter_observation_tables(connection, name, [resolution], clock.now(), first, last)
        return _concatenate(tables) if tables else pd.DataFrame(columns=OBSERVATION_HEADER)

    def get_forecast(
        self, cities: CitiesLike | None = None, resolution: Resolution = "daily", as_of: TimeLike | None = None
    ) -> pd.DataFrame:
        """Return the published forecast that stood at `as_of`, with the columns of `airq export forecasts`.

        A city without one has no rows. Raise UsageError if no city has one.
        """
        _validate_choice("resolution", resolution, RESOLUTIONS)
        names = self._resolve_cities(cities)
        time = _convert_as_of(as_of)
        with self.database.read() as connection:
            issues = find_newest_issues(connection, resolution, time, names)
            tables = [build_issue_table([issues[name]]) for name in names if name in issues]
        if not tables:
            raise UsageError(
                f"No {resolution} forecast for {', '.join(names)} was published by {time:%Y-%m-%d %H:%M}. "
                f"Run `airq run {resolution}`."
            )
        return _concatenate(tables)

    def load_history(self, cities: CitiesLike | None = None, days: int = 400, as_of: TimeLike | None = None) -> History:
        """Load the `days` days of observations and guidance before `as_of`, for `cities` and every other city."""
        names = self._resolve_cities(cities)
        with self.database.read() as connection:
            return load_history(connection, _convert_as_of(as_of), days, names, include_other_cities=True)

    def load_model(self, name: str = "regional", city: str | None = None, as_of: TimeLike | None = None) -> Model:
        """Load the fit of the model `name` that was in service at `as_of`. A single-city model needs `city`.

        Raises:
            UsageError: There is no such model, or no fit of it is in service.
        """
        is_shared = model_class(name).is_shared
        if not is_shared and city is None:
            raise UsageError(f"Each city has its own {name} fit. Pass city.")
        fit_city = EVERY_CITY if is_shared or city is None else self._resolve_city(city)
        time = _convert_as_of(as_of)
        with self.database.read() as connection:
            ensemble, _ = load_ensemble(connection, self.settings.models, [name], [fit_city], time, "daily")
        if model := ensemble.models.get((name, fit_city)):
            return model
        skip = ensemble.skipped.get((name, fit_city))
        advice = skip.reason if skip else "Run `airq run train`."
        raise UsageError(f"No {name} fit is in service at {time:%Y-%m-%d %H:%M}. {advice}")

    def run_model(
        self,
        cities: CitiesLike | None = None,
        resolution: Resolution = "daily",
        as_of: TimeLike | None = None,
        name: str = "regional",
    ) -> pd.DataFrame:
        """Forecast from the origin `as_of` with the fit of the model `name` that was then in service. Store nothing."""
        names = self._resolve_cities(cities)
        origin = clock.floor_hour(_convert_as_of(as_of))
        city_batches = [names] if model_class(name).is_shared else [[city] for city in names]
        tables = []
        for batch in city_batches:
            model = self.load_model(name, batch[0], origin)
            with self.database.read() as connection:
                history = load_ensemble_history(
                    connection, Ensemble([name], {(name, model.city_): model}, {}, {}), batch, origin
                )
            tables.append(model.update(history).forecast(history, batch, origin, resolution))
        return _concatenate(tables)

    def plot_forecast(
        self,
        city: str,
        variable: str = "aqi",
        resolution: Resolution = "daily",
        as_of: TimeLike | None = None,
        axes: "Axes | None" = None,
    ) -> "Axes":
        """Plot the published forecast of `variable` with its 80% range, beside what was observed. Return the axes.

        Observations after the origin are drawn too, as far as they are stored. `axes` defaults to a new figure's.
        """
        import matplotlib.dates
        import matplotlib.pyplot

        _validate_choice("variable", variable, VARIABLES)
        place = load_gazetteer(self.database, self.settings).find_place(city)
        table = self.get_forecast(place.name, resolution, as_of)
        forecast = table[table["variable"] == variable]
        origin = table["origin"].iloc[0]
        observed = self.get_observations(
            place.name, resolution, origin - PLOTTED_PAST[resolution], table["valid_at"].max()
        )

        axes = axes or matplotlib.pyplot.figure(figsize=(9, 4), layout="constrained").add_subplot()
        axes.fill_between(forecast["valid_at"], forecast["q10"], forecast["q90"], alpha=0.25, label="80% range")
        axes.plot(forecast["valid_at"], forecast["value"], label="Forecast")
        axes.plot(observed["observed_at"], observed[variable].astype(float), ".-", color="black", label="Observed")
        # Matplotlib's default font has no Chinese glyphs.
        axes.set_title(f"{place.get_display_name('en')}, from {origin:%Y-%m-%d %H:%M}")
        axes.set_ylabel(f"{LABELS[variable]} {UNITS.get(variable, '')}".strip())
        axes.set_ylim(bottom=0)
        axes.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
        axes.legend()
        return axes

    def _resolve_cities(self, cities: CitiesLike | None) -> list[str]:
        """Return the canonical names of `cities`, or those of the watched cities."""
        names = [cities] if isinstance(cities, str | int) else cities or []
        return resolve_selected_cities(self.database, self.settings, [str(name) for name in names])

    def _resolve_city(self, city: str) -> str:
        return load_gazetteer(self.database, self.settings).find_place(city).name


def _convert_as_of(as_of: TimeLike | None) -> datetime:
    return clock.now() if as_of is None else convert_time(as_of)


def _validate_choice(parameter: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UsageError(f"{parameter} is {value!r}. Choose from {', '.join(choices)}.")


def _concatenate(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables` under a new index, with categorical columns as plain text."""
    table = pd.concat(tables, ignore_index=True)
    return table.astype(dict.fromkeys(table.select_dtypes("category"), "str"))
