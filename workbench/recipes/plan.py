"""Several stages in one output folder."""

from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.corpus.summary import Summary
from workbench.recipes.settings import Output
from workbench.recipes.stage_folder import check_free, claim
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

    def add(self, name: str, key: Hashable, work: Callable[[Output], Summary]) -> Step:
        """`key` is all that the stage's result depends on. `name` is its folder, unless it has one already."""
        output = replace(self.output, folder=Path(self.output.folder, name))
        return self._steps.setdefault(key, Step(name, output, work, Summary()))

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
            for step in steps:
                step.result = step.work(replace(step.output, resume=True))
        n_resumed = sum(step.result.pop("resumed_from_step", 0) for step in steps)
        return Summary(resumed_from_step=n_resumed) if self.output.resume else Summary()
