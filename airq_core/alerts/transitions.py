"""The state machine of an episode: its severity rises immediately, and falls only after a quiet period."""

from datetime import timedelta

from airq_core.alerts.rules import RuleEvaluation
from airq_core.domain.episode import EpisodeChange, EpisodeState, Severity


def compute_transition(
    state: EpisodeState | None, evaluation: RuleEvaluation, *, quiet_period: timedelta, data_lost: bool = False
) -> tuple[EpisodeChange | None, EpisodeState | None]:
    """Return the change that `evaluation` causes in an episode's `state`, if any, and the next state.

    A state of None means that no episode is open. Applying the same evaluation again changes nothing.

    The severity falls once the forecasts have been lower for `quiet_period`, but not below any forecast of that period
    or the current observations. With `data_lost` it does not fall at all.
    """
    origin = evaluation.finding.origin
    fired_severity = evaluation.finding.severity if evaluation.fires else Severity()
    if state is None:
        return ("opened", EpisodeState(fired_severity)) if evaluation.fires else (None, None)
    announced = state.severity
    if fired_severity.exceeds(announced):
        return "raised", EpisodeState(fired_severity | announced)

    # The part of the announced severity that this forecast still supports.
    supported = announced & (fired_severity | evaluation.holding_severity)
    if data_lost or supported == announced:
        return None, EpisodeState(announced)

    quiet_since = state.quiet_since or origin
    quiet_maximum = supported | state.easing_to
    if quiet_maximum == announced:  # the threshold and the colour were lower at different times, so restart the period
        quiet_since = origin
        quiet_maximum = supported
    target = announced & (quiet_maximum | evaluation.observed_severity)
    if origin - quiet_since < quiet_period or target == announced:
        return None, EpisodeState(announced, quiet_since, quiet_maximum)
    if target == Severity():
        return "closed", None
    if supported == target:
        return "eased", EpisodeState(target)
    return "eased", EpisodeState(target, origin, supported)
