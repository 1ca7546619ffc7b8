"""The rules that decide from holdout scores whether a new fit replaces the serving version."""

from math import isnan, nan
from statistics import fmean

from airq_core.domain.variables import BASELINE
from airq_core.i18n.messages import Message

# Up to this ratio to the serving version's error, the new fit is preferred, because it has seen newer data.
MAX_TIE_RATIO = 1.02
# A fit that has seen the holdout days is degraded if its error on them exceeds another fit's by this ratio.
DEGRADED_ERROR_RATIO = 1.25
# A fit with less data than an imported one replaces it only with every season in its history, and with an error below
# this ratio. The holdout is short, so over many nights a worse fit would win a plain comparison by chance.
MIN_DAYS_TO_REPLACE_IMPORT = 365
MAX_RATIO_TO_REPLACE_IMPORT = 0.9

# By "resolution variable": the number of "cases", and each contender's MAE on them. The contenders are persistence,
# the new holdout fit ("new"), the new full fit ("final"), and the serving version's holdout fit ("current") or full
# fit ("serving"). These keys are stored.
HoldoutScores = dict[str, dict[str, float]]


def decide_promotion(scores: HoldoutScores) -> tuple[bool, str]:
    """Return whether `scores` justify promoting the new fit, and a message that gives the reason.

    It is rejected if it omits a variable, is degraded, has over `MAX_TIE_RATIO` times the serving version's error, or
    fails to beat persistence when that version does. In every other case it is promoted, even without any scores.
    """
    new_error = compute_relative_error(scores, "new")
    current_error = compute_relative_error(scores, "current")
    if _lacks_forecasts(scores, "new", reference="current"):
        return False, Message("verdict.no_forecast")
    if is_degraded(scores, "final", reference="serving"):
        return False, Message("verdict.much_worse")
    if isnan(new_error):
        return True, Message("verdict.no_cases")
    if isnan(current_error) and new_error < 1:
        return True, Message("verdict.beats_persistence")
    if isnan(current_error):
        return True, Message("verdict.no_incumbent")
    if new_error > current_error * MAX_TIE_RATIO:
        return False, Message("verdict.worse")
    if current_error < 1 <= new_error:
        return False, Message("verdict.not_better_than_persistence")
    if new_error < current_error:
        return True, Message("verdict.better")
    return True, Message("verdict.equal_and_newer")


def is_clearly_better(scores: HoldoutScores) -> bool:
    """Return whether the new holdout fit's error is at most MAX_RATIO_TO_REPLACE_IMPORT of the serving version's."""
    ratios = (compute_relative_error(scores, "new", reference) for reference in ("current", "serving"))
    return any(ratio <= MAX_RATIO_TO_REPLACE_IMPORT for ratio in ratios)


def is_degraded(scores: HoldoutScores, contender: str, reference: str) -> bool:
    """Return whether `contender` omits a variable that `reference` forecast, or exceeds `DEGRADED_ERROR_RATIO`.

    That ratio is the one that `compute_relative_error` gives for the two.
    """
    if _lacks_forecasts(scores, contender, reference):
        return True
    return compute_relative_error(scores, contender, reference) > DEGRADED_ERROR_RATIO


def _lacks_forecasts(scores: HoldoutScores, contender: str, reference: str) -> bool:
    """Return whether any variable has a score for `reference` and none for `contender`."""
    return any(reference in errors and contender not in errors for errors in scores.values())


def compute_relative_error(scores: HoldoutScores, contender: str, reference: str = BASELINE) -> float:
    """Compute the ratio of the MAE of `contender` to that of `reference`, averaged over their common variables.

    A variable whose reference MAE is zero is ignored. Returns NaN if no variable is left.
    """
    ratios = [
        errors[contender] / errors[reference]
        for errors in scores.values()
        if contender in errors and errors.get(reference)
    ]
    return fmean(ratios) if ratios else nan
