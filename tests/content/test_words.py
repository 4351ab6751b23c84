"""Text and listings as tokens."""

import numpy as np
import pytest

from stream_rec.content.keys import FIELD_MASK, keys_of
from stream_rec.content.words import words_of
from stream_rec.events import Listing, Time


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Steel KETTLE, 1.7l (2-pack)", "steel kettle 1 7l 2 pack"),
        ("Café Cafe\u0301 STRASSE Straße Was\u00adser", "cafe cafe strasse strasse wasser"),
        ("Электрический ЧАЙНИК", "электрическии чаиник"),
        ("हिंदी किताब", "हिंदी किताब"),
        ("كِتَاب", "كتاب"),
        ("\uff35\uff33\uff22ｹｰﾌﾞﾙ", "usb ケー ーブ ブル"),
        ("緑茶", "緑茶 緑 茶"),
        ("무선청소기 새", "무선 선청 청소 소기 새"),
        ("กาแฟ", "กาแ าแฟ"),
        ("☕ \x00 \ud800 …", ""),
    ],
)
def test_text_of_any_script_is_split_and_folded(text, words):
    assert words_of(text) == words.split()


def tokens(**fields):
    return {key for key in keys_of(Listing(**fields)) if key > FIELD_MASK}


def test_markup_and_values_that_name_nothing_give_no_token():
    assert tokens(description="<p class='a'>Soft&nbsp;wool</p>") == tokens(description="soft wool")
    values = 29.9, 3, True, Time(5), None, "", "29.90", "2024-05-01T10:00:00Z", "https://shop.example/a.png"
    assert not tokens(attributes={f"a{at}": value for at, value in enumerate(values)})
    assert not tokens(vector=(0.0, 0.0)) and not tokens(vector=(1.0, float("nan")))


def test_each_attribute_has_tokens_of_its_own():
    assert tokens(attributes={"colour": "Red"}) < tokens(attributes={"colour": ("red", "blue")})
    assert not tokens(attributes={"colour": "red"}) & (tokens(attributes={"brand": "red"}) | tokens(title="red"))


def test_the_nearer_two_vectors_are_the_more_tokens_they_share():
    draw, shared = np.random.default_rng(0), []
    for cosine in (0, 0.5, 0.8, 0.95, 1):
        pairs = [(a, cosine * a + (1 - cosine**2) ** 0.5 * b) for a, b in draw.normal(size=(20, 2, 96))]
        shared.append(np.mean([len(tokens(vector=tuple(a)) & tokens(vector=tuple(7 * b))) for a, b in pairs]))
    assert shared == sorted(shared) and shared[0] < 1 and shared[-1] == 30
