"""Recognition of NetCDF and GRIB by their content, because such files often have no extension."""

import bz2
import gzip
import re
from typing import IO, Literal, cast

GridFormat = Literal["NetCDF", "GRIB"]

SIGNATURE_BYTES = 128
_SIGNATURES: dict[GridFormat, re.Pattern[bytes]] = {
    "NetCDF": re.compile(rb"CDF[\x01\x02\x05]|\x89HDF"),
    # A message may follow the heading of a WMO bulletin. Its eighth byte is its edition.
    "GRIB": re.compile(rb".{0,100}?GRIB...[\x01\x02]", re.DOTALL),
}


def detect_grid_format(stream: IO[bytes]) -> GridFormat | None:
    """Return the gridded format of the seekable `stream`, which may be compressed with gzip or bzip2, or None."""
    signature = open_decompressed(stream).read(SIGNATURE_BYTES)
    if signature.startswith(b"PK"):  # a zip that holds an uncompressed GRIB file
        return None
    return next((name for name, pattern in _SIGNATURES.items() if pattern.match(signature)), None)


def open_decompressed(stream: IO[bytes]) -> IO[bytes]:
    """Return a reader of the content of a gzip or bzip2 `stream`, or else `stream` itself, positioned at its start."""
    stream.seek(0)
    signature = stream.read(3)
    stream.seek(0)
    if signature.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.GzipFile(fileobj=stream))
    return cast(IO[bytes], bz2.BZ2File(stream)) if signature == b"BZh" else stream
