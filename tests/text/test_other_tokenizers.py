import random
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.readers.corpora import tokenize_texts

SPACES = "".join(filter(str.isspace, map(chr, range(sys.maxunicode))))
TEXTS = st.lists(st.text(st.sampled_from([*SPACES, *"      abé中😀▁\0\u200b\u180e\ufeff"]), max_size=12), max_size=6)
WORDS = ["ọ̀rọ̀", "ng'ombe", "မြန်မာ", "ශ්\u200dරී", "می\u200cخواهم"]


@given(TEXTS)
def test_whitespace_equals_str_split(texts):
    assert list(tokenize_texts(texts, wb.Whitespace())) == [[*text.split(), wb.EOS] for text in texts]


@given(TEXTS)
def test_characters_lose_nothing_and_print_on_one_line(texts):
    for text, tokens in zip(texts, tokenize_texts(texts, wb.Characters()), strict=True):
        assert len(" ".join(tokens).split()) == len(text) + 1
        assert wb.Characters().join(tokens[:-1]) == text


@pytest.mark.parametrize("word", WORDS)
def test_words_keeps_marks_joiners_and_apostrophes(word):
    text = unicodedata.normalize("NFD", f"'{word}',")
    assert wb.Words()(text) == ["'", unicodedata.normalize("NFC", word), "'", ",", wb.EOS]


def test_the_default_depends_on_whether_moses_knows_the_language():
    assert wb.read_texts(["a"], lang="yo").tokenizer == wb.Words()
    assert wb.read_texts(["a"], lang="de-AT").tokenizer == wb.Moses("de")


def test_functions_are_checked_and_get_one_eos():
    assert wb.read_texts(["A b."], lambda text: wb.Moses()(text.lower()))[0] == ["a", "b", ".", wb.EOS]
    with pytest.raises(wb.WorkbenchError, match="list of strings"):
        wb.read_texts(["a"], str.lower)


@pytest.mark.parametrize("kind", ["unigram", "bpe"])
def test_a_small_corpus_gets_fewer_pieces_that_decode_to_its_text(reviews, kind):
    texts = [*reviews[:300].texts.to_pylist(), *WORDS, "x" * 100_000]
    with pytest.warns(wb.Notice, match="too small for 15,000"):
        tokenizer = wb.SentencePiece.train(wb.read_texts(texts), kind=kind)
    assert [tokenizer.join(tokens[:-1]) for tokens in wb.read_texts(texts, tokenizer)] == texts


def test_subwords_after_moses(reviews):
    tokenizer = wb.SentencePiece.train(reviews, 100, after=wb.Moses())
    text = "The well-made film didn't change."
    assert "".join(tokenizer(text)[:-1]).replace("▁", " ").split() == wb.Moses()(text)[:-1]
    assert tokenizer.join(tokenizer(text)[:-1]) == text


def test_lossless_subwords_spell_anything(reviews):
    tokenizer = wb.SentencePiece.train(reviews, 400, lossless=True)
    texts = ["  two  spaces\tand\n", "中文 😀 a▁b <unk>", *WORDS, ""]
    vocab = wb.Vocab.build(wb.read_texts(["the film"], tokenizer))
    ids = vocab.encode(wb.read_texts(texts, tokenizer))
    assert [tokenizer.join(vocab.decode(row[:-1])) for row in ids] == texts


def test_chinese_and_seeded_sampling():
    generator = random.Random(0)
    words = ["".join(chr(0x4E00 + generator.randrange(200)) for _ in range(2)) for _ in range(150)]
    corpus = wb.read_texts(["".join(generator.choices(words, k=20)) + "。" for _ in range(300)], "whitespace")
    tokenizer = wb.SentencePiece.train(corpus, 280)
    pieces = wb.read_texts(corpus.texts.to_pylist(), tokenizer)
    assert pieces.keeps_text
    assert pieces.n_tokens < 300 * 30
    first, again, other = (wb.SentencePiece.train(corpus, 200, max_bytes=9000, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    with pytest.raises(wb.WorkbenchError, match="ask for at least"):
        wb.SentencePiece.train(corpus, 50)


@pytest.mark.parametrize("inner", [wb.Whitespace(), wb.FastaiWords()], ids=str)
def test_a_function_around_one_of_our_tokenizers_gives_one_boundary(inner):
    assert wb.read_texts(["a b"], lambda text: inner(text))[0] == ["a", "b", wb.EOS]
