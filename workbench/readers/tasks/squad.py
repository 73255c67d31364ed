"""SQuAD 1.1 and 2.0: questions whose answers are spans of a paragraph."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from workbench.corpus.examples import Examples
from workbench.errors import WorkbenchError
from workbench.readers.files import read_json
from workbench.readers.tasks.tables import table_of

_TEXT = pa.large_string()
_COLUMNS = {"id": _TEXT, "question": _TEXT, "context": _TEXT}
_ANSWER_COLUMNS = {"answers": pa.large_list(_TEXT), "answer_start": pa.int64(), "is_impossible": pa.bool_()}


def read_squad(path: str | Path, *, encoding: str = "utf-8") -> Examples:
    """A row per question: `id`, `question`, `context`, `answers`, the first one's `answer_start`, and `is_impossible`.

    A file without answers gives the first three only.
    """
    path = Path(path).expanduser()
    try:
        paragraphs = [paragraph for article in read_json(path, encoding)["data"] for paragraph in article["paragraphs"]]
        pairs = [(paragraph["context"], question) for paragraph in paragraphs for question in paragraph["qas"]]
        has_answers = any(question.get("answers") or question.get("is_impossible") for _, question in pairs)
        rows = [_row(path, context, question, has_answers) for context, question in pairs]
    except (KeyError, TypeError, AttributeError) as error:
        raise WorkbenchError(
            f"{path} is not in SQuAD's format ({type(error).__name__}: {error}); check the file"
        ) from error
    facts = {
        "paragraphs": len(paragraphs),
        "questions": len(rows),
        "impossible": sum(row.get("is_impossible", 0) for row in rows),
    }
    table = table_of(str(path), rows, _COLUMNS | _ANSWER_COLUMNS, *_ANSWER_COLUMNS)
    return Examples(table=table, name=str(path), task="span", facts=facts)


def _row(path: Path, context: str, question: dict[str, Any], has_answers: bool) -> dict[str, Any]:
    row = {"id": str(question["id"]), "question": question["question"].strip(), "context": context}
    if not has_answers:
        return row
    answers = [] if question.get("is_impossible") else question["answers"]
    texts = [answer["text"] for answer in answers]
    start = answers[0]["answer_start"] if answers else -1
    if answers and not (start >= 0 and texts[0].strip() and context.startswith(texts[0], start)):
        problem = f"the answer {texts[0]!r:.40} is not at character {start} of its paragraph; correct answer_start"
        raise WorkbenchError(f"{path}, question {row['id']}: {problem}")
    return row | {"answers": texts, "answer_start": start, "is_impossible": not answers}
