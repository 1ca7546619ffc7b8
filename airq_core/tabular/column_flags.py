"""Formatting of the `--column HEADING=MEANING` flags that error messages suggest."""

import re
import unicodedata

MAX_HEADING_LENGTH = 100  # further characters are ignored


def to_shell_safe(heading: str) -> str:
    """Truncate and NFKC-normalize `heading`, and replace its shell metacharacters with spaces.

    A `--column` heading is compared in this form.
    """
    text = unicodedata.normalize("NFKC", heading[:MAX_HEADING_LENGTH])
    return re.sub(r"[^-+./()\w]+", " ", text).strip()


def format_column_flag(heading: str, meaning: str) -> str:
    """Return the flag that assigns `meaning` to `heading`, ready to paste into a shell.

    >>> print(format_column_flag("PM$US", "pm25"))
    --column "PM US=pm25"
    """
    return f'--column "{to_shell_safe(heading)}={meaning}"'
