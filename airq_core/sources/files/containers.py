"""Iteration over the files in directories and zips. No zip member is extracted to a path of its own name."""

import io
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from tempfile import TemporaryFile
from typing import IO

from airq_core.errors import TruncatedFileError, UnreadableFileError
from airq_core.sources.files import limits
from airq_core.sources.files.grid_formats import GridFormat, detect_grid_format
from airq_core.sources.files.limits import check_limit

# Inside a directory or zip, only these and grids are read. A file that the user names is read whatever its extension.
TABLE_EXTENSIONS = {".csv", ".tsv", ".tab", ".txt", ".dat", ".xlsx", ".xlsm", ".xls", ".ods", ".et", ".zip"}
# A file that is named like a grid but is not one is refused, instead of being skipped.
_GRID_FILE_NAME = re.compile(r"wrfout_d\d\d[^.]*|.*\.(nc4?|ncf|gri?b[12]?)", re.IGNORECASE)
_README_FILE_NAME = re.compile(r"(readme|licen[cs]e|.*说明|.*必读)\.txt", re.IGNORECASE)
_ZIP_BASED_EXTENSIONS = (".zip", ".xlsx", ".xlsm", ".ods")
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "content.xml"}
_READ_ERRORS = (OSError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, NotImplementedError)
_ZIP_FLAG_UTF8_NAME = 0x800
_ZIP_FLAG_ENCRYPTED = 0x1
_ZIP_SYSTEM_WINDOWS = 0


@dataclass(frozen=True)
class InputFile:
    """A file on disk, in a zip or in memory."""

    name: str  # starts at the path that the user gave, as in 2023.zip/01/北京.csv
    size: int = 0  # in bytes, uncompressed
    opener: Callable[[], IO[bytes]] = io.BytesIO
    error: str | None = None  # why it cannot be opened
    ignored: bool = False  # its name shows that it is not a table
    path: Path | None = None  # of a file that is on disk by itself
    grid_format: GridFormat | None = None  # None for a table

    @classmethod
    def from_bytes(cls, name: str, data: bytes) -> "InputFile":
        return cls(name, len(data), partial(io.BytesIO, data))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the file as a binary stream. I/O and decompression errors become `UnreadableFileError`."""
        if self.error:
            raise UnreadableFileError(self.error)
        try:
            with self.opener() as stream:
                yield stream
        except EOFError:
            raise TruncatedFileError("It cannot be read: its compressed data is truncated. Copy it again.") from None
        except _READ_ERRORS as error:
            raise UnreadableFileError(f"It cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def detect_encoding(data: bytes) -> str:
    """Return which of UTF-8, GB18030 and UTF-16 decodes `data`. Raise `UnreadableFileError` if none does."""
    from charset_normalizer import from_bytes

    # chunk_size=0 disables the plausibility score, which takes a header such as SO2(μg/m3) for noise.
    match = from_bytes(data, cp_isolation=["utf_8", "gb18030", "utf_16"], steps=1, chunk_size=0).best()
    if match is None:
        raise UnreadableFileError("It is not text in UTF-8, GBK or UTF-16. Save it as CSV UTF-8 or as xlsx.")
    return match.encoding


def iterate_files(path: Path) -> Iterator[InputFile]:
    """Yield every file at or under `path`, sorted by name, with zips expanded and system files skipped.

    An unreadable file has its `error` set. One in a directory or zip is `ignored` unless it is a grid or is named like
    a table. A zip member is valid only until the next is yielded.
    """
    return _walk_path(path, get_printable_name(path), set())


def get_printable_name(path: Path) -> str:
    """Return the last component of `path`, with `.` and `..` resolved and unprintable characters replaced."""
    return _replace_unprintable(path.name if path.name.strip(".") else path.resolve().name)


def is_system_file(name: str) -> bool:
    """Return whether `name` is a hidden file, or a lock or metadata file of an editor or operating system."""
    return name.startswith((".", "~$", "__MACOSX")) or name.lower() in ("thumbs.db", "desktop.ini")


def _has_table_name(path: PurePath) -> bool:
    """Return whether the name of `path` suggests a data file, which is read when found in a directory or zip."""
    if _GRID_FILE_NAME.fullmatch(path.name):
        return True
    return path.suffix.lower() in TABLE_EXTENSIONS and not _README_FILE_NAME.fullmatch(path.name)


def _open_binary(path: Path) -> IO[bytes]:
    return path.open("rb")


def _walk_path(path: Path, name: str, visited_directories: set[Path]) -> Iterator[InputFile]:
    """Yield the files at or under `path`, whose display name is `name`. An unreadable path yields a failed file."""
    try:
        if path.is_file():
            file = InputFile(name, path.stat().st_size, lambda: path.open("rb"), path=path)
            yield from _expand_zip(_identify_grid(file), limits.MAX_ZIP_BYTES, depth=1)
            return
        directory = path.resolve()
        if directory in visited_directories:  # symbolic links can form a cycle
            return
        visited_directories.add(directory)
        for child in sorted(child for child in path.iterdir() if not is_system_file(child.name)):
            child_name = f"{name}/{_replace_unprintable(child.name)}"
            if child.is_dir() or _has_table_name(child):
                yield from _walk_path(child, child_name, visited_directories)
            elif child.is_file():
                yield _identify_grid(
                    InputFile(child_name, opener=partial(_open_binary, child), ignored=True, path=child)
                )
            else:
                yield InputFile(child_name, ignored=True)
    except OSError as error:
        yield InputFile(name, error=f"It cannot be read: {error.strerror}.")


def _identify_grid(file: InputFile) -> InputFile:
    """Return `file` with its `grid_format`, and not `ignored`, if its content is NetCDF or GRIB."""
    try:
        with file.open() as stream:
            grid_format = detect_grid_format(stream)
    except UnreadableFileError as error:
        return replace(file, error=str(error))
    if grid_format:
        return replace(file, grid_format=grid_format, ignored=False)
    if _GRID_FILE_NAME.fullmatch(PurePosixPath(file.name).name) and not _starts_as_zip(file):
        return replace(file, error="It is named like a NetCDF or GRIB file, but does not begin as one. Copy it again.")
    return file


def _starts_as_zip(file: InputFile) -> bool:
    """Return whether `file` has a zip's signature. The Climate Data Store may deliver one under a NetCDF name."""
    with file.open() as stream:
        return stream.read(2) == b"PK"


def _expand_zip(file: InputFile, max_bytes: int, depth: int) -> Iterator[InputFile]:
    """Yield the members of `file` recursively if it is a zip other than a workbook, and otherwise `file` itself.

    `max_bytes` is its share of the limit on uncompressed size, and `depth` its nesting level. A zip that is damaged or
    exceeds a limit is yielded with its `error` set.
    """
    try:
        if not _starts_as_zip(file):
            yield file
            return
        with file.open() as stream, _make_seekable(stream) as seekable, zipfile.ZipFile(seekable) as archive:
            total_bytes = sum(member.file_size for member in archive.infolist())
            if _WORKBOOK_MEMBERS & set(archive.namelist()):
                check_limit(total_bytes, limits.MAX_WORKBOOK_BYTES, "bytes of unpacked sheets")
                yield file
                return
            check_limit(total_bytes, max_bytes, "bytes when unpacked")
            check_limit(len(archive.infolist()), limits.MAX_ZIP_MEMBERS, "files")
            check_limit(depth, limits.MAX_ZIP_DEPTH, "levels of zips within zips")
            for member in _iterate_members(archive, file.name):
                if member.name.lower().endswith(_ZIP_BASED_EXTENSIONS):
                    yield from _expand_zip(member, max_bytes * member.size // max(total_bytes, 1), depth + 1)
                else:
                    yield _identify_grid(member)
    except UnreadableFileError as error:
        yield replace(file, error=str(error))


@contextmanager
def _make_seekable(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield `stream`, or a temporary copy if it is a zip member, in which each backward seek decompresses it again."""
    stream.seek(0)
    if not isinstance(stream, zipfile.ZipExtFile):
        yield stream
        return
    with TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        yield copy


def _iterate_members(archive: zipfile.ZipFile, archive_name: str) -> Iterator[InputFile]:
    """Yield the files in `archive`, sorted by path and without system files."""
    members = [(PurePosixPath(_decode_member_name(member).replace("\\", "/")), member) for member in archive.infolist()]
    for path, member in sorted(members, key=lambda pair: pair[0]):
        if member.is_dir() or any(is_system_file(part) and part != ".." for part in path.parts):
            continue
        yield InputFile(
            _replace_unprintable(f"{archive_name}/{path}"),
            member.file_size,
            partial(archive.open, member),
            error="It needs a password. Unpack the zip first." if member.flag_bits & _ZIP_FLAG_ENCRYPTED else None,
            ignored=not _has_table_name(path),
        )


def _decode_member_name(member: zipfile.ZipInfo) -> str:
    """Return the name of `member`. `zipfile` decodes a name that states no encoding as cp437, which garbles Chinese."""
    if member.flag_bits & _ZIP_FLAG_UTF8_NAME or member.filename != member.orig_filename:
        return member.filename
    raw_name = member.filename.encode("cp437")
    encoding = "gb18030" if member.create_system == _ZIP_SYSTEM_WINDOWS else detect_encoding(raw_name)
    return raw_name.decode(encoding, "replace")


def _replace_unprintable(name: str) -> str:
    """Replace each unprintable character of `name` with "?"."""
    return "".join(character if character.isprintable() else "?" for character in name)
