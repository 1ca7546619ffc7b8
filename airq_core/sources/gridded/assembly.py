"""Combination of one run's fields, from any number of files and nested domains, into the stored variables."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from airq_core.history.guidance.blocks import GUIDANCE_FIELDS
from airq_core.history.guidance.resampling import ACCUMULATED_FIELDS, MAX_INTERPOLATED_STEP_HOURS
from airq_core.sources.gridded.accumulations import spread_over_hours, sum_between_rows
from airq_core.sources.gridded.fields import ONE_HOUR, Field
from airq_core.tabular.derived_weather import derive_weather


@dataclass(frozen=True)
class RunValues:
    """The values of one run. An hour between two steps has none, because readers of guidance interpolate it."""

    hours: NDArray  # [hour] consecutive datetime64[s]
    variables: dict[str, NDArray]  # [hour, site] float32 by pollutant or weather field; NaN is missing


def list_hours(fields: Sequence[Field]) -> NDArray:
    """Return the consecutive hours that cover the steps of `fields`, and the period before the first step."""
    times = np.concatenate([field.times for field in fields])
    return np.arange(times.min() - (MAX_INTERPOLATED_STEP_HOURS - 1) * ONE_HOUR, times.max() + ONE_HOUR, ONE_HOUR)


def assemble_run(fields: Sequence[Field], hours: NDArray) -> RunValues:
    """Combine the `fields` of one run, whose steps lie in `hours`. Of two values from one grid, the later is used.

    At each site the finest grid gives a variable from its first step to its last, and coarser ones give the rest.
    """
    fields_by_domain: dict[float, list[Field]] = defaultdict(list)
    for field in fields:
        fields_by_domain[field.cell_km].append(field)
    instants: dict[str, NDArray] = {}
    amounts: dict[str, NDArray] = {}
    is_period_end = np.zeros(len(hours), bool)
    for _, domain_fields in sorted(fields_by_domain.items(), reverse=True):
        sums_by_quantity: dict[str, list[Field]] = defaultdict(list)
        for field in domain_fields:
            if field.period_starts is not None:
                sums_by_quantity[field.quantity].append(field)
                is_period_end[_find_hour_indices(field, hours)] = True
        for name, summed_fields in sums_by_quantity.items():
            _overlay_values(amounts, name, spread_over_hours(summed_fields, hours))
        for name, values in _assemble_instants(domain_fields, hours).items():
            _overlay_values(instants, name, values)
    if fields[0].run.started_at is None:  # each observed hour stands alone
        return RunValues(hours, _merge_means(instants, amounts))

    has_value = [~np.isnan(values) for values in instants.values()]
    is_row = np.any(has_value, axis=0) if has_value else np.zeros((len(hours), fields[0].values.shape[1]), bool)
    # Within a site's instantaneous steps, its sums follow those steps. Elsewhere they have rows of their own.
    is_row |= is_period_end[:, None] & ~_find_short_gaps(is_row)
    for name, hourly_amounts in amounts.items():
        sums, hour_counts = sum_between_rows(hourly_amounts, is_row)
        amounts[name] = sums if name in ACCUMULATED_FIELDS else sums / np.maximum(hour_counts, 1, dtype=np.float32)
    return RunValues(hours, _merge_means(instants, amounts))


def select_additions(combined: RunValues, earlier: RunValues, added: RunValues) -> RunValues:
    """Return the values that an import contributes to a run of which earlier imports brought a part.

    Args:
        combined: The run as assembled from all its fields.
        earlier: The same hours, from the earlier imports' fields alone.
        added: The same hours, from this import's fields alone.

    Returns:
        The values of `combined` that `earlier` lacks or that `added` repeats. The steps around them are included if
        hours lie in between, because those are interpolated only within one import.
    """
    masks = {
        name: ~np.isnan(values) & ((values != earlier.variables.get(name)) | (values == added.variables.get(name)))
        for name, values in combined.variables.items()
    }
    is_row = np.any([~np.isnan(values) for values in combined.variables.values()], axis=0)
    is_added = np.any(list(masks.values()), axis=0)
    precedes_added = np.zeros_like(is_added)
    follows_added = np.zeros_like(is_added)
    row_counts = np.cumsum(is_row, axis=0)
    for spacing in range(2, MAX_INTERPOLATED_STEP_HOURS + 1):
        are_adjacent = is_row[:-spacing] & is_row[spacing:] & (row_counts[spacing:] - row_counts[:-spacing] == 1)
        precedes_added[:-spacing] |= are_adjacent & is_added[spacing:]
        follows_added[spacing:] |= are_adjacent & is_added[:-spacing]
    variables = {}
    for name, values in combined.variables.items():
        # The first row of a block is not divided among the hours before it, so its sums would be counted again.
        mask = masks[name] | follows_added | (precedes_added & (name not in ACCUMULATED_FIELDS))
        variables[name] = np.where(mask, values, np.nan)
    return RunValues(combined.hours, variables)


def _assemble_instants(fields: Sequence[Field], hours: NDArray) -> dict[str, NDArray]:
    """Return the stored variables [hour, site] that the instantaneous ones among one grid's `fields` give."""
    quantities: dict[str, NDArray] = {}
    step_masks: dict[str, NDArray] = {}  # [hour]
    for field in fields:
        if field.period_starts is not None:
            continue
        indices = _find_hour_indices(field, hours)
        if field.quantity not in quantities:
            quantities[field.quantity] = np.full((len(hours), field.values.shape[1]), np.nan, np.float32)
            step_masks[field.quantity] = np.zeros(len(hours), bool)
        values = quantities[field.quantity]
        values[indices] = np.where(np.isnan(field.values), values[indices], field.values)
        step_masks[field.quantity][indices] = True
    is_step = np.any(list(step_masks.values()), axis=0)
    for name, values in quantities.items():
        if name != "wind_direction":
            _interpolate_sparser_steps(values, step_masks[name], is_step)
    quantities |= derive_weather(quantities)
    return {name: values for name, values in quantities.items() if name in GUIDANCE_FIELDS}


def _interpolate_sparser_steps(values: NDArray, is_own_step: NDArray, is_step: NDArray) -> None:
    """Interpolate `values` [hour, site] in place at the steps [hour] that only other quantities have.

    CAMS, for example, has hourly particles and three-hourly gases. Readers interpolate only hours without any value.
    """
    own_steps = np.flatnonzero(is_own_step)
    for step in np.flatnonzero(is_step & _find_short_gaps(is_own_step)):
        position = np.searchsorted(own_steps, step)
        previous, following = own_steps[position - 1 : position + 1]
        fraction = (step - previous) / (following - previous)
        values[step] = values[previous] + fraction * (values[following] - values[previous])


def _find_short_gaps(is_step: NDArray) -> NDArray:
    """Return the mask [hour, ...] of the hours between two steps that are close enough to interpolate."""
    indices = np.arange(len(is_step), dtype=np.float32).reshape(-1, *[1] * (is_step.ndim - 1))
    previous = np.maximum.accumulate(np.where(is_step, indices, -np.inf), axis=0)
    following = np.minimum.accumulate(np.where(is_step, indices, np.inf)[::-1], axis=0)[::-1]
    return ~is_step & (following - previous <= MAX_INTERPOLATED_STEP_HOURS)


def _overlay_values(variables: dict[str, NDArray], name: str, finer_values: NDArray) -> None:
    """Replace `variables[name]` [hour, site] with `finer_values`, from the first to the last of those at each site."""
    if name not in variables:
        variables[name] = finer_values
        return
    has_value = ~np.isnan(finer_values)
    is_covered = np.logical_or.accumulate(has_value) & np.logical_or.accumulate(has_value[::-1])[::-1]
    variables[name] = np.where(is_covered, finer_values, variables[name])


def _merge_means(instants: dict[str, NDArray], amounts: dict[str, NDArray]) -> dict[str, NDArray]:
    """Return both groups of variables. Where radiation is given in both ways, its mean over the step is preferred."""
    variables = instants | amounts
    for name in instants.keys() & amounts.keys():
        variables[name] = np.where(np.isnan(amounts[name]), instants[name], amounts[name])
    return variables


def _find_hour_indices(field: Field, hours: NDArray) -> NDArray:
    """Return the index in `hours` of each step of `field`."""
    return (field.times - hours[0]) // ONE_HOUR
