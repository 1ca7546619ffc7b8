"""Normalization of a cell's text, and the markers of a missing value."""

import re
import unicodedata

# The conventional markers. Other non-numeric text is reported: counted in an import's summary, rejected in a DataFrame.
MISSING_MARKER = re.compile(r"|[-—–/\\_?*.]+|#?n/?a|nan|null|none|无|缺测?|<\s*[\d.,]+", re.IGNORECASE)


def clean_cell(cell: str) -> str:
    """Convert full-width characters, and strip padding, invisible characters and a spreadsheet's `="..."` quoting."""
    return unicodedata.normalize("NFKC", cell).replace("−", "-").strip(" \u200b\u200e\ufeff='\"")
