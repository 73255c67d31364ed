"""RACE: passages with multiple-choice questions."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from workbench.corpus.examples import Examples
from workbench.errors import WorkbenchError
from workbench.readers.files import Paths, data_files, lines_of, read_json, suffix_of
from workbench.readers.structured import json_objects
from workbench.readers.tasks.tables import table_of

_LETTERS = ["A", "B", "C", "D"]
_TEXT = pa.large_string()
_COLUMNS = {"id": _TEXT, "passage": _TEXT, "question": _TEXT, "options": pa.large_list(_TEXT), "label": _TEXT}


def read_race(source: Paths, *, encoding: str = "utf-8") -> Examples:
    """A row per question, from RACE's folders or JSON Lines: `id`, `passage`, `question`, `options`, `label`.

    Whitespace is cleaned. Files without answers give no labels. The counts go to standard error and into `facts`.
    """
    files = data_files(source, _is_data, "RACE")
    passages = [_questions(place, item) for file in files for place, item in _items(file, encoding)]
    rows = [row for passage in passages for row in passage]
    name = str(source) if isinstance(source, str | Path) else " + ".join(map(str, source))  # type: ignore[arg-type]
    taken: set[str] = set()
    for number, row in enumerate(rows):  # folders may use the same names
        row["id"] += f"#{number}" if row["id"] in taken else ""
        taken.add(row["id"])
    print(f"{name}: {len(passages):,} passages, {len(rows):,} questions", file=sys.stderr)
    facts = {"passages": len(passages), "questions": len(rows)}
    return Examples(
        table=table_of(name, rows, _COLUMNS, "label"), name=name, task="choice", classes=_LETTERS, facts=facts
    )


def _is_data(path: Path) -> bool:
    return suffix_of(path) in (".txt", ".json", ".jsonl") and path.stem.lower() != "index"


def _items(file: Path, encoding: str) -> Iterator[tuple[str, Any]]:
    lines = [line.strip() for line in lines_of(file, encoding) if line.strip()]
    if len(lines) > 1 and lines[0].endswith("}"):
        yield from ((f"{file}, row {number}", item) for number, item in json_objects(file, encoding))
    else:
        yield str(file), read_json(file, encoding)


def _questions(place: str, item: Any) -> list[dict[str, Any]]:
    keys = {"article": str, "questions": list, "options": list}
    if not isinstance(item, dict) or not all(isinstance(item.get(key), kind) for key, kind in keys.items()):
        raise WorkbenchError(f"{place} is not a RACE passage; it needs an article, and lists of questions and options")
    questions, passage = item["questions"], _clean(item["article"])
    answers = item.get("answers", [None] * len(questions))
    for name, values in {"lists of options": item["options"], "answers": answers}.items():
        if (count := len(values) if isinstance(values, list) else 0) != len(questions):
            problem = f"there are {count} {name} for {len(questions)} questions; give one each"
            raise WorkbenchError(f"{place}, question {min(count, len(questions)) + 1}: {problem}")
    rows = []
    for number, (question, options, answer) in enumerate(zip(questions, item["options"], answers, strict=True), 1):
        if (count := len(options) if isinstance(options, list) else 0) != len(_LETTERS):
            raise WorkbenchError(f"{place}, question {number}: there are {count} options; give {len(_LETTERS)}")
        label = answer if "answers" not in item else _clean(answer).upper()
        if "answers" in item and label not in _LETTERS:
            raise WorkbenchError(f"{place}, question {number}: the answer is {answer!r:.20}; give A, B, C or D")
        row = {"id": f"{item.get('id', Path(place).name)}-{number}", "passage": passage, "question": _clean(question)}
        rows.append(row | {"options": [*map(_clean, options)], "label": label})
    return rows


def _clean(text: Any) -> str:
    return " ".join(str(text).split())
