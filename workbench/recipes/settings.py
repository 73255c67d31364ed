"""The settings of each training stage. The defaults are the fast ones, chosen on validation data at `small`."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from workbench.errors import WorkbenchError, require_at_least
from workbench.settings import check_step_choices, setting


@dataclass(frozen=True, kw_only=True)
class Tokenizing:
    tokenizer: str | None = setting(None, "moses, multifit, whitespace, words, characters or sentencepiece")
    lang: str = setting("en", "the language's code")


@dataclass(frozen=True, kw_only=True)
class Subwords:
    """What `tokenizer="sentencepiece"` trains."""

    pieces: int = setting(15_000, "the number of subword pieces")
    algorithm: str = setting("unigram", "unigram or bpe")
    after: str | None = setting(None, "a tokenizer to run first, such as moses")
    lossless: bool = setting(False, "keep all whitespace, and spell unseen characters as bytes")


@dataclass(frozen=True)
class Output:
    """Where a stage writes, and what it does with what is there already."""

    folder: str | Path
    resume: bool = setting(False, "go on from the last checkpoint, if there is one")
    overwrite: bool = setting(False, "replace the model that is there")
    checkpoint_seconds: float = setting(300.0, "the time between checkpoints, besides one per epoch")

    def __post_init__(self) -> None:
        require_at_least(0, checkpoint_seconds=self.checkpoint_seconds)
        object.__setattr__(self, "folder", Path(self.folder).expanduser())


@dataclass(frozen=True, kw_only=True)
class Training:
    epochs: int | None = setting(1, "passes over the training text")
    lr: float | None = setting(None, "the peak learning rate; the default depends on the stage and the model's width")
    batch_size: int = setting(64, "rows per step, over all processes")
    drop_mult: float = setting(0.1, "a factor on all five dropout rates; raise it for many epochs")
    wd: float = setting(0.01, "decoupled weight decay")
    rising: float = setting(0.05, "the share of the steps in which the learning rate rises")
    seed: int = setting(0, "for weights, dropout, data order and held-out rows")
    precision: str = setting("auto", "bfloat16, float32, or auto: bfloat16 where the hardware has it")
    optimizer: str = setting("muon", "muon (for the hidden matrices, with Adam for the rest) or adam")
    device: str | None = setting(None, "cpu or cuda; the default is the GPU if there is one")
    small_lr: ClassVar[float] = 3e-2  # the default up to the `small` shape's width

    def peak_rate(self, embedding_size: int) -> float:
        return self.small_lr * min(1, 128 / embedding_size) if self.lr is None else self.lr

    def __post_init__(self) -> None:
        require_at_least(1, epochs=self.epochs, batch_size=self.batch_size)
        require_at_least(0, lr=self.lr, drop_mult=self.drop_mult, wd=self.wd, seed=self.seed)
        if self.drop_mult >= 2:
            raise WorkbenchError(f"drop_mult must be below 2, got {self.drop_mult}")
        if not 0 < self.rising < 1:
            raise WorkbenchError(f"rising must be between 0 and 1, got {self.rising}")
        check_step_choices(precision=self.precision, optimizer=self.optimizer)


@dataclass(frozen=True, kw_only=True)
class LanguageTraining(Training):
    bptt: int = setting(35, "the length of a training window")
    alpha: float = setting(0.0, "the weight of AR, the penalty on large outputs; the papers use 2")
    beta: float = setting(0.0, "the weight of TAR, the penalty on changing outputs; the papers use 1")
    samples: int = setting(1500, "words in the training softmax besides the targets; 0 uses them all")
    unigram_bias: bool = setting(True, "start new words' decoder bias at their log frequency")
    max_vocab: int | None = setting(None, "the most words to keep")
    min_freq: int = setting(1, "how often a new word must occur to be kept")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, bptt=self.bptt, min_freq=self.min_freq)
        require_at_least(3, max_vocab=self.max_vocab)
        require_at_least(0, samples=self.samples, alpha=self.alpha, beta=self.beta)


@dataclass(frozen=True, kw_only=True)
class Pretraining(LanguageTraining):
    preset: str = setting("small", "the model's shape: tiny, small or paper")
    backwards: bool = setting(False, "read the text from its end")


@dataclass(frozen=True, kw_only=True)
class Finetuning(LanguageTraining):
    max_vocab: int | None = 60_000
    min_freq: int = 2
    small_lr = 2e-2
    rate_factor: float = setting(1.3, "each earlier parameter group learns this many times more slowly")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, rate_factor=self.rate_factor)


@dataclass(frozen=True, kw_only=True)
class Classifying(Training):
    epochs: int | None = setting(None, "passes with every layer unfrozen; the default is 2, or more for a small set")
    batch_size: int = 32
    drop_mult: float = 0.3
    rising: float = 0.1
    small_lr = 1e-2
    rate_factor: float = setting(1.2, "each earlier parameter group learns this many times more slowly")
    max_tokens: int = setting(32_768, "about the most tokens in a batch")
    reuse_features: bool = setting(True, "run a frozen encoder once, without dropout")
    labels: int | None = setting(None, "train on a seeded, stratified sample of this many rows")
    from_scratch: bool = setting(False, "take only the language model's shape and vocabulary, not its weights")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(1, rate_factor=self.rate_factor, max_tokens=self.max_tokens)
        require_at_least(2, labels=self.labels)
