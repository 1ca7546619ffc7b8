"""The model and positions that each batch was requested with, which are recorded in the batch's name."""

import json
import math
from collections.abc import Sequence
from datetime import datetime

import pandas as pd
from sqlalchemy import Connection

from airq_core.domain.places import Place
from airq_core.store.batches import get_fetch_names
from airq_core.store.guidance.spans import list_issue_spans

# About 5 km, which is less than any model's grid spacing.
POSITION_TOLERANCE_DEGREES = 0.05


def format_batch_name(source: str, model: str, places: Sequence[Place]) -> str:
    """Return the name of a batch that was requested from `model` for `places`.

    >>> format_batch_name("Open-Meteo", "ecmwf_ifs", [Place("site-A", latitude=30.5, longitude=114.3)])
    'Open-Meteo {"model":"ecmwf_ifs","positions":{"site-A":[30.5,114.3]}}'
    """
    request = {"model": model, "positions": {place.name: place.position for place in places}}
    return f"{source} " + json.dumps(request, ensure_ascii=False, separators=(",", ":"))


def list_requested_spans(
    connection: Connection, places: Sequence[Place], source: str, model: str, min_valid_at: datetime
) -> pd.DataFrame:
    """Return `list_issue_spans` with a column `is_current`: whether a span is for `model` and the present position.

    A span without a record (an import, or a fetch by an earlier release) is assumed to match its place's next
    recorded request, or else the present settings.
    """
    spans = list_issue_spans(connection, [place.name for place in places], source, min_valid_at).sort_values("batch_id")
    if spans.empty:
        return spans.assign(is_current=True)

    positions = {place.name: place.position for place in places if place.position}
    rows = []
    for batch_id, batch_name in get_fetch_names(connection, source + " {", int(spans["batch_id"].min())).items():
        request = json.loads(batch_name.removeprefix(source))
        for city in request["positions"].keys() & positions.keys():
            is_near = math.dist(request["positions"][city], positions[city]) <= POSITION_TOLERANCE_DEGREES
            rows.append((batch_id, city, is_near and request["model"] == model))

    # As a float, `is_current` is NaN for a span without a record. What is still NaN after bfill counts as current.
    records = pd.DataFrame(rows, columns=["batch_id", "city", "is_current"]).astype({"is_current": float})
    spans = spans.merge(records, how="left", on=["batch_id", "city"])
    return spans.assign(is_current=spans.groupby("city")["is_current"].bfill() != 0)
