"""reproduce."""

import re
from itertools import pairwise
from typing import Any

import workbench as wb
from workbench.cli.options import Arguments, add_command, add_settings, run_output
from workbench.cli.printing import print_result, print_table
from workbench.corpus.summary import Summary
from workbench.errors import WorkbenchError
from workbench.recipes.settings import Output


def register(commands: Any) -> None:
    parser = add_command(commands, reproduce)
    parser.epilog = "Any setting is an option too: --lr 0.01 for every stage, or --pretrain-lr 0.01 for one."
    parser.takes_any_option = True
    parser.add_argument("recipe", metavar="RECIPE", nargs="?", help="leave it out for a list")
    parser.add_argument("--data", metavar="DIR", help="a folder of data sets; missing ones are downloaded into it")
    parser.add_argument("--out", help="the run's folder (default: a new one in runs/)")
    parser.add_argument("--smoke", action="store_true", help="take the same steps in seconds, on the built-in sample")
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="report the mean and deviation of N runs")
    parser.add_argument("--settings", action="store_true", help="print the recipe's settings, and do not run it")
    add_settings(parser, Output, "output")


def reproduce(arguments: Arguments) -> None:
    """Run a paper's recipe, or list the recipes."""
    from workbench.recipes.papers.catalogue import recipes

    changes = _changes(arguments.others)
    if arguments.recipe is None:
        if changes or arguments.smoke or arguments.out or arguments.settings:
            raise WorkbenchError("name a recipe first; `workbench reproduce` alone lists them")
        rows = [
            {"name": about.name, "data": about.data, "hardware": about.hardware, "time": about.time}
            | {"note": "" if about.has_been_run else "never run at full size; the time is a guess"}
            for about in (each.about for each in recipes().values())
        ]
        return print_result({"recipes": rows}, as_json=True) if arguments.json else print_table(rows, header=False)
    chosen = wb.recipe(arguments.recipe, **changes)  # a misspelt setting should not wait for torch
    if arguments.settings:
        return print_result(Summary(chosen.settings()), arguments.json)
    output = run_output(arguments, arguments.recipe)
    options = {name: getattr(arguments, name) for name in ("data", "seeds", "smoke")}
    print_result(wb.reproduce(arguments.recipe, output, **options, **changes), arguments.json)


def _changes(words: list[str]) -> dict[str, Any]:
    """`--name value` and `--name=value` as settings. `--name` alone is true, and `--no-name` is false."""
    changes = {}
    for index, (word, following) in enumerate(pairwise([*words, "--"])):
        if option := re.fullmatch(r"--(no-)?([^=]+)(?:=(.*))?", word, re.DOTALL):
            flag = "false" if option[1] else "true" if following.startswith("--") else following
            changes[option[2].replace("-", "_")] = flag if option[3] is None else option[3]
        elif not index or not re.fullmatch(r"--(?!no-)[^=]+", words[index - 1]):
            raise WorkbenchError(f"unexpected {word!r}; name the recipe first, then each setting as --name value")
    return changes
