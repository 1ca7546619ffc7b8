"""The size that a NetCDF file's header implies, by which a truncated file is recognized.

The library reads the missing part of a classic file as zeros, and reports a short HDF5 file only as damaged.
"""

import math
import mmap
import struct
from dataclasses import dataclass
from pathlib import Path

from airq_core.errors import TruncatedFileError

# The bytes of one value of each type of the classic format, by its code.
_TYPE_SIZES = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), start=1))
_UINT32 = struct.Struct(">I")
_UINT64 = struct.Struct(">Q")


def read_expected_size(path: Path) -> int:
    """Return the least size in bytes of the file at `path`, or 0 if its header implies none.

    Raise `TruncatedFileError` if the header itself is incomplete.
    """
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        try:
            if content[:3] == b"CDF":
                return _ClassicHeader(content, _UINT64 if content[3] == 5 else _UINT32).read_file_size()
            # In HDF5's superblock, the offsets of the end-of-file address and of its size depend on the version.
            version = content[8]
            address_offset = {0: 40, 1: 44}.get(version, 28)
            address_size = content[13 if version < 2 else 9]
            return struct.unpack_from("<Q", content, address_offset)[0] if address_size == 8 else 0
        except (struct.error, LookupError, OverflowError):
            raise TruncatedFileError("Its NetCDF header is truncated or damaged. Copy it again.") from None


@dataclass
class _ClassicHeader:
    """A parser of the header of CDF-1, CDF-2 and CDF-5, as the NetCDF User's Guide specifies them."""

    content: mmap.mmap
    count_format: struct.Struct
    offset: int = 4  # after the signature

    def read_file_size(self) -> int:
        """Return the offset at which the last variable's data ends."""
        record_count = self._read_count()
        dimensions = [self._read_dimension() for _ in range(self._read_list_length())]
        self._skip_attributes()
        file_size = 0
        record_sizes = []
        first_record_end = 0
        for _ in range(self._read_list_length()):
            self._skip_name()
            lengths = [dimensions[self._read_count()] for _ in range(self._read_count())]
            self._skip_attributes()
            size = _TYPE_SIZES[self._read_integer(_UINT32)] * math.prod(filter(None, lengths))
            self._read_count()  # the padded size, which overflows above 4 GB
            end = self._read_integer(_UINT32 if self.content[3] == 1 else _UINT64) + size
            if lengths and lengths[0] == 0:  # the record dimension
                record_sizes.append(size)
                first_record_end = max(first_record_end, end)
            else:
                file_size = max(file_size, end)
        if not record_sizes or not record_count:
            return file_size
        record_size = record_sizes[0] if len(record_sizes) == 1 else sum(size + -size % 4 for size in record_sizes)
        return max(file_size, first_record_end + (record_count - 1) * record_size)

    def _read_integer(self, integer_format: struct.Struct) -> int:
        (value,) = integer_format.unpack_from(self.content, self.offset)
        self.offset += integer_format.size
        return value

    def _read_count(self) -> int:
        return self._read_integer(self.count_format)

    def _read_list_length(self) -> int:
        self.offset += _UINT32.size  # the tag that names the list's type
        return self._read_count()

    def _read_dimension(self) -> int:
        self._skip_name()
        return self._read_count()

    def _skip_name(self) -> None:
        length = self._read_integer(self.count_format)
        self.offset += length + -length % 4

    def _skip_attributes(self) -> None:
        for _ in range(self._read_list_length()):
            self._skip_name()
            size = _TYPE_SIZES[self._read_integer(_UINT32)] * self._read_integer(self.count_format)
            self.offset += size + -size % 4
