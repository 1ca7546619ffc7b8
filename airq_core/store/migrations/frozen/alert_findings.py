"""The merging of alert findings of format 0001, as stored JSON, into the worst finding of their episode."""

from typing import Any

FindingJson = dict[str, Any]  # its times are ISO 8601 text, which sorts chronologically

COLOURS = (None, "yellow", "orange", "red")
THRESHOLD_KEYS = ("threshold", "starts_at", "ends_at", "spans", "chance")
COLOUR_KEYS = ("step", "step_days", "days_observed", "held_colour")


def merge_worst_findings(earlier: FindingJson, later: FindingJson) -> FindingJson:
    """Combine the higher peak, threshold and colour of two findings, each with its highest chance and all its days.

    Ties go to `earlier`. Lost data has one severity in format 0001, so `earlier` is then returned as it is.
    """
    if earlier["variable"] == "lost-data":
        return earlier
    findings = [earlier, later]
    highest_peak = max(findings, key=lambda finding: finding["peak"] or 0)
    return highest_peak | _merge_threshold_fields(findings) | _merge_colour_fields(findings) | {"earlier": None}


def _merge_threshold_fields(findings: list[FindingJson]) -> FindingJson:
    """Return the THRESHOLD_KEYS of the likeliest finding at the highest threshold, with the period of all of those."""
    max_threshold = max(finding["threshold"] or 0 for finding in findings)
    candidates = [finding for finding in findings if (finding["threshold"] or 0) == max_threshold]
    likeliest = max(candidates, key=lambda finding: (finding["starts_at"] is not None, finding["chance"] or 0))
    fields = {key: likeliest[key] for key in THRESHOLD_KEYS}
    times = [time for finding in candidates for time in (finding["starts_at"], finding["ends_at"]) if time]
    if times:
        fields |= {"starts_at": min(times), "ends_at": max(times), "spans": []}
    return fields


def _merge_colour_fields(findings: list[FindingJson]) -> FindingJson:
    """Return the COLOUR_KEYS of a finding at the highest colour, preferably with a step, with the days of all those."""
    max_rank = max(map(_get_colour_rank, findings))
    candidates = [finding for finding in findings if _get_colour_rank(finding) == max_rank]
    preferred = max(candidates, key=lambda finding: finding["step"] is not None)
    fields = {key: preferred[key] for key in COLOUR_KEYS}
    days = [day for finding in candidates for day in finding["step_days"] or ()]
    if days:
        fields |= {"step_days": [min(days), max(days)], "days_observed": 0}
    return fields


def _get_colour_rank(finding: FindingJson) -> int:
    """Return the index in COLOURS of the colour that fires in `finding`, or else of the one that is held."""
    return COLOURS.index(finding["step"]["colour"] if finding["step"] else finding["held_colour"])
