"""Runs side by side."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.corpus.summary import mean_and_deviation, shown
from workbench.runs.record import Record, find_records

if TYPE_CHECKING:
    import pandas as pd

_COSTS = ("parameters", "tokens_per_second", "seconds")


def report(*runs: str | Path, stages: bool = False) -> "pd.DataFrame":
    """A row per experiment, with the settings that differ, the scores, and the costs. `stages` gives each stage a row.

    Finished runs that differ only in their seeds share a row, with each score's mean and its sample `_deviation`.
    """
    import pandas as pd

    return pd.DataFrame(report_rows(find_records(runs, stages)))


def report_rows(records: Mapping[str, Record]) -> list[dict[str, Any]]:
    groups: dict[str, tuple[dict[str, Any], list[tuple[str, Any, Record]]]] = {}
    for name, record in records.items():
        settings = dict(_flat(record["settings"]))
        seed = [settings.pop(key) for key in list(settings) if key.replace(".", "_").rpartition("_")[2] == "seed"]
        settings |= {f"{role} data": data["source"][:8] for role, data in record["data"].items()}
        key = json.dumps(settings, sort_keys=True)
        is_repeat = key in groups and any(
            seed == other for _, other, _ in groups[key][1]
        )  # it would shrink the deviation
        groups.setdefault(key if record["finished"] and not is_repeat else name, (settings, []))[1].append(
            (name, seed, record)
        )

    all_settings = [settings for settings, _ in groups.values()]
    names = dict.fromkeys(name for settings in all_settings for name in settings)
    differing = [name for name in names if len({settings[name] for settings in all_settings if name in settings}) > 1]
    rows = [_row({name: settings.get(name) for name in differing}, members) for settings, members in groups.values()]
    scores = sorted(
        {name for row in rows for name in row} - {"run", "seeds", "finished", *differing, *_COSTS}, key=_by_split
    )
    columns = ["run", *["finished"] * (not all(row["finished"] for row in rows)), "seeds", *differing, *scores, *_COSTS]
    return [{name: row.get(name) for name in columns} for row in rows]


def _row(settings: dict[str, Any], members: list[tuple[str, Any, Record]]) -> dict[str, Any]:
    records = [record for _, _, record in members]
    by_seed = [scores for record in records for scores in record.get("scores_by_seed", [record["scores"]])]
    row = {"run": members[0][0], "finished": records[0]["finished"], "seeds": len(by_seed), **settings}
    row |= mean_and_deviation(
        [{name: float(value) for name, value in scores.items() if value is not None} for scores in by_seed]
    )
    costs = {name: [record[name] for record in records if record.get(name) is not None] for name in _COSTS}
    return row | {name: round(sum(values) / len(values)) for name, values in costs.items() if values}


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, shown(value) if isinstance(value, list) else value


def _by_split(name: str) -> tuple[bool, str]:
    return not name.startswith("valid_"), name
