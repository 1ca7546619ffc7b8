"""The outcome of an import, and the report that describes it."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.files.row_batch import RowBatch
from airq_core.store.observations import SaveCounts

MAX_NAMES_SHOWN = 8
MAX_NOTES_SHOWN = 20


@dataclass(frozen=True)
class FileOutcome:
    """Whether one file was read, refused or ignored."""

    path: Path  # as the user gave it: the file itself, or its directory or zip
    name: str
    row_count: int = 0
    refusal: str | None = None  # the reason, if the file was refused
    ignored: bool = False
    is_truncated: bool = False  # the refusal may be due to a copy in progress

    @property
    def refusal_line(self) -> str:
        return f"Refused {self.name}: {self.refusal}"


@dataclass
class KindSummary:
    """The places, dates and row counts that were saved for one kind of record."""

    cities: set[str] = field(default_factory=set)
    first_date: str = "9999"  # ISO dates, which compare correctly as text
    last_date: str = ""
    counts: SaveCounts = field(default_factory=SaveCounts)

    def add_rows(self, rows: RowBatch, counts: SaveCounts) -> None:
        """Extend the summary by the non-empty batch `rows`, and the `counts` that saving it returned."""
        self.cities |= {rows.series[index].city for index in np.flatnonzero(np.bincount(rows.series_ids)).tolist()}
        self.first_date = min(self.first_date, str(rows.times.min())[:10])
        self.last_date = max(self.last_date, str(rows.times.max())[:10])
        self.counts += counts


@dataclass
class ImportSummary:
    """The outcome of one import."""

    dry_run: bool = False
    batch_id: int | None = None  # the number for `airq imports undo`; None if nothing was written
    files: list[FileOutcome] = field(default_factory=list)
    stored: dict[str, KindSummary] = field(default_factory=dict)  # by `RecordKind`, or "stations"
    diagnostics: ImportDiagnostics = field(default_factory=ImportDiagnostics)

    @property
    def refused_files(self) -> list[FileOutcome]:
        return [file for file in self.files if file.refusal]

    @property
    def has_new_data(self) -> bool:
        """Whether any saved row was more than a repetition of what its source had already stored."""
        total = sum((section.counts for section in self.stored.values()), SaveCounts())
        return total.new + total.changed + total.outranked + total.unchanged > total.repeated

    def format_refusals(self) -> list[str]:
        """Return one line for each refused file, with its name and the reason."""
        return [file.refusal_line for file in self.refused_files]

    def format_report(self) -> str:
        """Return the multi-line report for the user. The reasons for refusals are in `format_refusals`."""
        ignored_names = [file.name for file in self.files if file.ignored]
        refused_count = len(self.refused_files)
        read_count = len(self.files) - refused_count - len(ignored_names)
        lines = [f"Files: {read_count:,} read, {refused_count:,} refused"]
        if ignored_names:
            lines.append(f"Not tables, so left alone: {format_names(ignored_names)}")
        for kind, section in self.stored.items():
            lines += _format_section(kind, section)
        lines += _format_counts("Rows skipped", self.diagnostics.skipped_rows)
        lines += _format_counts("Values set aside", self.diagnostics.masked_values)
        notes = sorted(self.diagnostics.notes)
        lines += [f"Note: {note}" for note in notes[:MAX_NOTES_SHOWN]]
        if len(notes) > MAX_NOTES_SHOWN:
            lines.append(f"And {len(notes) - MAX_NOTES_SHOWN} more notes.")
        if any(section.counts.outranked for section in self.stored.values()):
            lines.append("Outranked values are kept but not used. If they are audited, --audited makes them stand.")
        if self.dry_run:
            lines.append("This was a dry run: nothing was written.")
        elif self.batch_id is None:
            lines.append("All of this was stored before." if self.stored else "Nothing was stored.")
        else:
            lines.append(f"This is import {self.batch_id}. To take it back: airq imports undo {self.batch_id}")
        return "\n".join(lines)


def format_names(names: list[str], max_count: int = MAX_NAMES_SHOWN) -> str:
    """Join the first `max_count` of `names` with commas, followed by the number of omitted ones."""
    text = ", ".join(names[:max_count])
    omitted_count = len(names) - max_count
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text


def _format_section(kind: str, section: KindSummary) -> list[str]:
    """Return the report's lines on the dates, places and rows of one `kind` of record."""
    counts = section.counts
    outranked = f", {counts.outranked:,} kept beside a better source's (outranked)" if counts.outranked else ""
    place_label = "Places" if kind == "stations" else "Cities"
    return [
        f"{kind.capitalize()}: {section.first_date} to {section.last_date}",
        f"  {place_label} ({len(section.cities):,}): {format_names(sorted(section.cities))}",
        f"  Rows: {counts.new:,} new, {counts.changed:,} changed, {counts.unchanged:,} unchanged{outranked}",
    ]


def _format_counts(title: str, counts_by_reason: Counter[str]) -> list[str]:
    """Return a line with `title` and the total, then one for each reason; or no lines if the total is zero."""
    lines = [f"  {count:,}  {reason}" for reason, count in counts_by_reason.most_common() if count]
    return [f"{title}: {counts_by_reason.total():,}", *lines] if lines else []
