"""The values that the format readers extract from a grid, and the run that they belong to."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from airq_core.domain.variables import OBSERVED_WEATHER_SOURCE
from airq_core.tabular.schemas import TIME_DTYPE
from airq_core.tabular.time_text import BEIJING_UTC_OFFSET
from airq_core.tabular.units import convert_units

ONE_HOUR = np.timedelta64(3_600, "s")
# A later step belongs to a simulation of the past, which no forecast could have produced at its start.
MAX_LEAD = np.timedelta64(16, "D")
# A model with an adaptive time step writes each frame up to this long after its nominal time.
MAX_TIME_ERROR = np.timedelta64(4, "m")


class Run(NamedTuple):
    """One forecast of one source, or observed weather. Times are Beijing time."""

    source: str
    started_at: datetime | None = None  # the nominal start; None for observed weather
    written_at: datetime | None = None  # when the output became available, if the file states it
    member: int | None = None  # in an ensemble, whose control is 0

    @property
    def source_name(self) -> str:
        """The guidance source under which the run is stored."""
        return self.source if self.member is None else f"{self.source}-m{self.member:02d}"


OBSERVED_RUN = Run(OBSERVED_WEATHER_SOURCE)


@dataclass(frozen=True)
class Field:
    """Some steps of one quantity from one grid, at every site of an import."""

    run: Run
    quantity: str  # see `airq_core.tabular.model_variables`
    cell_km: float  # the grid's spacing, which identifies a nested domain
    times: NDArray  # [step] datetime64[s], Beijing time
    values: NDArray  # [step, site] float32 in the stored unit; NaN where missing or outside the grid
    # [step]: the start of the period that each value is summed over, or None for instantaneous values. A sum of
    # radiation is in Wh/m².
    period_starts: NDArray | None = None

    def select_steps(self, selection: NDArray) -> "Field":
        """Return the steps in `selection`, a mask or indices [step]."""
        period_starts = None if self.period_starts is None else self.period_starts[selection]
        return Field(
            self.run, self.quantity, self.cell_km, self.times[selection], self.values[selection], period_starts
        )


def convert_from_utc(times: ArrayLike) -> NDArray:
    """Convert UTC `times` to Beijing time as datetime64[s]. A time just after or before an hour becomes that hour."""
    beijing_times = np.asarray(times, TIME_DTYPE) + BEIJING_UTC_OFFSET * ONE_HOUR
    hours = (beijing_times + ONE_HOUR // 2).astype("M8[h]").astype(TIME_DTYPE)
    return np.where(np.abs(beijing_times - hours) <= MAX_TIME_ERROR, hours, beijing_times)


def convert_samples(samples: NDArray, quantity: str, unit: str) -> NDArray:
    """Convert `samples` from `unit` to float32 in the stored unit. Radiant energy becomes Wh/m², and a rate mm/h."""
    return convert_units(samples, quantity, unit).astype(np.float32)
