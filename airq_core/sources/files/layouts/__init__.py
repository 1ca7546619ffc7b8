"""File layouts: each converts a block of cells to validated rows.

To add a layout, write a subclass of `base.Layout` in a new module here, and add it to `LAYOUTS`. `archive` is a short
example. A table with a row for each place and time needs no new layout: add its headings to
`airq_core.tabular.spellings`, or to `airq_core.sources.files.providers` if they have that meaning only in its format.

archive      a column for each place, and a row for each time and pollutant
rows         a row for each place and time, and a column for each variable. Its helpers are `row_series`,
             `forecast_times`, `background_stations`, `consistency_checks`, `unread_columns` and `model_columns`
long_format  a row for each value. It is pivoted before a layout is selected
"""

from airq_core.sources.files.layouts.archive import ArchiveLayout
from airq_core.sources.files.layouts.base import Layout
from airq_core.sources.files.layouts.rows import RowLayout
from airq_core.tabular.headings import parse_heading

# The first match is used. `RowLayout` matches any header, so it stays last.
LAYOUTS: tuple[type[Layout], ...] = (ArchiveLayout, RowLayout)


def select_layout(header: list[str]) -> type[Layout]:
    """Return the first class in `LAYOUTS` that matches `header`."""
    columns = [parse_heading(heading) for heading in header]
    return next(layout for layout in LAYOUTS if layout.matches_header(columns))
