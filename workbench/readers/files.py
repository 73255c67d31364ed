"""Opening files, compressed or not, and reading their lines."""

import gzip
import hashlib
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from workbench.errors import WorkbenchError

MAX_CHARACTERS = 2**27  # in a line or a field; text8, which is a single line, has 100 million
_PIECE_CHARACTERS = 30_000_000


def _open_only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise WorkbenchError(f"{path} holds {len(names)} files; unpack it and name the one to read")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": lambda path: pa.CompressedInputStream(path.open("rb"), "bz2"),
    ".xz": lzma.open,
    ".zip": _open_only_member,
}


def suffix_of(path: Path) -> str:
    """The suffix that names the format: `.csv` for `train.CSV.bz2`."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


def digest_of(path: Path) -> str:
    if path.exists() and not path.is_file():
        raise WorkbenchError(f"{path} is not a regular file; name a file, and save piped text to one first")
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    opener = _OPENERS.get(path.suffix.lower())
    try:
        with opener(path) if opener else path.open("rb") as stream:
            yield stream
    except (OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
        if getattr(error, "errno", None):  # the system's own error, such as a missing file
            raise
        raise WorkbenchError(f"{path} is damaged, or is not a {path.suffix} file ({error}); get it again") from error


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """The file as text, with every kind of line end read as `\\n`."""
    with open_bytes(path) as stream:
        try:
            text = io.TextIOWrapper(stream, encoding)
        except LookupError as error:
            raise WorkbenchError(f"there is no encoding {encoding!r}; try utf-8, latin-1 or cp1252") from error
        try:
            yield text
        except UnicodeError as error:
            raise WorkbenchError(
                f"{path} is not {encoding} text; name its encoding with the encoding setting, as in --encoding latin-1"
            ) from error


def line_pieces(path: Path, encoding: str) -> Iterator[list[str]]:
    """The file's lines without their ends, about 30 million characters at a time."""
    with open_text(path, encoding) as stream:
        piece = stream.read(_PIECE_CHARACTERS).removeprefix("\ufeff")
        while piece:
            lines = piece.split("\n")
            lines[-1] += stream.readline(MAX_CHARACTERS + 1 - len(lines[-1]))
            last = lines.pop()
            if len(last.removesuffix("\n")) > MAX_CHARACTERS:
                raise WorkbenchError(f"{path} has a line of more than {MAX_CHARACTERS:,} characters; break it up")
            yield [*lines, last.removesuffix("\n")] if last else lines
            piece = stream.read(_PIECE_CHARACTERS)


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    for piece in line_pieces(path, encoding):
        yield from piece
