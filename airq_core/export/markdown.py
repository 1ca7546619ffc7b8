"""Format Markdown tables that also line up in a terminal.

The cells are padded directly: `rich.table.Table` gives the same text, but makes `airq forecast` for a province about
30% slower.
"""

import re
from collections.abc import Sequence

from rich.cells import cell_len

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def format_markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """Format `rows`, the first of which is the header, as a Markdown table whose cells are never cut or wrapped."""
    header, *body = [[_escape_cell(text) for text in row] for row in rows]
    widths = [max(1, *map(cell_len, column)) for column in zip(header, *body, strict=True)]
    separator = "|" + "|".join("-" * (width + 2) for width in widths) + "|"
    return "\n".join([_format_row(header, widths), separator, *(_format_row(row, widths) for row in body)])


def _format_row(cells: Sequence[str], widths: Sequence[int]) -> str:
    """Pad `cells` to `widths` and join them with bars. Widths are terminal columns: two per Chinese character."""
    padded_cells = [text + " " * (width - cell_len(text)) for text, width in zip(cells, widths, strict=True)]
    return f"| {' | '.join(padded_cells)} |"


def _escape_cell(text: str) -> str:
    """Replace control characters, which would break the line or reach the terminal, by spaces, and escape bars."""
    return _CONTROL_CHARACTERS.sub(" ", text).replace("|", r"\|")
