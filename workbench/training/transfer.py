"""Starting a learner from a pretrained model."""

import os
import zlib
from dataclasses import replace
from typing import Any

from fastai.data.core import DataLoaders

from workbench.errors import WorkbenchError
from workbench.models.settings import Shape, shape_of
from workbench.models.text_model import TextModel
from workbench.saved.folder import load


def starting_point(
    dls: DataLoaders, pretrained: Any, preset: str | Shape | None
) -> tuple[DataLoaders, TextModel | None, Shape]:
    """The data, read in the pretrained model's direction; that model, if any; and the shape to build."""
    if pretrained is None:
        return dls, None, shape_of(preset or "small")
    if isinstance(pretrained, str | os.PathLike):
        pretrained = load(os.fspath(pretrained))
    source = getattr(pretrained, "model", pretrained)
    if not isinstance(source, TextModel):
        raise WorkbenchError(f"pretrained must be one of the workbench's models, not a {type(source).__name__}")
    if preset is not None and shape_of(preset) != source.encoder.shape:
        raise WorkbenchError(f"the pretrained model has {source.encoder.shape}, unlike the preset; leave preset out")
    if source.reading.backwards and not dls.train.has_direction:
        reading = replace(dls.train.reading, backwards=True)
        dls = type(dls)(*(replace(dl, reading=reading) for dl in dls.loaders), path=dls.path, device=dls.device)
    return dls, source, source.encoder.shape


def checksum_of(model: TextModel | None) -> str | None:
    """Tells one pretrained model's weights from another's."""
    if model is None:
        return None
    checksum = 0
    for weights in model.state_dict().values():
        checksum = zlib.crc32(weights.cpu().float().contiguous().numpy().data, checksum)
    return f"{checksum:08x}"
