import random
import re

import pytest
from sacremoses import MosesTokenizer

import workbench as wb

PIECES = [
    *"''''....,,,--  \t\n",
    *[" "] * 14,
    *'aZéЖжß5٣²`"&<>|[]@$(中\x01\x1c\x85\xa0\u2028\u200d\x7f',
    "s",
    "l'",
    "''",
]
PIECES += [
    "No.",
    "Q",
    "QQ",
    "JJ",
    "ab",
    "St",
    "Mr.",
    "Art.",
    "pp.",
    "z.B.",
    "e.g.",
    "M.",
    "ул.",
    "3.",
    "1,000",
    "...",
    ".'",
    "DOTMULTI",
    "DOT",
    "<br />",
]


def reference(moses, text, wikitext):
    text = text.replace("<br />", " ") if wikitext else text
    line = moses.tokenize(text, aggressive_dash_splits=wikitext, escape=not wikitext, return_str=True)
    words = [re.sub("([,.])", r" @\1@ ", w) if re.fullmatch("([0-9]+[,.]?)+", w) else w for w in line.split(" ")]
    return [*" ".join(words).split(), wb.EOS]


@pytest.mark.parametrize("lang", ["en", "fr", "it", "de", "ru", "zh"])
@pytest.mark.parametrize("wikitext", [True, False])
def test_odd_strings_give_sacremoses_tokens(lang, wikitext):
    generator, moses = random.Random(f"{lang}{wikitext}"), MosesTokenizer(lang)
    texts = [
        "".join(generator.choices(PIECES, k=generator.randrange(14))) for _ in range(300 if lang == "zh" else 3000)
    ]
    corpus = wb.read_texts(texts, wb.Moses(lang) if wikitext else wb.Moses.multifit(lang))
    for text, tokens in zip(texts, corpus, strict=True):
        assert tokens == reference(moses, text, wikitext), repr(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        " ",
        "end. lower End. Upper",
        "No. 5 No. x",
        "'a ,b c, 5,",
        "he said.'",
        "'' '-a",
        "a\x01b . \x01 c",
        "DOTMULTI",
    ],
)
def test_rules_that_look_across_whitespace(text):
    assert wb.Moses.multifit("en")(text) == reference(MosesTokenizer("en"), text, wikitext=False)


def test_the_two_conventions():
    text = 'It\'s well-made & "cheap"<br /><br />at 1,000.5'
    assert " ".join(wb.Moses("en")(text)) == 'It \'s well @-@ made & " cheap " at 1 @,@ 000 @.@ 5 <eos>'
    assert wb.Moses.multifit("en")(text)[:5] == ["It", "&apos;s", "well-made", "&amp;", "&quot;"]
    assert wb.Moses("en").join(wb.Moses("en")(text)[:-1]) == 'It\'s well-made & "cheap" at 1,000.5'


@pytest.mark.parametrize(
    ("token", "expected"),
    [("1,000.5", "1 @,@ 000 @.@ 5"), ("3.", "3 @.@"), ("12", "12"), (".5", ".5"), ("1..2", "1..2"), ("1,a", "1,a")],
)
def test_replace_number(token, expected):
    assert wb.replace_number(token) == expected


@pytest.mark.parametrize("tokenizer", [wb.Moses(), wb.Moses.multifit(), wb.Words(), wb.Whitespace()])
@pytest.mark.parametrize("token", ["1" * 40 + "a", "1" * 100_000 + "a", "x" * 100_000], ids=len)
def test_long_tokens_stay_whole(tokenizer, token):
    assert tokenizer(token) == [token, wb.EOS]


def test_a_users_own_moses_object(write):
    path = write("0,Foo. Bar isn't 1.5\n0,x\n")
    assert wb.read_imdb(path, MosesTokenizer("en")).tokenizer == wb.Moses.multifit("en")
    custom = MosesTokenizer("en", custom_nonbreaking_prefixes_file=str(write("Foo\n", "prefixes")))
    assert wb.read_imdb(path, custom)[0] == ["Foo.", "Bar", "isn", "&apos;t", "1", "@.@", "5", wb.EOS]

    class Shouting(MosesTokenizer):
        def tokenize(self, text):
            return text.upper().split()

    assert wb.read_imdb(path, Shouting())[0] == ["FOO.", "BAR", "ISN'T", "1", "@.@", "5", wb.EOS]
