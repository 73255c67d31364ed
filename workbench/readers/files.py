"""Opening files, compressed or not, and reading their lines."""

import bz2
import gzip
import hashlib
import io
import json
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from workbench.errors import WorkbenchError

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

MAX_CHARACTERS = 2**27  # in a line or a field; text8, which is a single line, has 100 million
_PIECE_CHARACTERS = 30_000_000
_NOTES = re.compile(r"(?i)(readme|licen[cs]e|classes|_success)(\..*)?|urls_.*\.txt|.*\.feat")  # the last two: aclImdb
_HASHED_BYTES = 2**20  # by one thread at a time
_BLOCK_CHARACTERS = 2**15  # read at once: small enough to stay in the processor's cache


def _open_only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise WorkbenchError(f"{path} holds {len(names)} files; unpack it and name the one to read")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_only_member,
}


def suffix_of(path: Path) -> str:
    """The suffix that names the format: `.csv` for `train.CSV.bz2`."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


def is_note(path: Path) -> bool:
    """Whether a file in a data folder is about the data."""
    return _NOTES.fullmatch(path.name) is not None


def data_files(source: Paths, is_data: Callable[[Path], bool], kind: str) -> list[Path]:
    """The named files, and the data files below the named folders in their natural order. None comes twice."""
    found: dict[Path, Path] = {}
    for named in [source] if isinstance(source, str | os.PathLike) else source:
        path = Path(named).expanduser()
        if not path.exists():
            raise WorkbenchError(f"there is no file or folder {path}; check the path")
        inside = [
            file for file in path.rglob("*") if not re.search(r"(^|/)(\.|__MACOSX)", file.relative_to(path).as_posix())
        ]
        files = (
            [path]
            if not path.is_dir()
            else sorted(
                (file for file in inside if file.is_file() and is_data(file) and not is_note(file)), key=_natural
            )
        )
        if not files:
            raise WorkbenchError(f"{path} holds no {kind} files; check the path")
        found |= {file.resolve(): file for file in files}
    if not found:
        raise WorkbenchError(f"the list of {kind} files is empty; name at least one")
    return list(found.values())


def _natural(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.as_posix()), path.as_posix()


def read_json(path: Path, encoding: str) -> Any:
    with open_text(path, encoding) as stream:
        text = stream.read().removeprefix("\ufeff")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise WorkbenchError(f"{path} is not valid JSON ({error}); correct it, or get it again") from error


def digest_of(path: Path) -> str:
    if path.exists() and not path.is_file():
        raise WorkbenchError(f"{path} is not a regular file; name a file, and save piped text to one first")

    def digest_from(start: int) -> bytes:
        with path.open("rb") as stream:
            stream.seek(start)
            return hashlib.sha256(stream.read(_HASHED_BYTES)).digest()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return hashlib.sha256(b"".join(pool.map(digest_from, range(0, path.stat().st_size, _HASHED_BYTES)))).hexdigest()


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
    lines: list[str] = []
    size = 0
    for block, n_characters in _line_blocks(path, encoding):
        lines += block
        if (size := size + n_characters) >= _PIECE_CHARACTERS:
            yield lines
            lines, size = [], 0
    if lines:
        yield lines


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    return chain.from_iterable(block for block, _ in _line_blocks(path, encoding))


def _line_blocks(path: Path, encoding: str) -> Iterator[tuple[list[str], int]]:
    with open_text(path, encoding) as stream:
        block = stream.read(_BLOCK_CHARACTERS).removeprefix("\ufeff")
        while block:
            *lines, last = block.split("\n")
            last += stream.readline(MAX_CHARACTERS + 1 - len(last))
            if len(last.removesuffix("\n")) > MAX_CHARACTERS:
                raise WorkbenchError(f"{path} has a line of more than {MAX_CHARACTERS:,} characters; break it up")
            yield [*lines, last.removesuffix("\n")] if last else lines, len(block) + len(last)
            block = stream.read(_BLOCK_CHARACTERS)
