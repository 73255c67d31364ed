"""ensemble, import-fastai and export-fastai."""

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
    members = (wb.load(folder, encoder=arguments.encoder) for folder in arguments.models)
    wb.save(wb.ensemble(*members), arguments.out, overwrite=arguments.overwrite)


def import_fastai(arguments: Arguments) -> None:
    """Save fastai's AWD-LSTM weights and vocabulary as one of our models."""
    options = {name: getattr(arguments, name) for name in ("vocab", "backwards", "tokenizer", "lang")}
    wb.save(wb.import_fastai(arguments.source, **options), arguments.out, overwrite=arguments.overwrite)


def export_fastai(arguments: Arguments) -> None:
    """Write a model's weights and vocabulary for fastai's own learners."""
    wb.export_fastai(wb.load(arguments.model), arguments.out, overwrite=arguments.overwrite)
