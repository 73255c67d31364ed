"""Articles from WikiExtractor's output, Wikipedia's Parquet files, or plain text."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path

import pyarrow as pa

from workbench.errors import WorkbenchError
from workbench.readers.files import lines_of, suffix_of
from workbench.readers.records import Layout
from workbench.readers.sources import file_records, has_table_suffix
from workbench.readers.structured import json_objects


def read_articles(source: Path, encoding: str) -> Iterator[str]:
    """Each article's text. A folder's files are read in sorted order, at any depth, apart from hidden ones."""
    if not source.is_dir():
        yield from _articles_in(source, encoding, is_only_file=True)
        return
    visible = (path for path in source.rglob("*") if not any(part[0] == "." for part in path.relative_to(source).parts))
    files = sorted(path for path in visible if path.is_file())
    files = [file for file in files if file.suffix == ".parquet"] or files  # a hub download has a README too
    for file in files:
        yield from _articles_in(file, encoding, is_only_file=len(files) < 3)


def _articles_in(path: Path, encoding: str, is_only_file: bool) -> Iterable[str]:
    if path.suffix == ".parquet":
        return _parquet(path)
    is_json = suffix_of(path) in (".jsonl", ".json", ".ndjson")
    if has_table_suffix(path) and not is_json:
        return chain.from_iterable(part.texts for part in file_records(path, Layout(encoding=encoding), False))
    first_line = next((line for line in lines_of(path, encoding) if line.strip()), "")
    if is_json or first_line.startswith('{"'):
        return _json(path, encoding)
    if first_line.startswith("<doc "):
        return _extracted(path, encoding)
    return _plain(path, encoding) if is_only_file else ["\n".join(lines_of(path, encoding))]


def _parquet(path: Path) -> Iterator[str]:
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(path)
    except pa.ArrowInvalid as error:
        raise WorkbenchError(f"{path} is damaged, or is not a Parquet file; get it again") from error
    if "text" not in file.schema_arrow.names:
        raise WorkbenchError(f"{path} has no column named text, only {', '.join(file.schema_arrow.names)}; rename one")
    for batch in file.iter_batches(batch_size=1000, columns=["text"]):
        yield from filter(None, batch["text"].to_pylist())


def _json(path: Path, encoding: str) -> Iterator[str]:
    for number, item in json_objects(path, encoding):
        if not isinstance(item.get("text"), str):
            raise WorkbenchError(f'{path}, row {number}: there is no string named "text"; add it')
        yield item["text"]


def _extracted(path: Path, encoding: str) -> Iterator[str]:
    lines: list[str] = []
    for line in lines_of(path, encoding):
        if line.startswith("<doc ") or line.strip() == "</doc>":
            yield from ["\n".join(lines)] if lines else []
            lines = []
        elif line.strip():
            lines.append(line)
    if lines:
        raise WorkbenchError(f"{path} ends in the middle of an article; extract it again")


def _plain(path: Path, encoding: str) -> Iterator[str]:
    """Blank lines separate articles. In a file that has none between its texts, each line is an article."""

    def blocks() -> Iterator[Iterator[str]]:
        runs = groupby(lines_of(path, encoding), key=lambda line: bool(line.strip()))
        return (lines for has_text, lines in runs if has_text)

    has_several = any(number > 0 for number, _ in enumerate(blocks()))
    return map("\n".join, blocks()) if has_several else chain.from_iterable(blocks())
