"""`DustModel`: the prior's log-odds, plus the correction of a small network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.domain.variables import DUST_MIN_PM10
from airq_core.history import History
from airq_core.models.dust.features import FEATURE_COUNT, DustFeatures
from airq_core.models.dust.prior import DUST_LEADS, DUST_LEVEL_INDEX, PM10_LEVELS, compute_prior_log_odds

# Increase this when the features, the outputs or the prior change. A stored correction of another layout is ignored.
LAYOUT = 1
STORED_DECIMALS = 5


@dataclass(frozen=True)
class DustCorrection:
    """A network with one hidden ReLU layer, whose outputs are added to the prior's log-odds. Field names are stored."""

    hidden_weights: NDArray  # [feature, unit]
    hidden_biases: NDArray  # [unit]
    output_weights: NDArray  # [unit, lead × level]
    output_biases: NDArray  # [lead × level]

    def compute_hidden_units(self, inputs: NDArray) -> NDArray:
        """Return the [..., unit] activations of [..., feature] `inputs`."""
        return np.maximum(inputs @ self.hidden_weights + self.hidden_biases, 0)

    def compute_outputs(self, hidden_units: NDArray) -> NDArray:
        """Return the [..., lead × level] corrections of the log-odds."""
        return hidden_units @ self.output_weights + self.output_biases


@dataclass(frozen=True)
class DustPrediction:
    """The dust model's result for each origin and place. Every array starts with the axes [origin, place]."""

    # [..., DUST_LEADS, level]: the probability of a dust hour above each of PM10_LEVELS from DUST_MIN_PM10 up, by
    # each lead. It rises with the lead and falls with the level. NaN where no particles are observed nearby.
    exceedance: NDArray
    present_pm10: NDArray  # in µg/m³ where the newest hour is dust, else 0


@dataclass(frozen=True)
class DustModel:
    """The prior alone, or with a `correction` from `fit_dust_model`."""

    correction: DustCorrection | None = None
    event_day_count: int = 0  # the days with arrivals of dust that the correction learned from

    def predict(self, history: History, places: Sequence[str], origins: pd.DatetimeIndex) -> DustPrediction:
        """Predict dust at `places` from what `history` knew at each of `origins`."""
        features = DustFeatures.from_history(history, places, origins)
        log_odds = compute_prior_log_odds(features)
        if self.correction:
            corrections = self.correction.compute_outputs(self.correction.compute_hidden_units(features.to_matrix()))
            log_odds += corrections.reshape(log_odds.shape)
        exceedance = compute_probability(log_odds[..., DUST_LEVEL_INDEX:])
        exceedance = np.minimum.accumulate(np.maximum.accumulate(exceedance, axis=-2), axis=-1)
        exceedance[~features.is_observed] = np.nan
        return DustPrediction(exceedance, np.where(features.dust_pm10 > DUST_MIN_PM10, features.dust_pm10, 0))

    def to_document(self) -> dict[str, Any]:
        """Return the model as JSON-compatible data."""
        arrays = vars(self.correction) if self.correction else {}
        correction = {name: array.astype(float).round(STORED_DECIMALS).tolist() for name, array in arrays.items()}
        return {"layout": LAYOUT, "event_day_count": self.event_day_count, "correction": correction}

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        """Restore the result of `to_document`. An empty `document`, or one of another `LAYOUT`, gives the prior.

        Raises:
            KeyError, TypeError, ValueError: If the arrays are missing or have inconsistent shapes.
        """
        if document.get("layout") != LAYOUT or not document["correction"]:
            return cls()
        arrays = {name: np.array(values, np.float32) for name, values in document["correction"].items()}
        correction = DustCorrection(**arrays)
        outputs = correction.compute_outputs(correction.compute_hidden_units(np.zeros(FEATURE_COUNT)))
        if outputs.shape != (len(DUST_LEADS) * len(PM10_LEVELS),) or not np.isfinite(outputs).all():
            raise ValueError("the dust correction has invalid weights")
        return cls(correction, int(document["event_day_count"]))


def compute_probability(log_odds: NDArray) -> NDArray:
    """Return the logistic function of `log_odds`, without importing SciPy into every forecast run."""
    return (1 + np.tanh(log_odds / 2)) / 2
