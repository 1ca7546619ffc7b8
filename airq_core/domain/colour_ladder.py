"""The conditions for yellow, orange and red warnings. To change a colour's default rule, edit `DEFAULT_LADDER`.

A user overrides the default with `ladder` in an `[[alerts.rules]]` table. `airq_core.forecasting.colours` evaluates a
ladder on a forecast, and `airq_core.alerts.colour_rule` holds the probabilities at which a colour fires.
"""

from pydantic import BaseModel, ConfigDict, Field

from airq_core.domain.variables import Colour


class LadderStep(BaseModel):
    """One condition that is sufficient for `colour`. It is both a setting and part of a stored `Finding`."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    colour: Colour
    over: int = Field(gt=0, description="The daily AQI to pass...")
    days: int = Field(ge=1, le=7, description="...on this many days in a row...")
    peak_over: int = Field(0, ge=0, description="...with at least one of them above this.")


DEFAULT_LADDER = (
    LadderStep(colour="yellow", over=200, days=1),
    LadderStep(colour="yellow", over=150, days=2),
    LadderStep(colour="orange", over=200, days=2),
    LadderStep(colour="orange", over=150, days=3),
    LadderStep(colour="red", over=200, days=3, peak_over=300),
)
