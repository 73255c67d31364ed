"""What a task model is for. It travels with the model."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    name: str
    max_length: int
    classes: list[str] | None = None
    is_pair: bool | None = None  # None where it is not known, as after record files
    no_answer: bool | None = None  # whether a span may be empty; None leaves it to the data that is scored

    @property
    def n_outputs(self) -> int:
        """For a text, a choice or a token."""
        return {"regression": 1, "choice": 1, "span": 2}.get(self.name) or (len(self.classes) if self.classes else 2)
