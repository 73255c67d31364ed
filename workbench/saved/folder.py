"""Saving a model as a folder that explains itself, and loading it again. Nothing is pickled."""

import json
import tempfile
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors import torch as safetensors

from workbench.atomic import replacing
from workbench.corpus.tokenizer import Tokenizer
from workbench.corpus.vocab import Vocab
from workbench.errors import WorkbenchError, check_version
from workbench.launch import is_first_process
from workbench.models.architectures import BUILT_IN, encoder_name
from workbench.models.classifier import Classifier, Ensemble, Head
from workbench.models.language_model import LanguageModel
from workbench.models.recurrent_task import RecurrentTask
from workbench.models.settings import Dropouts, Shape
from workbench.models.task_spec import TaskSpec
from workbench.models.text_model import Reading, TextModel, model_of
from workbench.models.transformer_task import TransformerTask, load_transformer
from workbench.pretrained import FASTAI_MODELS
from workbench.saved.loaded import LoadedClassifier, LoadedLanguageModel
from workbench.saved.loaded_task import LoadedTask
from workbench.text.choice import TokenizerLike, as_tokenizer, from_settings
from workbench.text.simple import Function
from workbench.text.subwords import SentencePiece

FORMAT_VERSION = 1
SETTINGS, WEIGHTS, VOCAB, SUBWORDS = "settings.json", "weights.safetensors", "vocab.json", "subwords.model"
SEEN = "seen-texts.bin"  # 64-bit fingerprints, of the raw texts that the stages trained on
_MODEL_FILES = (SETTINGS, WEIGHTS, VOCAB, SUBWORDS, SEEN, "config.json", "model.safetensors", "tokenizer.json")

Savable = TextModel | Ensemble | TransformerTask


def holds_a_model(folder: Path) -> bool:
    return any((folder / name).exists() for name in _MODEL_FILES)


def refuse_to_replace_a_model(folder: Path) -> None:
    if holds_a_model(folder):
        raise WorkbenchError(f"{folder} already holds a model; choose another folder, or set overwrite (--overwrite)")


def model_settings(model: Savable) -> dict[str, Any]:
    """With the vocabulary, all that it takes to build the model again."""
    if isinstance(model, Ensemble):
        return {"kind": "ensemble", "members": [model_settings(member) for member in model.members]}
    if isinstance(model, TransformerTask):
        return {"kind": "transformer", "task": asdict(model.spec)}
    tokenizer, shape = model.reading.tokenizer, model.encoder.shape
    settings = {
        "kind": "language_model",
        "shape": asdict(replace(shape, encoder=encoder_name(shape.encoder))),
        "dropouts": asdict(model.encoder.dropouts),
        "backwards": model.reading.backwards,
        "tokenizer": tokenizer and tokenizer.settings(),
    }
    if isinstance(model, Classifier):
        settings |= {"kind": "classifier", "classes": model.classes, "head": asdict(model.head_settings)}
    if isinstance(model, RecurrentTask):
        settings |= {"kind": "task", "task": asdict(model.spec), "both_directions": model.backward_encoder is not None}
    return settings


def save(learner: Any, folder: str | Path, *, overwrite: bool = False) -> Path:
    """The model alone, without a record of its run."""
    model = model_of(learner)
    if not isinstance(model, Savable):
        raise WorkbenchError(f"save takes the workbench's own models, not a {type(model).__name__}; use learn.save")
    return write_model(model, Path(folder).expanduser(), overwrite, {})


def write_model(model: Savable, folder: Path, overwrite: bool, more_files: dict[str, bytes]) -> Path:
    if is_first_process():
        _write(model, folder, overwrite, more_files)
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.barrier()  # so that any rank may load it next
    return folder


def _write(model: Savable, folder: Path, overwrite: bool, more_files: dict[str, bytes]) -> None:
    if not overwrite:
        refuse_to_replace_a_model(folder)

    settings = {"format_version": FORMAT_VERSION, **model_settings(model)}
    own = _transformer_files(model) if isinstance(model, TransformerTask) else _own_files(model)
    files = {SETTINGS: json.dumps(settings, indent=2).encode(), **own, **more_files}
    # All are written before any takes its place. The settings go first and return last, so no mixture ever loads.
    with ExitStack() as drafts:
        for name, contents in files.items():
            drafts.enter_context(replacing(folder / name)).write_bytes(contents)
        for name in {SETTINGS, *(name for name in _MODEL_FILES if name not in files)}:
            (folder / name).unlink(missing_ok=True)


def _own_files(model: TextModel | Ensemble) -> dict[str, bytes]:
    vocab: Any = model.reading.vocab.tokens
    vocab = [member.reading.vocab.tokens for member in model.members] if isinstance(model, Ensemble) else vocab
    weights = {name: value.cpu().contiguous().clone() for name, value in model.state_dict().items()}  # none shared
    files = {VOCAB: json.dumps(vocab, indent=0, ensure_ascii=False).encode(), WEIGHTS: safetensors.save(weights)}
    if isinstance(model.reading.tokenizer, SentencePiece):
        files[SUBWORDS] = model.reading.tokenizer.model
    return files


def _transformer_files(model: TransformerTask) -> dict[str, bytes]:
    """transformers' own, so that it reads the folder too."""
    with tempfile.TemporaryDirectory() as scratch:
        model.net.save_pretrained(scratch)
        model.tokenizer.save_pretrained(scratch)
        return {
            file.relative_to(scratch).as_posix(): file.read_bytes()
            for file in Path(scratch).rglob("*")
            if file.is_file()
        }


def load(
    folder: str | Path,
    tokenizer: TokenizerLike = None,
    *,
    encoder: str | type | None = None,
    data: str | Path | None = None,
) -> Any:
    """A language model, a classifier or a task model, on the CPU and in eval mode. Also takes `wt103-fwd` or `-bwd`.

    `tokenizer` replaces the saved one. It is required if the model was trained with a function. `encoder` is required
    if the model has one of your own, because nothing that a folder names is ever imported. `data` is the folder of
    downloads, as for `fetch`.
    """
    if str(folder) in FASTAI_MODELS and not Path(folder).exists():
        from workbench.saved.fastai_files import import_fastai

        return import_fastai(folder, tokenizer=tokenizer or "fastai", data=data)
    folder = Path(folder).expanduser()
    if not (folder / SETTINGS).is_file():
        inner = sorted(str(path.parent) for path in folder.glob(f"*/{SETTINGS}"))
        remedy = f"name one of {', '.join(inner)}" if inner else "name a folder that a training command wrote"
        raise WorkbenchError(f"{folder} is not a saved model; {remedy}")
    try:
        settings = json.loads((folder / SETTINGS).read_bytes())
        check_version(folder, settings["format_version"], FORMAT_VERSION)
        if settings["kind"] == "transformer":
            return LoadedTask(load_transformer(str(folder), TaskSpec(**settings["task"])).eval(), folder)
        tokens = json.loads((folder / VOCAB).read_bytes())
        is_ensemble = settings["kind"] == "ensemble"
        parts = zip(settings["members"], tokens, strict=True) if is_ensemble else [(settings, tokens)]
        with torch.random.fork_rng(devices=[]):  # the initial weights must not use up the caller's random numbers
            built = [_build(folder, *part, tokenizer, encoder) for part in parts]
        model: Any = Ensemble(built) if is_ensemble else built[0]
        weights = safetensors.load_file(folder / WEIGHTS)
        if "decoder.weight" in weights:
            model.decoder.weight = torch.nn.Parameter(weights["decoder.weight"].clone())
        model.load_state_dict(weights)
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        other_cause = f", or was not trained with {encoder_name(encoder)} as it is now" if encoder else ""
        problem = f"{folder} is damaged ({type(error).__name__}){other_cause}"
        raise WorkbenchError(f"{problem}; copy or train it again") from error
    model.eval()
    if isinstance(model, RecurrentTask):
        return LoadedTask(model, folder)
    return LoadedLanguageModel(model, folder) if isinstance(model, LanguageModel) else LoadedClassifier(model, folder)


def _build(
    folder: Path, settings: dict[str, Any], tokens: list[str], tokenizer: Any, encoder: str | type | None
) -> Any:
    chosen = _saved_tokenizer(folder, settings["tokenizer"]) if tokenizer is None else as_tokenizer(tokenizer)
    reading = Reading(Vocab(tokens), chosen, settings["backwards"])
    shape, dropouts = Shape(**settings["shape"]), Dropouts(**settings["dropouts"])
    if shape.encoder not in BUILT_IN:
        if encoder is None:
            remedy = "if you trust that code, name it again as encoder (--encoder)"
            raise WorkbenchError(f"{folder} was trained with the encoder {shape.encoder!r:.80}; {remedy}")
        shape = replace(shape, encoder=encoder)
    if settings["kind"] == "classifier":
        return Classifier(reading, shape, dropouts, settings["classes"], Head(**settings["head"]))
    if settings["kind"] == "task":
        return RecurrentTask(reading, shape, dropouts, TaskSpec(**settings["task"]), settings["both_directions"])
    return LanguageModel(reading, shape, dropouts)


def _saved_tokenizer(folder: Path, settings: dict[str, Any] | None) -> Tokenizer | None:
    if settings is None:
        return None
    if settings["name"] == Function.name:
        raise WorkbenchError(f"{folder} was trained with your own tokenizer function; pass it to load as tokenizer")
    return from_settings(settings, (folder / SUBWORDS).read_bytes() if settings["name"] == SentencePiece.name else b"")
