"""What the reader reports about the files that it accepted."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime


@dataclass
class ImportDiagnostics:
    """Counts and notes for an import's summary, and the issue times that had to be assumed."""

    skipped_rows: Counter[str] = field(default_factory=Counter)  # by reason
    masked_values: Counter[str] = field(default_factory=Counter)  # by reason
    notes: set[str] = field(default_factory=set)
    # For each assumed issue time, the earliest time at which that forecast can have been issued.
    earliest_issue_times: dict[datetime, datetime] = field(default_factory=dict)

    def merge_from(self, other: "ImportDiagnostics") -> None:
        """Add the counts, notes and issue times of `other` to this object."""
        self.skipped_rows += other.skipped_rows
        self.masked_values += other.masked_values
        self.notes |= other.notes
        self.earliest_issue_times |= other.earliest_issue_times
