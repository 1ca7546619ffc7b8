"""The `inbox` directory under AIRQ_HOME: files placed there are imported, then archived with their outcome."""

import logging
import time
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from airq_core.settings.root import Settings
from airq_core.sources.files.containers import is_system_file
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.imports.importer import import_paths
from airq_core.sources.imports.summary import ImportSummary
from airq_core.store.database import Database
from airq_core.store.watched_places import list_watched_cities, load_gazetteer

log = logging.getLogger(__name__)

IMPORTED_DIRECTORY = "imported"
REFUSED_DIRECTORY = "refused"
PARTIAL_DOWNLOAD_EXTENSIONS = {".part", ".partial", ".crdownload", ".download", ".tmp", ".filepart"}
MIN_FILE_AGE_SECONDS = 60  # a file that was modified more recently is left for the next run
MIN_TRUNCATED_AGE_SECONDS = 3_600  # a truncated grid may be a stalled copy, so it is refused only at this age
SIZE_CHECK_SECONDS = 1.0  # a copy in progress can keep its source's modification time, so sizes are compared too

# The size in bytes and the modification time of each file at or under an inbox entry.
_FileStats = dict[Path, tuple[int, float]]


def process_inbox(
    database: Database, settings: Settings, now: datetime, lock_timeout_seconds: float = 0
) -> ImportSummary | None:
    """Import the inbox's complete files as one batch, and move each under `imported` or `refused` with its outcome.

    Return None if there are none, or another run holds the lock for `lock_timeout_seconds`. Files are moved only after
    they are stored, so a killed run leaves them for the next. Nothing is ever deleted.
    """
    inbox = settings.home / "inbox"
    inbox.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(settings.home / "inbox.lock", timeout=lock_timeout_seconds):
            stats_by_entry = _find_complete_entries(inbox)
            if not stats_by_entry:
                return None
            options = ImportOptions(places=load_gazetteer(database, settings), **settings.inbox.model_dump())
            watched = list_watched_cities(database, settings, now, options.places)
            paths = list(stats_by_entry)
            summary = import_paths(
                database, settings.home, paths, now, options, watched=watched, allow_unmatched_columns=True
            )
            for entry, stats in stats_by_entry.items():
                # One that changed meanwhile, or that may yet be completed, is read again by the next run.
                if _read_file_stats(entry) == stats and not _may_be_incomplete(entry, stats, summary):
                    _archive_entry(entry, summary, now)
    except Timeout:
        return None
    for line in (*summary.format_refusals(), summary.format_report()):
        log.info(line)
    return summary


def _find_complete_entries(inbox: Path) -> dict[Path, _FileStats]:
    """Return the files and directories in `inbox` that are no longer being written, with their file stats.

    It sleeps for `SIZE_CHECK_SECONDS` to check that they no longer change.
    """
    entries = [
        entry
        for entry in sorted(inbox.iterdir())
        if entry.name not in (IMPORTED_DIRECTORY, REFUSED_DIRECTORY) and not is_system_file(entry.name)
    ]
    stats_by_entry = {entry: _read_file_stats(entry) for entry in entries}
    idle_entries = {entry: stats for entry, stats in stats_by_entry.items() if _is_idle(stats)}
    if idle_entries:
        time.sleep(SIZE_CHECK_SECONDS)
    complete_entries = {entry: stats for entry, stats in idle_entries.items() if _read_file_stats(entry) == stats}
    if pending_count := len(entries) - len(complete_entries):
        log.info("Left in the inbox for the next run, as perhaps still being written: %d", pending_count)
    return complete_entries


def _is_idle(stats: _FileStats) -> bool:
    """Return whether `stats` has files, and none was modified recently or is named like a download in progress."""
    if not stats or any(path.suffix.lower() in PARTIAL_DOWNLOAD_EXTENSIONS for path in stats):
        return False
    # Modification times follow the system clock, whatever time the run is for.
    return all(abs(time.time() - modified_at) >= MIN_FILE_AGE_SECONDS for _, modified_at in stats.values())


def _may_be_incomplete(entry: Path, stats: _FileStats, summary: ImportSummary) -> bool:
    """Return whether `entry` holds a truncated file, and was written to within `MIN_TRUNCATED_AGE_SECONDS`."""
    is_truncated = any(outcome.is_truncated for outcome in summary.files if outcome.path == entry)
    return is_truncated and any(abs(time.time() - mtime) < MIN_TRUNCATED_AGE_SECONDS for _, mtime in stats.values())


def _read_file_stats(entry: Path) -> _FileStats:
    """Return the size and modification time of each file at or under `entry`, or nothing if any cannot be read."""
    try:
        files = [path for path in entry.rglob("*") if path.is_file()] if entry.is_dir() else [entry]
        return {path: (path.stat().st_size, path.stat().st_mtime) for path in files}
    except OSError:
        return {}


def _archive_entry(entry: Path, summary: ImportSummary, now: datetime) -> None:
    """Move `entry` under `imported` or `refused`, and write its outcome beside it. A failure is only logged."""
    outcomes = [outcome for outcome in summary.files if outcome.path == entry]
    refusals = [outcome.refusal_line for outcome in outcomes if outcome.refusal]
    read_count = sum(not outcome.refusal and not outcome.ignored for outcome in outcomes)
    parent = entry.parent / (IMPORTED_DIRECTORY if read_count and not refusals else REFUSED_DIRECTORY)
    directory = _find_unused_directory(parent / f"{now:%Y%m%d-%H%M%S}", entry.name)
    lines = [*refusals, f"Files read from {entry.name}: {read_count}", "", "The whole import:", summary.format_report()]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"{entry.name[:70]}.outcome").write_text("\n".join(lines) + "\n", "utf-8", "replace")
        entry.rename(directory / entry.name)
    except OSError as error:
        log.warning("Cannot move %s out of the inbox: %s", entry.name, error.strerror)


def _find_unused_directory(base_directory: Path, file_name: str) -> Path:
    """Return the first of `base_directory`, `base_directory-1`, ... that does not contain `file_name`.

    The directory is numbered instead of the file, whose name may be all that identifies its city.
    """
    directory = base_directory
    suffix = 0
    while (directory / file_name).exists():
        suffix += 1
        directory = Path(f"{base_directory}-{suffix}")
    return directory
