"""The `workbench` command: argument parsing and printing. Heavy imports wait until a command runs."""

import errno
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from workbench.cli import (
    conversion_commands,
    model_commands,
    recipe_commands,
    run_commands,
    task_commands,
    text_commands,
    training_commands,
)
from workbench.cli.options import Parser
from workbench.errors import Notice, WorkbenchError
from workbench.runs.environment import command_line

_GROUPS = (
    training_commands,
    recipe_commands,
    task_commands,
    model_commands,
    run_commands,
    conversion_commands,
    text_commands,
)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # fastai's imports raise some that no user can act on
            warnings.showwarning = _show_warning
            _dispatch(list(sys.argv[1:] if arguments is None else arguments))
            sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except WorkbenchError as error:
        return _fail(str(error))
    except OSError as error:
        remedy = "free some space, then resume" if error.errno == errno.ENOSPC else "check the path"
        return _fail(f"{error.filename or 'the output'}: {error.strerror}; {remedy}" if error.strerror else str(error))
    except KeyboardInterrupt:
        return _fail("interrupted; a training command goes on from here with --resume", status=130)
    return 0


def _dispatch(words: list[str]) -> None:
    parser = Parser(prog="workbench", description="A fastai workbench for language-model research.")
    parser.set_defaults(dispatch=_dispatch)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for group in _GROUPS:
        group.register(commands)
    chosen, token = parser.parse_args(words), command_line.set(words)
    try:
        chosen.run(chosen)
    finally:
        command_line.reset(token)


def _fail(message: str, status: int = 1) -> int:
    print(f"workbench: {' '.join(message.splitlines())}", file=sys.stderr)
    return status


def _show_warning(message: Any, category: type[Warning], *details: Any, **more: Any) -> None:
    print(f"{'notice' if category is Notice else category.__name__}: {message}", file=sys.stderr)
