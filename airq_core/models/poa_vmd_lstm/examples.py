"""Training examples: every city's trailing windows of PM2.5, each with the 72 hours that followed."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from airq_core.history import History
from airq_core.models.poa_vmd_lstm.inputs import (
    PM25_LOG_SCALE,
    WINDOW_HOURS,
    FeatureExtractor,
    fill_anomaly_gaps,
    find_usable_windows,
    subtract_window_mean,
)

HORIZON_HOURS = 72
# Errors grow with the lead, so without these weights the first hours would barely affect the loss.
LEAD_WEIGHTS = (1 + 12 / np.arange(1, HORIZON_HOURS + 1)).astype(np.float32)

TrainingBatch = tuple[list[NDArray], NDArray, NDArray]  # inputs, targets, and each target's weight in the loss


class TrainingExamples:
    """Every (origin, city) in the last `days` of a history that has a usable window and an observed next hour."""

    def __init__(self, history: History, days: int) -> None:
        panel = history.hourly
        stop_index = panel.get_row_index(history.end) + 1
        start_index = max(stop_index - 24 * days, 0)
        pm25 = panel.values[start_index:stop_index, :, 0]
        padding = [(0, 0), (WINDOW_HOURS - 1, HORIZON_HOURS)]
        self._logs = np.pad(PM25_LOG_SCALE.to_logs(pm25.T), padding, constant_values=np.nan)  # [city, hour]
        self._first_hour = panel.start.hour + start_index
        is_observed = np.isfinite(self._logs.T)
        has_next_hour = is_observed[WINDOW_HOURS : len(is_observed) - HORIZON_HOURS + 1]
        is_example = find_usable_windows(is_observed[:-HORIZON_HOURS]) & has_next_hour
        self._origin_indices, self._city_indices = np.nonzero(is_example)  # oldest first

    def __len__(self) -> int:
        return len(self._origin_indices)

    def select_typical_series(self) -> NDArray:
        """Return one city's newest window of log anomalies [WINDOW_HOURS], with its gaps filled, for tuning VMD.

        The city is the one with the median mean among those with at least 90% of the highest observed count.
        """
        windows = self._logs[:, self._origin_indices[-1] :][:, :WINDOW_HOURS]
        observed_counts = np.isfinite(windows).sum(axis=1)
        anomalies, means = subtract_window_mean(windows[observed_counts >= 0.9 * observed_counts.max()])
        median_index = means[:, 0].argsort()[len(means) // 2]
        return fill_anomaly_gaps(anomalies)[median_index]

    def build_batch(self, extractor: FeatureExtractor, example_indices: NDArray) -> TrainingBatch:
        """Build the network inputs, targets and loss weights of the examples at `example_indices`.

        Targets are [example, lead] changes in log PM2.5 from the origin. A missing target has weight 0.
        """
        origin_indices = self._origin_indices[example_indices]
        all_spans = sliding_window_view(self._logs, WINDOW_HOURS + HORIZON_HOURS, axis=1)
        spans = all_spans[self._city_indices[example_indices], origin_indices]
        hours_of_day = (self._first_hour + origin_indices) % 24
        components, context, latest_logs = extractor.extract_features(spans[:, :WINDOW_HOURS], hours_of_day)
        changes = spans[:, WINDOW_HOURS:] - latest_logs
        is_observed = np.isfinite(changes)
        return [components, context], np.where(is_observed, changes, 0), is_observed * LEAD_WEIGHTS
