"""Limits on the input. Ten years of every city are 30 million rows in 3 GB, and of every station, 8 GB of files."""

from airq_core.errors import UnreadableFileError

GB = 10**9
MAX_FILE_BYTES = 8 * GB
MAX_LINE_LENGTH = 200_000
MAX_WORKBOOK_BYTES = GB // 2  # uncompressed; a sheet is loaded into memory, while text is streamed
MAX_ZIP_BYTES = 20 * GB  # uncompressed, including nested zips
MAX_ZIP_MEMBERS = 100_000
MAX_ZIP_DEPTH = 3


def check_limit(count: int, limit: int, unit: str) -> None:
    """Raise `UnreadableFileError` if `count` exceeds `limit`. `unit` names what was counted, such as "bytes"."""
    if count > limit:
        raise UnreadableFileError(f"It has {count:,} {unit}, and the limit is {limit:,}. Import it in smaller parts.")
