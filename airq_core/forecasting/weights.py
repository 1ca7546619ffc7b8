"""The members' weights in the blend, and the shares from which they are computed.

Members are stacked in this order: those that read one city, those that read the region, the user's own plug-ins and
sources, then persistence. The first available member starts with all the weight, and each later one takes its share
from those before it. So any member can be missing, and the weights still sum to one.
"""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.forecast import Forecast
from airq_core.domain.variables import BASELINE, VARIABLES
from airq_core.forecasting.lead_knots import LEAD_KNOTS, interpolate_knots, iter_lead_bands
from airq_core.models.registry import MEMBERS, PLUGINS, model_class
from airq_core.numerics.standard_error import compute_mean_and_standard_error

MIN_LEADING_WEIGHT = 0.5  # a member with this weight supplies the interval and the primary pollutant
SOLE_MEMBER_WEIGHT = 0.999  # a member with more than this weight counts as the only one

# A share departs from its default only for a gain of more than this many standard errors.
MIN_GAIN_STANDARD_ERRORS = {"hourly": 2, "daily": 3}
# One weather regime can last two weeks and favour a member on every day, which the standard error does not capture. So
# a gain must also exceed this fraction of the error for each day of lead, up to two days.
MIN_GAIN_PER_LEAD_DAY = 0.075
_CANDIDATE_SHARES = np.linspace(0, 1, 21)

MemberShares = Mapping[str, NDArray]  # by member: [knot, variable]


def find_dominant_model(shares: MemberShares) -> str | None:
    """Return the name of a member that reads other cities and whose share is 1 everywhere, or None if there is none.

    Wherever such a member has a value, the single-city members get no weight. A plug-in with a share rules that out.
    """
    if any(name in PLUGINS and share.any() for name, share in shares.items()):
        return None
    for name, share in shares.items():
        if _reads_other_cities(name) and share.min() == 1:
            return name
    return None


def compute_member_weights(
    members: Mapping[str, Forecast], shares: MemberShares, overrides: Mapping[str, str]
) -> dict[str, NDArray]:
    """Return, by member, [origin, city, lead, variable] weights that sum to 1 wherever any member has a value.

    In stacking order, each member with a value takes its share, or a default one, from the members before it. A model
    that `overrides` names for a variable gets all the weight wherever it has a value.
    """
    weights: dict[str, NDArray] = {}
    has_earlier_value: NDArray = np.array(False)
    for name in _sort_in_stacking_order(members):
        forecast = members[name]
        has_value = np.isfinite(forecast.value)
        share = interpolate_knots(shares[name], forecast.resolution) if name in shares else _get_default_share(name)
        weights = _add_member_share(weights, name, has_value * np.where(has_earlier_value, share, 1))
        has_earlier_value = has_earlier_value | has_value
    for name in set(overrides.values()) & set(members):
        is_overridden = [overrides.get(variable) == name for variable in VARIABLES]
        weights = _add_member_share(weights, name, np.isfinite(members[name].value) & is_overridden)
    return weights


def compute_weighted_mean(members: Mapping[str, Forecast], weights: Mapping[str, NDArray]) -> NDArray:
    """Return the [origin, city, lead, variable] mean of the members' values, or NaN where no member has weight.

    `weights` must sum to 1, as those of `compute_member_weights` do.
    """
    total = sum(np.where(weight > 0, weight * members[name].value, 0) for name, weight in weights.items())
    return np.where(sum(weights.values()) > 0, total, np.nan)


def fit_shares(members: Mapping[str, Forecast], observed: Forecast) -> MemberShares:
    """Fit each member's [knot, variable] share against the blend of the members before it in stacking order.

    The forecasts must be out of sample. A share departs from its default only for a significant reduction in the
    absolute error. The first member gets no entry.
    """
    shares: dict[str, NDArray] = {}
    earlier_members: dict[str, Forecast] = {}
    for name in _sort_in_stacking_order(members):
        if earlier_members:
            earlier_blend = compute_weighted_mean(earlier_members, compute_member_weights(earlier_members, shares, {}))
            shares[name] = _fit_member_share(earlier_blend, members[name].value, observed, _get_default_share(name))
        earlier_members[name] = members[name]
    return shares


def _fit_member_share(blend_values: NDArray, member_values: NDArray, observed: Forecast, default: float) -> NDArray:
    """Return the [knot, variable] shares that reduce the absolute error most, after deducting a margin for noise.

    A share stays at `default` unless that net gain is positive. The values are [origin, city, lead, variable].
    """
    shares = np.full((len(LEAD_KNOTS[observed.resolution]), len(VARIABLES)), float(default))
    for knot_index, (lead_mask, lead_days) in enumerate(iter_lead_bands(observed.resolution)):
        for variable in range(len(VARIABLES)):
            blend = blend_values[..., variable][..., lead_mask]
            member = member_values[..., variable][..., lead_mask]
            actual = observed.value[..., variable][..., lead_mask]
            is_valid = np.isfinite(blend + member + actual)
            blend_error = np.where(is_valid, blend - actual, 0)
            difference = np.where(is_valid, member - blend, 0)
            losses = np.stack(  # [origin, the default and then each candidate]
                [np.abs(blend_error + share * difference).sum(axis=(1, 2)) for share in (default, *_CANDIDATE_SHARES)],
                axis=1,
            )
            gain, standard_error = compute_mean_and_standard_error(
                losses[:, :1] - losses[:, 1:], is_valid.sum(axis=(1, 2)), observed.origins, lead_days
            )
            regime_margin = MIN_GAIN_PER_LEAD_DAY * min(lead_days, 2) * losses[:, 0].sum() / max(is_valid.sum(), 1)
            net_gain = gain - MIN_GAIN_STANDARD_ERRORS[observed.resolution] * standard_error - regime_margin
            if net_gain.max() > 1e-9:
                shares[knot_index, variable] = _CANDIDATE_SHARES[net_gain.argmax()]
    return shares


def _add_member_share(weights: Mapping[str, NDArray], name: str, share: NDArray) -> dict[str, NDArray]:
    """Return `weights` scaled by 1 - `share`, with `share` added to the weight of the member `name`."""
    scaled = {member: weight * (1 - share) for member, weight in weights.items()}
    return scaled | {name: scaled.get(name, 0) + share}


def _sort_in_stacking_order(names: Iterable[str]) -> list[str]:
    """Sort `names` as the module's docstring says. Built-in members of one kind keep the order of `MEMBERS`."""
    ranks = {name: rank for rank, name in enumerate(MEMBERS)}
    return sorted(
        names,
        key=lambda name: (
            name == BASELINE,
            not _is_built_in(name),
            _reads_other_cities(name),
            ranks.get(name, 0),
            name,
        ),
    )


def _get_default_share(name: str) -> float:
    """Return the share of a member until one is fitted.

    It is 0 for persistence, a plug-in or a source, 1 for a member that reads other cities, and otherwise 0.5.
    """
    if name == BASELINE or not _is_built_in(name):
        return 0
    return 1 if _reads_other_cities(name) else 0.5


def _is_built_in(name: str) -> bool:
    return name in MEMBERS and name not in PLUGINS


def _reads_other_cities(name: str) -> bool:
    return _is_built_in(name) and model_class(name).requirements.reads_other_cities
