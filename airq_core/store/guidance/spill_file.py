"""Store byte strings in a temporary file, deleted when the last reference is released, to limit the use of memory."""

import os
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from tempfile import TemporaryFile


class SpillFile:
    """An append-only temporary file, which stays open while any of its `SpilledBytes` is referenced."""

    def __init__(self) -> None:
        self.file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def append_payloads(self, payloads: Iterable[bytes]) -> list["SpilledBytes"]:
        """Write `payloads` to the file, and return a reference to each."""
        references = []
        offset = self.file.tell()
        for payload in payloads:
            self.file.write(payload)
            references.append(SpilledBytes(self, offset, len(payload)))
            offset += len(payload)
        self.file.flush()
        return references


@dataclass(slots=True)
class SpilledBytes:
    """A byte range of a `SpillFile`. `bytes()` reads it, from any thread, and it is pickled as plain bytes."""

    spill_file: SpillFile
    offset: int
    size: int

    def __bytes__(self) -> bytes:
        return os.pread(self.spill_file.file.fileno(), self.size, self.offset)

    def __reduce__(self) -> tuple:
        return bytes, (bytes(self),)
