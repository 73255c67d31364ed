"""Hugging Face models and tokenizers, by name or from a folder."""

from typing import Any

from workbench.errors import WorkbenchError, import_extra


def load_pretrained(name: str, auto_class: str, **options: Any) -> Any:
    """What transformers' `auto_class` finds. Code that comes with it is never run."""
    loader = getattr(import_extra("transformers", "transformers"), auto_class)
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise WorkbenchError(f"{name} is neither a model folder nor a Hugging Face model for this: {reason}") from error
