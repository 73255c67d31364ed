"""One stage's output folder: who may write it, and what a resumed run finds there."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from fastai.callback.progress import ProgressCallback

from workbench.atomic import finite, write_json
from workbench.errors import WorkbenchError, check_version
from workbench.recipes.settings import Output
from workbench.runs.record import RECORD, read_record, refuse_to_replace_a_run, scores_of, write_record
from workbench.saved.folder import refuse_to_replace_a_model, write_model
from workbench.training.checkpoint import CHECKPOINT, Checkpoint, refuse_differences, remove_checkpoints, sole_writer
from workbench.training.distributed import Ranks
from workbench.training.during_fits import DuringFits
from workbench.training.learner import TextLearner
from workbench.training.progress import StderrProgress

FORMAT_VERSION = 1
STATE = "stage.json"


def check_free(output: Output) -> None:
    """Refuse a folder whose contents the user has not asked to resume or to replace."""
    folder = Path(output.folder)
    if output.overwrite or (output.resume and (folder / STATE).exists()):
        return
    refuse_to_replace_a_model(folder)
    if (folder / CHECKPOINT).exists():
        raise WorkbenchError(f"{folder} holds an unfinished run; set resume (--resume) or overwrite (--overwrite)")
    refuse_to_replace_a_run(folder)


def claim(output: Output, ranks: Ranks) -> dict[str, Any]:
    """The folder's record, which is a blank one unless an earlier run is being resumed. Call with the lock held."""
    folder, record = Path(output.folder), {}
    if ranks.is_first:
        check_free(output)
        if output.resume and (folder / STATE).exists():
            record = json.loads((folder / STATE).read_bytes())
            check_version(folder / STATE, record["format_version"], FORMAT_VERSION)
        else:  # an old model stays until the new one is ready
            record = {"format_version": FORMAT_VERSION, "settings": None, "figures": {}, "finished": False}
            remove_checkpoints(folder)
            write_json(folder / STATE, record)
    return ranks.collect(record)[0]


class Figures:
    """A folder's figures. Each is stored once known, so that a resumed run does not redo it."""

    def __init__(self, output: Output, ranks: Ranks, settings: dict[str, Any]) -> None:
        self.folder, self.ranks = Path(output.folder), ranks
        self.record = claim(output, ranks)
        settings = json.loads(json.dumps(finite(settings)))
        if self.record["settings"] is not None and (self.is_finished or (self.folder / CHECKPOINT).exists()):
            refuse_differences(self.folder, self.record["settings"], settings)
        elif self.record["settings"] != settings:
            self.record |= {"settings": settings, "figures": {}}
            self._store()

    @property
    def is_finished(self) -> bool:
        return self.record["finished"]

    @property
    def figures(self) -> dict[str, Any]:
        return self.record["figures"]

    def measure(self, name: str, compute: Callable[[], Any]) -> Any:
        if name not in self.figures:
            self.figures[name] = self.ranks.collect(compute() if self.ranks.is_first else None)[0]
            self._store()
        return self.figures[name]

    def _store(self) -> None:
        if self.ranks.is_first:
            write_json(self.folder / STATE, self.record)
        self.ranks.collect(None)


class Stage(Figures):
    """A learner at work in its folder."""

    def __init__(self, output: Output, learn: TextLearner, settings: dict[str, Any]) -> None:
        super().__init__(output, learn.ranks, settings | learn.describe())
        self.settings = settings
        self.learn, self.is_resuming, self.was_finished = learn, output.resume, self.is_finished
        self.checkpoint = Checkpoint(self.folder, resume=True, seconds=output.checkpoint_seconds)
        learn.remove_cb(ProgressCallback)
        learn.add_cbs([self.checkpoint, StderrProgress(self.folder.name)])
        if not self.is_finished:
            learn.add_cb(_Recording(self))
            if not (self.folder / CHECKPOINT).exists():  # otherwise the record has the curves so far
                self.record_run()

    @property
    def resumed_from_step(self) -> int:
        return self.figures["steps"] if self.was_finished else self.checkpoint.resumed_from_step or 0

    def finish(self, more_files: dict[str, bytes] | None = None, **figures: Any) -> None:
        write_model(self.learn.model, self.folder, overwrite=True, more_files=more_files or {})
        self.figures.update(figures, steps=self.learn.n_steps, precision=self.learn.precision)
        self.record_run()
        self.record["finished"] = True
        self._store()

    def record_run(self) -> None:
        facts = self.learn.history.facts()
        found = {name: value for name, value in facts["settings"].items() if name not in ("dropouts", "fits")}
        chosen = {name: value for name, value in self.settings.items() if value is not None or name not in found}
        write_record(self.folder, finished=False, **facts | {"settings": found | chosen})

    def record_result(self, result: dict[str, Any], test: dict[str, Any] | None) -> None:
        """A resumed run that had finished keeps its record, unless it is scored on another test set."""
        if self.ranks.is_first and (self.folder / RECORD).exists():
            record = read_record(self.folder)
            if not record["finished"] or test not in (None, record["data"].get("test")):
                record["data"] |= {"test": test} if test else {}
                write_json(
                    self.folder / RECORD, record | {"finished": True, "scores": scores_of(result), "result": result}
                )


class _Recording(DuringFits):
    order = 101  # after the checkpoint

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self._stage = stage

    def after_epoch(self) -> None:
        self._stage.record_run()


@contextmanager
def stage(output: Output, learn: TextLearner, settings: dict[str, Any]) -> Iterator[Stage]:
    with sole_writer(Path(output.folder), learn.ranks), redirect_stdout(sys.stderr):  # fastai's callbacks print
        opened = Stage(output, learn, settings)
        yield opened
        if learn.ranks.is_first:
            remove_checkpoints(opened.folder)
