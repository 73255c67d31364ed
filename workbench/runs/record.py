"""A run's record: plain JSON in its folder, replaced whole, so that a killed run's still opens."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from workbench.atomic import finite, write_json
from workbench.errors import WorkbenchError, check_version
from workbench.launch import is_first_process
from workbench.runs.environment import environment

FORMAT_VERSION = 1
RECORD = "run.json"

Record = dict[str, Any]

_FIGURES = (
    "perplexity",
    "accuracy",
    "macro_f1",
    "f1",
    "exact_match",
    "pearson",
    "spearman",
    "distance",
    "micro_f1",
    "matthews",
    "mse",
    "bits_per_character",
)
_FIGURES_WITH_METHODS = (*_FIGURES, "cache_perplexity", "dynamic_perplexity")


def write_record(folder: Path, *, finished: bool = True, **facts: Any) -> None:
    if is_first_process():
        blank: Record = {"settings": {}, "data": {}, "scores": {}, "curves": {}}
        write_json(
            folder / RECORD, {"format_version": FORMAT_VERSION, "finished": finished, **blank, **facts, **environment()}
        )


def read_record(run: str | Path) -> Record:
    """The record in a run's folder."""
    file = Path(run).expanduser() / RECORD
    try:
        record = json.loads(file.read_bytes())
        check_version(file, record["format_version"], FORMAT_VERSION)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise WorkbenchError(f"{run} has no {RECORD}; name a folder that a command or save wrote") from error
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise WorkbenchError(f"{file} is damaged, or is another program's; name the other runs") from error
    return record


def refuse_to_replace_a_run(folder: Path) -> None:
    if (folder / RECORD).exists():
        raise WorkbenchError(f"{folder} already holds a run; choose another folder, or set overwrite (--overwrite)")


def is_recorded(folder: Path, scores: dict[str, float]) -> bool:
    """Whether a finished record has these scores, as when a finished run is resumed. Its provenance must then stay."""
    record = read_record(folder) if (folder / RECORD).exists() else {}
    return bool(record.get("finished")) and record["scores"] == finite(scores)


def n_parameters(model: Any) -> int:
    """Tied ones count once."""
    return sum(parameter.numel() for parameter in model.parameters())


def find_records(runs: Iterable[Any], stages: bool = False) -> dict[str, Record]:
    """Each folder's own record, or else the outermost ones inside it. With `stages`, the innermost, oldest first."""

    def search(folder: Path) -> list[Path]:
        is_run = (folder / RECORD).is_file()
        if is_run and not stages:
            return [folder]
        inner = [
            run
            for child in sorted(folder.iterdir())
            if child.is_dir() and not child.is_symlink()
            for run in search(child)
        ]
        return inner or [folder] * is_run

    folders = [Path(run).expanduser() for each in runs for run in (each if isinstance(each, list | tuple) else [each])]
    found = [run for folder in folders for run in (folder.is_dir() and search(folder)) or [folder]]
    if not found:
        raise WorkbenchError("name at least one run's folder")
    records = {str(folder): read_record(folder) for folder in found}
    return dict(sorted(records.items(), key=lambda item: item[1].get("written", ""))) if stages else records


def scores_of(result: Mapping[str, Any]) -> dict[str, float]:
    """A result's figures, each under the name of the split that it is from."""
    headline = {
        f"{result.get('split', 'valid')}_{name}": result[name] for name in _FIGURES_WITH_METHODS if name in result
    }
    return {f"valid_{name}": result[f"valid_{name}"] for name in _FIGURES if f"valid_{name}" in result} | headline
