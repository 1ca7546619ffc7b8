"""The stored format of a `regional` fit: `facts.json`, `arrays.npz`, and one `.npz` file for each member's weights."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from numpy.typing import NDArray

from airq_core.domain.variables import RESOLUTIONS, Resolution
from airq_core.models.regional.features.weather.skill import SourceSkill, WeatherSkill
from airq_core.models.regional.fit_inputs import FitInputs
from airq_core.models.regional.guided import GuidedStage
from airq_core.models.regional.networks import Weights
from airq_core.models.regional.seasons import SeasonalNorms
from airq_core.models.regional.unguided import UnguidedStage
from airq_core.models.saving import pack_arrays, unpack_arrays

# The format's version. Increase it when inputs or networks change, or an older fit would load and forecast wrongly.
LAYOUT = 9
_METADATA_FILE = "facts.json"
_ARRAYS_FILE = "arrays.npz"


@dataclass(frozen=True)
class RegionalFit:
    """Everything that `Regional` learns."""

    unguided: UnguidedStage
    guided: Mapping[Resolution, GuidedStage]  # only the resolutions that had guidance
    correlations: Mapping[Resolution, NDArray]  # [pollutant, pollutant], of the unguided errors
    warm_fit_count: int  # since the cold start
    inputs: FitInputs


def serialize_fit(fit: RegionalFit) -> dict[str, bytes]:
    """Return the files that store `fit`, by name."""
    unguided = fit.unguided
    metadata = {
        "layout": LAYOUT,
        "warm_fits": fit.warm_fit_count,
        "unguided": {
            "ignored": unguided.ignored_inputs,
            "reads_hours": unguided.reads_hours,
            "fine_tuned_members": unguided.fine_tuned_members,
        },
        "places": unguided.seasonal_norms.places,
        "guided": {
            resolution: {
                "layout": stage.layout,
                "network_share": stage.network_share,
                "weather_sources": list(stage.weather_skill.sources),
                "source_error_correlation": stage.weather_skill.source_error_correlation,
            }
            for resolution, stage in fit.guided.items()
        },
        "inputs": asdict(fit.inputs),
    }
    arrays = {
        "seasons": unguided.seasonal_norms.coefficients,
        "offsets": unguided.spread_offsets,
        "wave": unguided.seasonal_spread,
    }
    arrays |= {f"correlation_{resolution}": correlation for resolution, correlation in fit.correlations.items()}
    member_files = _serialize_members("unguided", unguided.members)
    for resolution, stage in fit.guided.items():
        arrays[f"linear_{resolution}"] = stage.linear_coefficients
        arrays[f"offsets_{resolution}"] = stage.spread_offsets
        arrays[f"taught_{resolution}"] = stage.is_step_trained
        for index, skill in enumerate(stage.weather_skill.sources.values()):
            arrays |= {f"skill_{resolution}_{index}_{name}": array for name, array in vars(skill).items()}
        member_files |= _serialize_members(resolution, stage.members)
    return {_METADATA_FILE: json.dumps(metadata).encode(), _ARRAYS_FILE: pack_arrays(arrays)} | member_files


def deserialize_fit(files: Mapping[str, bytes]) -> RegionalFit:
    """Invert `serialize_fit`. Raise ValueError if the files have another `LAYOUT`."""
    metadata = json.loads(files[_METADATA_FILE])
    if metadata["layout"] != LAYOUT:
        raise ValueError("it was made by another version")
    arrays = unpack_arrays(files[_ARRAYS_FILE])
    unguided = UnguidedStage(
        members=_deserialize_members("unguided", files),
        seasonal_norms=SeasonalNorms(metadata["places"], arrays["seasons"]),
        spread_offsets=arrays["offsets"],
        seasonal_spread=arrays["wave"],
        ignored_inputs=tuple(metadata["unguided"]["ignored"]),
        reads_hours=metadata["unguided"]["reads_hours"],
        fine_tuned_members=metadata["unguided"]["fine_tuned_members"],
    )
    guided = {
        resolution: GuidedStage(
            resolution=resolution,
            layout=stage["layout"],
            weather_skill=_deserialize_weather_skill(resolution, stage, arrays),
            members=_deserialize_members(resolution, files),
            network_share=stage["network_share"],
            linear_coefficients=arrays[f"linear_{resolution}"],
            spread_offsets=arrays[f"offsets_{resolution}"],
            is_step_trained=arrays[f"taught_{resolution}"],
        )
        for resolution, stage in metadata["guided"].items()
    }
    correlations = {resolution: arrays[f"correlation_{resolution}"] for resolution in RESOLUTIONS}
    return RegionalFit(unguided, guided, correlations, metadata["warm_fits"], FitInputs.from_json(metadata["inputs"]))


def _deserialize_weather_skill(
    resolution: str, stage: Mapping[str, Any], arrays: Mapping[str, NDArray]
) -> WeatherSkill:
    """Read the weather sources' skill at `resolution`, from that guided `stage`'s metadata and the fit's `arrays`."""
    sources = {
        name: SourceSkill(*(arrays[f"skill_{resolution}_{index}_{field.name}"] for field in fields(SourceSkill)))
        for index, name in enumerate(stage["weather_sources"])
    }
    return WeatherSkill(sources, stage["source_error_correlation"])


def _serialize_members(directory: str, members: Sequence[Weights]) -> dict[str, bytes]:
    """Return each member's weights as the file `<directory>/<index>.npz`."""
    return {f"{directory}/{index}.npz": pack_arrays(weights) for index, weights in enumerate(members)}


def _deserialize_members(directory: str, files: Mapping[str, bytes]) -> list[Weights]:
    """Load the weights in each of the `files` under `directory`, in the order of their names."""
    return [unpack_arrays(files[name]) for name in sorted(files) if name.startswith(f"{directory}/")]
