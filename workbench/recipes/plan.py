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
from workbench.runs.record import RECORD, read_record, write_record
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

    def record(self, steps: Mapping[str, Step], result: Summary, **facts: Any) -> None:
        """The whole run's record, from those of `steps`. Its size and speed are those of the last of them."""
        if not is_first_process():
            return
        records = {name: read_record(step.folder) for name, step in steps.items()}
        settings = {f"{name}.{key}": value for name, own in records.items() for key, value in own["settings"].items()}
        made_here = {f"{name}.pretrained" for name in list(records)[1:]}  # so they follow from the other settings
        last, folders = [*records.values()][-1], [step.folder for step in self._steps.values()]
        whole: dict[str, Any] = {
            "settings": {name: value for name, value in settings.items() if name not in made_here},
            "data": {f"{name} {role}": data for name, own in records.items() for role, data in own["data"].items()},
            "seconds": sum(read_record(folder).get("seconds", 0) for folder in folders if (folder / RECORD).exists()),
            **{
                name: last.get(name)
                for name in ("device", "parameters", "tokens_per_second", "curves")
                if name != "curves" or len(records) == 1
            },
        }
        write_record(Path(self.output.folder), result=result, **whole | facts)

    def run(self, device: str | None) -> Summary:
        """Fill in every step's result. Returns `resumed_from_step`, if the output asks to resume."""
        steps, (ranks, _) = self._steps.values(), join(device)
        for step in steps:
            check_free(step.output)
        with ExitStack() as locks:
            for step in steps:
                locks.enter_context(sole_writer(step.folder, ranks))
            for step in steps:  # all at once, so that a resumed run cannot mistake an older run's stage for its own
                claim(step.output, ranks)
            if ranks.is_first and all(step.name != "." for step in steps):
                (Path(self.output.folder) / RECORD).unlink(missing_ok=True)  # until the end, the stages' records speak
            for step in steps:
                step.result = step.work(replace(step.output, resume=True))
        n_resumed = sum(step.result.pop("resumed_from_step", 0) for step in steps)
        return Summary(resumed_from_step=n_resumed) if self.output.resume else Summary()
