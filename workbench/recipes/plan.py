"""Several stages in one output folder."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from workbench.corpus.summary import Summary
from workbench.launch import is_first_process
from workbench.recipes.settings import Output
from workbench.recipes.stage_folder import check_free, claim
from workbench.runs.record import RECORD, is_recorded, read_record, refuse_to_replace_a_run, write_record
from workbench.saved.folder import refuse_to_replace_a_model
from workbench.training.checkpoint import sole_writer
from workbench.training.distributed import join


@dataclass(eq=False)
class Step:
    name: str
    output: Output
    work: Callable[[Output], Summary]
    result: Summary

    @property
    def folder(self) -> Path:
        return Path(self.output.folder)


class Plan:
    """Stages in the order in which they were asked for. One that is asked for again is trained only once."""

    def __init__(self, output: Output) -> None:
        self.output = output
        self._steps: dict[Hashable, Step] = {}

    def named(self, *names: str) -> dict[str, Step]:
        return {step.name: step for name in names for step in self._steps.values() if step.name == name}

    def add(self, name: str, key: Hashable, work: Callable[[Output], Summary]) -> Step:
        """`key` is all that the stage's result depends on. `name` is its folder, unless it has one already."""
        output = replace(self.output, folder=Path(self.output.folder, name))
        return self._steps.setdefault(key, Step(name, output, work, Summary()))

    def record(self, steps: Mapping[str, Step], result: Summary, settings: dict[str, Any], **facts: Any) -> None:
        """The whole run's record, from those of `steps`. Its size and speed are those of the last that has them."""
        folder = Path(self.output.folder)
        if not is_first_process() or is_recorded(folder, facts["scores"]):
            return
        records = {name: read_record(step.folder) for name, step in steps.items()}
        folders = [step.folder for step in self._steps.values() if (step.folder / RECORD).exists()]
        facts["seconds"] = sum(read_record(each).get("seconds", 0) for each in folders)
        facts["data"] = {f"{name} {role}": data for name, own in records.items() for role, data in own["data"].items()}
        for name in ("device", "parameters", "tokens_per_second"):
            facts[name] = next((own[name] for own in reversed(records.values()) if own.get(name)), None)
        if "recipe" not in settings:
            # After the first stage, what a stage starts from, and so its shape, follows from the other settings.
            later = {f"{name}.{key}" for name in list(records)[1:] for key in ("pretrained", "shape")}
            named = {f"{name}.{key}": value for name, own in records.items() for key, value in own["settings"].items()}
            settings = {name: value for name, value in named.items() if name not in later} | settings
        curves = next(iter(records.values()))["curves"] if len(records) == 1 else {}
        write_record(folder, result=result, settings=settings, curves=curves, **facts)

    def run(self, device: str | None) -> Summary:
        """Fill in every step's result. Returns `resumed_from_step`, if the output asks to resume."""
        steps, (ranks, _) = self._steps.values(), join(device)
        for step in steps:
            check_free(step.output)
        root, is_own_stage = Path(self.output.folder), any(step.name == "." for step in steps)
        has_record = (root / RECORD).exists()
        if not (self.output.overwrite or is_own_stage):
            refuse_to_replace_a_model(root)
            if not self.output.resume:
                refuse_to_replace_a_run(root)
        with ExitStack() as locks:
            for step in steps:
                locks.enter_context(sole_writer(step.folder, ranks))
            for step in steps:  # all at once, so that a resumed run cannot mistake an older run's stage for its own
                claim(step.output, ranks)
            if not (has_record and self.output.resume):
                write_record(root, finished=False)
            for step in steps:
                step.result = step.work(replace(step.output, resume=True))
        n_resumed = sum(step.result.pop("resumed_from_step", 0) for step in steps)
        return Summary(resumed_from_step=n_resumed) if self.output.resume else Summary()
