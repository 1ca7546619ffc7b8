"""Judge a year's assessment against its targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, nan
from typing import Literal

import numpy as np

from airq_core.assessment.annual import YearAssessment
from airq_core.assessment.annual_metrics import DEDUCTED
from airq_core.domain.gazetteer import Gazetteer
from airq_core.errors import UnknownCityError, UsageError
from airq_core.settings.targets import TargetSettings

TargetKind = Literal["pm25", "good", "heavy"]
# By canonical name and year. The year None stands for every year without an entry.
TargetsByPlace = dict[tuple[str, int | None], TargetSettings]


@dataclass(frozen=True)
class TargetOutlook:
    """The progress of one metric towards its target. A number that cannot be computed is NaN."""

    metric: str  # the name of the metric that is judged, such as "pm25_mean_deducted"
    target: float
    chance: float  # of meeting the target, from 0 to 1
    # What the rest of the year may have: its mean PM2.5, its polluted days or its heavy days. Negative if it is lost.
    allowance: float


def index_targets(targets: Sequence[TargetSettings], gazetteer: Gazetteer) -> TargetsByPlace:
    """Index `targets` by canonical name and year. Raise `UsageError` for an unknown name or a repeated key."""
    indexed: TargetsByPlace = {}
    for target in targets:
        try:
            name = gazetteer.find_group_name(target.city) or gazetteer.find_place(target.city).name
        except UnknownCityError as error:
            raise UsageError(f"Wrong setting targets. {error}") from None
        if (name, target.year) in indexed:
            raise UsageError(f"Two [[targets]] tables are for {name} in {target.year or 'every year'}. Make them one.")
        indexed[name, target.year] = target
    return indexed


def judge_targets(assessment: YearAssessment, targets: TargetsByPlace) -> dict[TargetKind, TargetOutlook]:
    """Return the outlook of each kind of target. One that is not set has only its default `metric`."""
    name = assessment.name
    settings = (
        targets.get((name, assessment.year)) or targets.get((name, None)) or TargetSettings.model_construct(city=name)
    )
    suffix = DEDUCTED if settings.deduct_dust else ""
    good_metric = "good_percent" if settings.good_percent else "good_days"
    return {
        "pm25": _judge_metric(assessment, f"pm25_mean{suffix}", settings.pm25),
        "good": _judge_metric(assessment, good_metric, settings.good_percent or settings.good_days),
        "heavy": _judge_metric(assessment, f"heavy_days{suffix}", settings.heavy_days),
    }


def _judge_metric(assessment: YearAssessment, metric: str, target: float | None) -> TargetOutlook:
    """Return the outlook of `metric`. The year's value is rounded to one decimal before it is compared to `target`."""
    if target is None:
        return TargetOutlook(metric, nan, nan, nan)
    chance = nan
    if assessment.samples and np.isfinite(assessment.samples[metric]).all():
        outcomes = assessment.samples[metric].round(1)
        chance = float(np.mean(outcomes >= target if metric.startswith("good") else outcomes <= target))
    return TargetOutlook(metric, target, chance, _compute_allowance(assessment, metric, target))


def _compute_allowance(assessment: YearAssessment, metric: str, target: float) -> float:
    """Return `TargetOutlook.allowance`, assuming that every remaining day is valid and free of dust."""
    remaining_days = assessment.remaining_day_count
    if metric.startswith("heavy"):
        return floor(round(target - assessment.get_value(metric), 6))
    if metric.startswith("good"):
        valid_days = assessment.get_value("valid_days") + remaining_days
        # A percentage that rounds to the target meets it.
        required_days = target if metric == "good_days" else (target - 0.05) / 100 * valid_days
        return remaining_days - max(ceil(round(required_days - assessment.get_value("good_days"), 6)), 0)
    elapsed_days = assessment.get_value(metric.replace("mean", "days"))
    return target + (target - assessment.get_value(metric)) * elapsed_days / remaining_days if remaining_days else nan
