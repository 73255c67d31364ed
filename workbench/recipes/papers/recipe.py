"""The kinds of recipe. Each is settings alone, so that listing them imports no torch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from difflib import get_close_matches
from typing import Any, Self

from workbench.errors import WorkbenchError, require_at_least
from workbench.readers.records import Layout
from workbench.recipes.settings import Classifying, Finetuning, Pretraining, Subwords, Tokenizing
from workbench.settings import check_shares, parse_value


@dataclass(frozen=True, kw_only=True)
class About:
    name: str
    data: str
    hardware: str
    time: str
    source: str | None = None  # of the published figures
    published: Mapping[str, float] = field(default_factory=dict)  # by the names of our own figures
    differences: tuple[str, ...] = ()  # from the source's method
    has_been_run: bool = False  # at full size, by this project


@dataclass(frozen=True, kw_only=True)
class Recipe:
    about: About = field(repr=False)
    pretrain: Pretraining
    tokenizing: Tokenizing = field(default_factory=Tokenizing)
    subwords: Subwords = field(default_factory=Subwords)

    def settings(self) -> dict[str, Any]:
        """Every setting, under the name that `override` takes."""
        values = {
            f"{part}_{name}" if part else name: getattr(getattr(self, part) if part else self, name)
            for part, name, _ in self._fields()
        }
        return {name: value for name, value in values.items() if not is_dataclass(value)}

    def override(self, **changes: Any) -> Self:
        """A copy with other settings. `lr` changes every stage that has one, and `pretrain_lr` only that stage."""
        by_part: dict[str | None, dict[str, Any]] = {}
        known = list(self._fields())
        for asked, value in sorted(changes.items(), key=lambda change: len(change[0])):  # so `pretrain_lr` beats `lr`
            matches = [(part, name, kind) for part, name, kind in known if asked in (name, f"{part}_{name}")]
            if not matches:
                guesses = get_close_matches(asked, {*self.settings(), *(name for _, name, _ in known)}, 1, cutoff=0)
                raise WorkbenchError(f"{self.about.name} has no setting {asked!r}; did you mean {guesses[0]!r}?")
            for part, name, kind in matches:
                try:
                    by_part.setdefault(part, {})[name] = parse_value(kind, value) if isinstance(value, str) else value
                except ValueError as error:
                    raise WorkbenchError(f"{asked} cannot be {value!r}; {error}") from error
        changed = replace(self, **by_part.pop(None, {}))
        stages = {
            str(part): replace(old, **new) for part, new in by_part.items() if (old := getattr(changed, str(part)))
        }
        return replace(changed, **stages)

    def _fields(self) -> Iterator[tuple[str | None, str, Any]]:
        """Each setting's part, if it is in one, its name and its type."""
        for own in fields(self):
            if own.name != "about":
                yield None, own.name, own.type
            if own.name != "about" and is_dataclass(value := getattr(self, own.name)):
                yield from ((own.name, inner.name, inner.type) for inner in fields(value))


@dataclass(frozen=True, kw_only=True)
class LanguageRecipe(Recipe):
    """Train a language model and score it. A method's settings that are `None` are tuned on the validation split."""

    corpus: str
    cache: bool = True
    cache_window: int = 3785
    cache_theta: float | None = None
    cache_weight: float | None = None
    dynamic: bool = True
    dynamic_segment: int = 20
    dynamic_rate: float | None = None
    dynamic_decay: float | None = None

    def __post_init__(self) -> None:
        require_at_least(1, cache_window=self.cache_window, dynamic_segment=self.dynamic_segment)
        require_at_least(0, dynamic_rate=self.dynamic_rate, dynamic_decay=self.dynamic_decay)
        check_shares(cache_weight=self.cache_weight)


@dataclass(frozen=True, kw_only=True)
class TransferRecipe(Recipe):
    """Train a classifier. Its language model starts from `pretrained`, `corpus` or else the task's own text."""

    corpus: str | None
    pretrained: str | None = None
    train: str | None
    test: str | None
    unlabelled: str | None = None
    rows: int | None = None  # a seeded, stratified subset of `train`
    layout: Layout = field(default_factory=Layout)
    finetune: Finetuning | None
    classify: Classifying
    both_directions: bool = False
    smoothing_per_class: bool = False  # divide the classifier's label smoothing by the number of classes
    required: tuple[str, ...] = ("train",)  # the settings that must not be left at `None`
    teacher: str | None = None  # a label for each text of `train`, in place of its own


@dataclass(frozen=True, kw_only=True)
class SweepRecipe(TransferRecipe):
    """The full method beside ULMFiT's ablations, and beside itself with fewer labels."""

    ablations: bool = False
    label_counts: tuple[int, ...] = ()
    low_shot_epochs: int | None = None  # by default, enough for a few hundred steps

    def __post_init__(self) -> None:
        object.__setattr__(self, "label_counts", tuple(self.label_counts))
        require_at_least(2, label_counts=min(self.label_counts, default=None))
