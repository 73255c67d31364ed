"""Settings for the continuous cache and dynamic evaluation: those given are kept, and the rest are searched for."""

from typing import Any

from workbench.corpus.corpus import Corpus
from workbench.evaluation.continuous_cache import ContinuousCache
from workbench.evaluation.dynamic import DynamicEvaluation
from workbench.evaluation.exactness import Device
from workbench.evaluation.validation import tune_cache, tune_dynamic


def choose_cache(lm: Any, given: dict[str, Any], valid: Corpus | None, device: Device) -> ContinuousCache:
    """Without `valid` there is no search."""
    start = ContinuousCache(**given)
    if valid is None or given.keys() >= {"theta", "weight"}:
        return start
    return tune_cache(lm, valid, **given, device=device)


def choose_dynamic(
    lm: Any, given: dict[str, Any], train: Corpus, valid: Corpus | None, device: Device, **search: Any
) -> DynamicEvaluation:
    """Likewise. `search` is for `tune_dynamic`."""
    start = DynamicEvaluation(train=lm.vocab.encode(train), **given)
    if valid is None or given.keys() >= {"rate", "decay"}:
        return start
    return tune_dynamic(lm, valid, start, keep=given, device=device, **search)
