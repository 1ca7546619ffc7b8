"""The `[models]` table, and each model's own table within it."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from airq_core.settings.published import PublishedSettings
from airq_core.settings.section import SettingsSection

GhmmInput = Literal[
    "pm25", "pm10", "so2", "no2", "co", "o3", "emitted_nox", "emitted_so2", "emitted_tsp", "emitted_waste_gas"
]
MAX_GHMM_WINDOW_DAYS = 730


class PoaVmdLstmSettings(SettingsSection):
    units: tuple[Annotated[int, Field(ge=1, le=512)], ...] = Field(
        (32,), min_length=1, max_length=4, description="The size of each LSTM layer. The paper has [100, 50]."
    )
    epochs: int = Field(
        16, ge=1, le=1000, description="Passes over the training windows, or over a sample of them. The paper has 100."
    )
    learning_rate: float = Field(0.003, gt=0, le=0.1, description="Adam's first learning rate. The paper has 0.008.")
    pelicans: int = Field(20, ge=2, le=200, description="The population of the search for VMD's modes and penalty.")
    rounds: int = Field(20, ge=1, le=200, description="The length of that search.")


class ProphetLstmSettings(SettingsSection):
    form: Literal["best", "residual", "weighted"] = Field(
        "best",
        description="residual: the LSTM corrects Prophet. weighted: a mean of the two. best: validation chooses.",
    )
    trend: Literal["linear", "logistic"] = Field("linear", description="Prophet's trend: linear or logistic.")
    changepoint_ranges: list[Annotated[float, Field(gt=0, le=1)]] = Field(
        [0.5, 0.7, 0.9],
        min_length=1,
        max_length=20,
        description="Shares of the history in which the trend may bend. Validation chooses one for each pollutant.",
    )
    weight_search: Literal["pso", "grid"] = Field(
        "pso", description="How the weighted form finds its weights: pso (particle swarm) or grid."
    )
    units: int = Field(16, ge=1, le=256, description="The size of the LSTM.")
    steps: int = Field(180, ge=10, le=100_000, description="Training steps of a cold fit. A warm fit takes a third.")
    search_every_days: int = Field(
        30, ge=0, description="A refit keeps the previous fit's validated choices until they are this many days old."
    )


class GhmmSettings(SettingsSection):
    mode: Literal["direct", "indirect"] = Field(
        default="direct",
        description="direct forecasts the AQI; indirect forecasts each sub-index and takes the largest.",
    )
    inputs: list[GhmmInput] = Field(
        default=list(get_args(GhmmInput)),
        description="The sub-indices and emissions that the search may add to a target's inputs.",
    )
    window_days: int = Field(
        default=MAX_GHMM_WINDOW_DAYS, ge=60, le=MAX_GHMM_WINDOW_DAYS, description="The length of the rolling window."
    )
    matches: int = Field(
        default=100, ge=1, description="How many earlier days are matched; at most a quarter of the window."
    )


class ModelSettings(SettingsSection):
    seed: int = Field(0, ge=0, description="Seeds every search and network.")
    poa_vmd_lstm: PoaVmdLstmSettings = Field(default_factory=PoaVmdLstmSettings)
    prophet_lstm: ProphetLstmSettings = Field(default_factory=ProphetLstmSettings)
    ghmm: GhmmSettings = Field(default_factory=GhmmSettings)
    published: PublishedSettings = Field(default_factory=PublishedSettings)
