"""ensemble, import-fastai and export-fastai."""

import time
from pathlib import Path
from typing import Any

import workbench as wb
from workbench.cli.options import Arguments, add_command, add_encoder_option


def register(commands: Any) -> None:
    joining = add_command(commands, ensemble, has_json=False)
    joining.add_argument("models", metavar="CLASSIFIER", nargs="+")
    add_encoder_option(joining)

    importing = add_command(commands, import_fastai, has_json=False)
    importing.add_argument("source", metavar="SOURCE", help="wt103-fwd, wt103-bwd, a .pth file, or its folder")
    importing.add_argument("--vocab", help="the pickled list of tokens (default: the .pkl file beside the weights)")
    importing.add_argument("--backwards", action="store_true", default=None, help="the default if bwd is in its name")
    importing.add_argument("--tokenizer", default="fastai", help="the one that it was trained with (default: fastai)")
    importing.add_argument("--lang", default="en", help="the language's code (default: en)")

    exporting = add_command(commands, export_fastai, has_json=False)
    exporting.add_argument("model", metavar="MODEL")

    for parser in (joining, importing, exporting):
        parser.add_argument("--out", required=True, help="the folder to write")
        parser.add_argument("--overwrite", action="store_true", help="replace the model that is there")


def ensemble(arguments: Arguments) -> None:
    """Save several classifiers as one that averages their probabilities."""
    from workbench.saved.folder import save

    started, out = _start(arguments)
    members = [wb.load(folder, encoder=arguments.encoder) for folder in arguments.models]
    combined = wb.ensemble(*members)
    save(combined, out, overwrite=arguments.overwrite)
    _record(out, combined, dict(zip(arguments.models, members, strict=True)), started)


def import_fastai(arguments: Arguments) -> None:
    """Save fastai's AWD-LSTM weights and vocabulary as one of our models."""
    from workbench.saved.folder import save

    started, out = _start(arguments)
    options = {name: getattr(arguments, name) for name in ("vocab", "backwards", "tokenizer", "lang")}
    imported = wb.import_fastai(arguments.source, **options)
    save(imported, out, overwrite=arguments.overwrite)
    _record(out, imported, {arguments.source: imported}, started)


def export_fastai(arguments: Arguments) -> None:
    """Write a model's weights and vocabulary for fastai's own learners."""
    from workbench.saved.folder import holds_a_model

    started, out = _start(arguments)
    loaded = wb.load(arguments.model)
    wb.export_fastai(loaded, out, overwrite=arguments.overwrite)
    if not holds_a_model(out):  # a model's own record stays
        _record(out, loaded, {arguments.model: loaded}, started)


def _start(arguments: Arguments) -> tuple[float, Path]:
    """The time, and the output folder."""
    from workbench.runs.saving import refuse_to_replace_a_record

    out = Path(arguments.out).expanduser()
    refuse_to_replace_a_record(out, arguments.overwrite)
    return time.monotonic(), out


def _record(out: Path, written: Any, sources: dict[str, Any], started: float) -> None:
    """These commands read no text, so their data is the models that they were given."""
    from workbench.runs.saving import record_model
    from workbench.training.transfer import checksum_of

    data = {
        f"model {number}": {"name": name, "source": checksum_of(source.model)}
        for number, (name, source) in enumerate(sources.items(), 1)
    }
    record_model(out, written.model, data=data, seconds=time.monotonic() - started)
