"""task, and finetune for a Hugging Face model."""

from dataclasses import fields
from typing import Any

import workbench as wb
from workbench.cli.options import Arguments, add_command, add_settings, add_task_file_options, given, settings_from
from workbench.cli.printing import print_result
from workbench.errors import WorkbenchError, refuse_settings
from workbench.readers.records import Layout
from workbench.recipes.settings import Finetuning, Output, Subwords, TaskTraining, Tokenizing

_TASKS = ("classification", "regression", "choice", "tagging", "span", "pretraining", "distillation")


def register(commands: Any) -> None:
    parser = add_command(commands, task)
    parser.add_argument("task", choices=_TASKS, metavar="TASK", help=", ".join(_TASKS))
    parser.add_argument("model", metavar="MODEL", help="one of our model folders, or a Hugging Face model")
    parser.add_argument(
        "train", metavar="TRAIN", nargs="?", help="a task's file, or record files; without it, only score"
    )
    parser.add_argument("--test", help="examples for the final score")
    parser.add_argument("--out", help="the folder for the model and its predictions")
    add_task_file_options(parser)
    add_settings(parser, TaskTraining, "training")
    add_settings(parser, Output, "output")
    add_settings(parser, Layout, "reading")


def task(arguments: Arguments) -> None:
    """Train and score a task model, on one of our encoders or a Hugging Face one."""
    from workbench.tasks.sources import read_for_task

    if arguments.train is None and arguments.test is None:
        raise WorkbenchError("there is nothing to do; give TRAIN, --test or both")
    if arguments.train is not None and arguments.out is None:
        raise WorkbenchError("training needs a folder for the model; add --out")
    settings = settings_from(arguments, TaskTraining)
    train, test = (
        file and read_for_task(arguments.task, file, arguments.schema, arguments.pair, **given(arguments, Layout))
        for file in (arguments.train, arguments.test)
    )
    output = arguments.out and Output(arguments.out, **given(arguments, Output))
    if train is not None:
        return print_result(
            wb.train_task(arguments.model, train, output, settings, task=arguments.task, test=test), arguments.json
        )
    unused = given(arguments, TaskTraining).keys() - {"max_length", "encoder", "device"}
    refuse_settings("scoring alone", **dict.fromkeys(sorted(unused), True))
    model = wb.load_task(arguments.model, arguments.task, max_length=settings.max_length, encoder=settings.encoder)
    print_result(wb.score_task(model, test, output, device=settings.device), arguments.json)


def finetune_transformer(arguments: Arguments, output: Output) -> None:
    """`finetune`'s options mean the same here, with `--bptt` as the length of a block."""
    from workbench.corpus.corpus import split_text

    chosen = given(arguments, Finetuning) | given(arguments, Tokenizing) | given(arguments, Subwords)
    chosen = {"max_length" if name == "bptt" else name: value for name, value in chosen.items()}
    chosen["limit"] = arguments.limit
    known = {field.name for field in fields(TaskTraining) if not field.name.startswith("drop_")}
    refuse_settings("a Hugging Face model", **{name: name not in known for name in chosen})
    settings = TaskTraining(**chosen)
    corpora = [wb.read_texts(file, wb.Words(), **given(arguments, Layout)) for file in arguments.files]
    result = wb.finetune_causal(arguments.lm, *split_text(corpora, settings.seed), output, settings)
    print_result(result, arguments.json)
