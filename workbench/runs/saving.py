"""Saving a model with the record of how it was trained."""

from pathlib import Path
from typing import Any

from workbench.models.text_model import model_of
from workbench.runs.record import n_parameters, refuse_to_replace_a_run, write_record
from workbench.saved import folder as model_folder


def save(learner: Any, folder: str | Path, *, overwrite: bool = False) -> Path:
    """Save one of our learners or models, with its record. A model in `folder` is replaced only with `overwrite`.

    Under torchrun, every rank calls this and the first one writes.
    """
    refuse_to_replace_a_record(Path(folder).expanduser(), overwrite)
    written, model = model_folder.save(learner, folder, overwrite=overwrite), model_of(learner)
    if hasattr(learner, "history"):
        write_record(written, **learner.history.facts(rescore=True))
    else:
        record_model(written, model)
    return written


def refuse_to_replace_a_record(folder: Path, overwrite: bool) -> None:
    """Such as that of a run of several stages. A folder that holds a model is for the model's writer to refuse."""
    if not (overwrite or model_folder.holds_a_model(folder)):
        refuse_to_replace_a_run(folder)


def record_model(folder: Path, model: Any, **facts: Any) -> None:
    """The record of a model whose training is not known."""
    write_record(folder, settings=model_folder.model_settings(model), parameters=n_parameters(model), **facts)
