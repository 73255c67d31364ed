"""report, compare and repeat."""

import json
from contextlib import chdir
from itertools import pairwise
from pathlib import Path
from typing import Any

import workbench as wb
from workbench.atomic import finite, replacing
from workbench.cli.options import Arguments, add_command, add_encoder_option, add_settings, given
from workbench.cli.printing import print_result
from workbench.errors import WorkbenchError, notify
from workbench.launch import is_first_process
from workbench.readers.records import Layout
from workbench.runs import tables
from workbench.runs.record import Record, find_records, read_record
from workbench.runs.report import flat_settings, is_seed, report_rows, with_columns

_FORMATS = {"table": tables.as_terminal, "markdown": tables.as_markdown, "latex": tables.as_latex, "csv": tables.as_csv}
_FORMAT_BY_SUFFIX = {".md": "markdown", ".tex": "latex", ".csv": "csv", ".html": "html", ".json": "json"}


def register(commands: Any) -> None:
    parser = add_command(commands, report)
    parser.add_argument("runs", metavar="RUN", nargs="+", help="a run's folder, or a folder of them")
    parser.add_argument("--format", choices=[*_FORMATS, "html"], help="the default is table, or as --out ends")
    parser.add_argument("--out", help="a file to write")
    parser.add_argument("--columns", metavar="NAME,...", help="show only these, in this order")
    parser.add_argument("--stages", action="store_true", help="give each stage of a run its own row")

    parser = add_command(commands, compare)
    parser.add_argument("models", metavar="MODEL", nargs=2)
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", help="cpu or cuda")
    add_encoder_option(parser)
    add_settings(parser, Layout, "reading")

    parser = add_command(commands, repeat)
    parser.add_argument("source", metavar="RUN")
    parser.add_argument("--out", required=True, help="the folder to write")
    parser.add_argument("--seed", type=int, help="in place of the run's own")
    add_encoder_option(parser)


def report(arguments: Arguments) -> None:
    """Show runs side by side: the settings that differ, the scores over seeds, and the costs."""
    records = find_records(arguments.runs, arguments.stages)
    kind = arguments.format or _FORMAT_BY_SUFFIX.get(Path(arguments.out or "").suffix, "table")
    rows = report_rows(records)
    if arguments.columns:
        rows = with_columns(rows, [name.strip() for name in arguments.columns.split(",")])
    if arguments.json or kind == "json":
        text = json.dumps(finite({"runs": rows}), ensure_ascii=False)
    elif kind == "html":
        from workbench.runs.page import as_page

        text = as_page(rows, records)
    else:
        text = _FORMATS[kind](rows)
    if arguments.out is None:
        return print(text)
    with replacing(Path(arguments.out).expanduser()) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def compare(arguments: Arguments) -> None:
    """Test whether two classifiers, or two language models, really differ on a file."""
    first, second = (wb.load(folder, encoder=arguments.encoder) for folder in arguments.models)
    options = {"seed": arguments.seed, "device": arguments.device}
    print_result(wb.compare(first, second, arguments.file, **options, **given(arguments, Layout)), arguments.json)


def repeat(arguments: Arguments) -> None:
    """Run a record's command again, from the folder that it was run in, and say what has changed since."""
    record, out = read_record(arguments.source), Path(arguments.out).expanduser().resolve()
    if not record["command"]:
        raise WorkbenchError(
            f"{arguments.source} was made from Python; run that code again, at the record's git_commit"
        )
    command = [word for word in record["command"] if word not in ("--resume", "--overwrite", "--json")]
    own_encoder = next((word for word in _values_of("--encoder", command) if ":" in word), None)
    if own_encoder and own_encoder != arguments.encoder:
        raise WorkbenchError(
            f"this run imports the encoder {own_encoder!r:.80}; if you trust it, name it again (--encoder)"
        )
    command += ["--out", str(out), *["--json"] * arguments.json]
    if arguments.seed is not None:
        command += ["--seed", str(arguments.seed)]
    with chdir(record["working_folder"] if Path(record["working_folder"]).is_dir() else "."):
        arguments.dispatch(command)
    if is_first_process() and (changed := _changes(record, read_record(out), ignore_seed=arguments.seed is not None)):
        notify(f"these differ from the first run: {', '.join(changed)}")


def _values_of(option: str, words: list[str]) -> list[str]:
    """Of every option that ends so, such as `--pretrain-encoder`."""
    split = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return [value for name, value in pairwise(split) if name.startswith("--") and name.endswith(option[2:])]


def _changes(before: Record, now: Record, ignore_seed: bool) -> list[str]:
    def facts(record: Record) -> dict[str, Any]:
        sources = {f"the {role} data": data["source"] for role, data in record["data"].items()}
        versions = {f"the version of {name}": value for name, value in record["versions"].items()}
        return dict(flat_settings(record["settings"])) | sources | versions

    old, new = facts(before), facts(now)
    return [name for name in old if old[name] != new.get(name) and not (ignore_seed and is_seed(name))]
