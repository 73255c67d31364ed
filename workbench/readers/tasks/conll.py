"""CoNLL-style tagging: a word a line, with an empty line after each sentence."""

import re
from collections import Counter
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from workbench.corpus.examples import Examples
from workbench.errors import WorkbenchError
from workbench.readers.files import lines_of
from workbench.readers.tasks.tables import table_of

_LIST = pa.large_list(pa.large_string())


def read_conll(path: str | Path, *, word: int = 0, tag: int = -1, encoding: str = "utf-8") -> Examples:
    """A row per sentence: `words` and `tags`, from the columns at those positions. IOB1 tags become BIO ones.

    Fields are separated by tabs or by spaces. A file of one column gives no tags.
    """
    path = Path(path).expanduser()
    lines = [
        (number, _fields(line)) for number, line in enumerate(lines_of(path, encoding), 1) if not _is_comment(line)
    ]
    width = max(Counter(len(fields) for _, fields in lines if fields).most_common(1), default=(1, 0))[0]
    if not (-width <= word < width and -width <= tag < width) or (width > 1 and word % width == tag % width):
        raise WorkbenchError(f"{path} has {width} columns; set word and tag to two different positions, counted from 0")
    for number, fields in lines:
        if fields and len(fields) != width:
            problem = f"has {len(fields)} fields where {width} are expected; put tabs between the fields"
            raise WorkbenchError(f"{path}, row {number}: {problem}")
    sentences = [[*group] for is_sentence, group in groupby((fields for _, fields in lines), bool) if is_sentence]
    if sentences and [name.casefold() for name in sentences[0][0]] in (
        ["word", "tag"],
        ["token", "tag"],
        ["token", "label"],
        ["word", "label"],
    ):
        raise WorkbenchError(f"{path}, row 1: this names the columns, and would be read as a word; delete it")
    rows = [
        {
            "words": [fields[word] for fields in sentence],
            "tags": _as_bio([fields[tag] for fields in sentence]) if width > 1 else None,
        }
        for sentence in sentences
    ]
    tags = {each for row in rows for each in row["tags"] or ()}
    if any(each.startswith(("B-", "I-")) for each in tags):  # a type's ids must not depend on its entities' lengths
        tags |= {"O", *(prefix + each[1:] for each in tags if each[1:2] == "-" for prefix in "BI")}
    return Examples(
        table=table_of(str(path), rows, {"words": _LIST, "tags": _LIST}, "tags"),
        name=str(path),
        task="tagging",
        classes=sorted(tags, key=lambda each: (each != "O", each[2:], each)) or None,
        facts={"sentences": len(rows), "words": sum(map(len, sentences))},
    )


def _is_comment(line: str) -> bool:
    return line.startswith("#") and re.match(r"# \S+ =|# (newdoc|newpar)\b", line) is not None


def _fields(line: str) -> tuple[str, ...]:
    """A tuple, which the garbage collector stops tracking. With a list a line, its passes outgrow the reading."""
    fields = [field.strip(" ") for field in line.strip(" \t").split("\t" if "\t" in line.strip() else " ")]
    return () if fields[0] == "-DOCSTART-" or not line.strip() else tuple(filter(None, fields))


def _as_bio(tags: list[str]) -> list[str]:
    """An entity that starts with `I-`, as in IOB1, starts with `B-`."""
    pairs = zip(["O", *tags], tags, strict=False)
    return [f"B{tag[1:]}" if tag.startswith("I-") and before[1:] != tag[1:] else tag for before, tag in pairs]
