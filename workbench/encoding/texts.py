"""Single texts and pairs, for classification, regression and pretraining."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from workbench.corpus.examples import Examples
from workbench.corpus.ragged import Ragged, offsets_of
from workbench.corpus.tokens import strings
from workbench.corpus.vocab import IGNORED
from workbench.encoding.pieces import Frame, Pieces
from workbench.encoding.sequences import Columns, Sequences, Slices, longest_first
from workbench.errors import WorkbenchError

# After a full stop and before a capital, unless the stop follows a title or an initial; and at any line break.
_SENTENCE_BREAK = regex.compile(
    r"""(?<=[.!?]["'”’)]*)(?<!\b(?:Mr|Mrs|Ms|Dr|St|vs|\p{Lu})\.)\s+(?=["'“‘(]*\p{Lu})|(?<=[。！？])|(?:\n|<br />)+"""
)


def text_columns(raw: Examples, pieces: Pieces, sequences: Sequences) -> Columns:
    first = Slices.of(pieces.ids(raw.column("text")))
    if "pair" not in raw.columns:
        return sequences.columns([first.first(sequences.room)])
    second = Slices.of(pieces.ids(raw.column("pair")))
    n_first, n_second = longest_first(first.lengths, second.lengths, sequences.room)
    return sequences.columns([first.first(n_first)], [second.first(n_second)])


def pretraining_columns(raw: Examples, pieces: Pieces, sequences: Sequences, separate_sentences: bool) -> Columns:
    """Each text between the begin and end tokens, even when it is cut."""
    if pieces.begin_id is None or pieces.end_id is None:
        raise WorkbenchError("this tokenizer has no begin and end tokens; set its bos_token and eos_token")
    sequences = replace(sequences, frame=Frame(before=[pieces.begin_id], between=[], after=[pieces.end_id]))
    texts = raw.column("text")
    if "pair" in raw.columns:
        texts = pc.binary_join_element_wise(texts, raw.column("pair"), strings(["\n"])[0])
    if not separate_sentences:
        return sequences.columns([Slices.of(pieces.ids(texts)).first(sequences.room)])
    sentences, bounds = sentence_ids(texts.to_pylist(), pieces)
    ended = sentences.add_to_rows(pieces.end_id)
    whole = Slices.of(Ragged(ended.flat, ended.offsets[bounds]))
    cut = whole.first(sequences.room)
    is_separator = np.isin(cut.starts + cut.lengths, ended.offsets) & (cut.lengths > 0)  # the end token follows anyway
    return sequences.columns([cut.first(cut.lengths - is_separator)])


def sentence_ids(texts: list[str], pieces: Pieces) -> tuple[Ragged, np.ndarray]:
    """The ids of all the texts' sentences, and the offsets at which each text's sentences start."""
    split = [[sentence for part in _SENTENCE_BREAK.split(text) if (sentence := part.strip())] for text in texts]
    ids = pieces.ids(strings([" " * bool(number) + each for own in split for number, each in enumerate(own)]))
    has_ids = ids.lengths > 0
    starts = offsets_of(has_ids)[offsets_of([len(own) for own in split])]
    return Ragged(ids.flat, offsets_of(ids.lengths[has_ids])), starts


def label_ids(labels: pa.Array, classes: list[str], source: str) -> pa.Array:
    """Each label's position among the classes. A missing label is -100."""
    found = pc.index_in(labels, strings(classes))
    if found.null_count > labels.null_count:
        odd = labels.filter(pc.and_(found.is_null(), labels.is_valid()))[0].as_py()
        raise WorkbenchError(f"{source}: the label {odd!r} is not one of {', '.join(classes[:20])}; correct it")
    return found.cast(pa.int64()).fill_null(IGNORED)
