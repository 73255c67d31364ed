"""Results on standard output."""

import json
from collections.abc import Sequence
from typing import Any

from workbench.atomic import finite
from workbench.corpus.summary import Summary, as_table
from workbench.launch import is_first_process


def print_result(result: dict[str, Any], as_json: bool) -> None:
    if not is_first_process():
        return
    if as_json:
        print(json.dumps(finite(result), ensure_ascii=False))
        return
    sections = {name: value for name, value in result.items() if isinstance(value, Summary)}
    for name, section in sections.items():
        print(f"[{name}]\n{section!r}\n")
    kind = type(result) if isinstance(result, Summary) else Summary
    print(repr(kind({name: value for name, value in result.items() if name not in sections})))


def print_table(rows: Sequence[dict[str, Any]], header: bool = True) -> None:
    print(as_table(rows) if header else as_table(rows).partition("\n")[2])
