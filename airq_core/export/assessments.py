"""Stream the exports that are computed from the stored records: attainment, the normalized series, and their change."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

import pandas as pd
from sqlalchemy import Connection

from airq_core.clock import floor_day, get_last_complete_day
from airq_core.domain.gazetteer import Gazetteer
from airq_core.errors import UsageError
from airq_core.export.csv_format import to_csv
from airq_core.settings.root import Settings

ASSESSMENT_KINDS = ("attainment", "normalized", "change")


def iter_assessment_csv(
    connection: Connection,
    settings: Settings,
    gazetteer: Gazetteer,
    kind: str,
    names: Sequence[str] | None,
    now: datetime,
    first: datetime,
    last: datetime,
) -> Iterator[str]:
    """Yield the export `kind` as CSV text: the header line, and then the rows in chunks.

    `names` are places, provinces and groups, and None is every city with data. `first` and `last` are inclusive, and
    are `datetime.min` and `datetime.max` if they were not given.
    """
    # Imported late, because SciPy would slow down every other export.
    from airq_core.assessment.change import Period
    from airq_core.assessment.loading import find_last_assessed_day
    from airq_core.assessment.targets import index_targets
    from airq_core.export import attainment, normalized

    cities = gazetteer.resolve_names(names or ["all"])
    group_names = filter(None, map(gazetteer.find_group_name, names or ()))
    groups = {name: gazetteer.resolve_names([name]) for name in group_names}
    end = min(last, now) + timedelta(seconds=1)
    if kind == "attainment":
        header = attainment.ATTAINMENT_HEADER
        targets = index_targets(settings.targets, gazetteer)
        last_day = find_last_assessed_day(connection, end)
        tables = attainment.iter_attainment_tables(connection, cities, groups, targets, first.year, last_day)
    elif kind == "normalized":
        header = normalized.NORMALIZED_HEADER
        tables = normalized.iter_normalized_tables(connection, cities, now, first, last)
    else:
        header = normalized.CHANGE_HEADER
        if first.year < 1971 or last == datetime.max or get_last_complete_day(end) < floor_day(first):
            raise UsageError("Give a period of whole past days, such as --start 2023-01-01 --end 2023-06-30.")
        period = Period(floor_day(first), get_last_complete_day(end))
        tables = normalized.iter_change_tables(connection, cities, groups, now, period)
    yield to_csv(pd.DataFrame(columns=header))
    yield from (to_csv(table, header=False) for table in tables)
