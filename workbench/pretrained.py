"""Other people's models and tokenizers, by name or from a folder."""

from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError, import_extra

FASTAI_MODELS = ("wt103-fwd", "wt103-bwd")


def load_pretrained(name: str, auto_class: str, **options: Any) -> Any:
    """What transformers' `auto_class` finds. Code that comes with it is never run."""
    loader = getattr(import_extra("transformers", "transformers"), auto_class)
    logging = import_extra("transformers.utils.logging", "transformers")
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # it would warn about each new head; callers check the weights that matter
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise WorkbenchError(f"{name} is neither a model folder nor a Hugging Face model for this: {reason}") from error
    finally:
        logging.set_verbosity(verbosity)


def is_hugging_face(name: str) -> bool:
    """A folder in their format, or a name that is neither fastai's nor a mistyped path."""
    path = Path(name).expanduser()
    may_be_a_path = len(path.parts) > 2 or not path.parts or Path(path.parts[0]).exists()
    return (path / "config.json").is_file() or not (may_be_a_path or name in FASTAI_MODELS)


def backward_twin(name: str | Path) -> str | None:
    """fastai's backward model for its forward one, or a folder's neighbour whose name ends in `-backwards`."""
    if str(name) == FASTAI_MODELS[0]:
        return FASTAI_MODELS[1]
    twin = f"{Path(name).expanduser()}-backwards"
    return twin if Path(twin).is_dir() else None
