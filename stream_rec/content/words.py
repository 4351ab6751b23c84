"""Splits text of any script into words, with no dictionary."""

import re
import unicodedata

_HAN = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_KANA_AND_HANGUL = "\u3040-\u30ff\u31f0-\u31ff\u1100-\u11ff\uac00-\ud7af"
"""Korean has spaces, but joins nouns to each other and to their particles."""
_UNSPACED_ALPHABETS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
"""Thai, Lao, Burmese and Khmer."""
_RUNS = re.compile(
    f"([{_HAN}{_KANA_AND_HANGUL}]+)|([{_UNSPACED_ALPHABETS}]+)|([^ {_HAN}{_KANA_AND_HANGUL}{_UNSPACED_ALPHABETS}]+)"
)
_HAN_CHARACTERS = re.compile(f"[{_HAN}]")
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\ufe00-\ufe0f]")
"""Accents, the vowel points of Hebrew and Arabic, and variation selectors. Other marks tell words apart."""
_MOST_REMEMBERED = 65536


class _Folding(dict[int, str]):
    """A table for `str.translate` that drops optional marks, and turns what is no part of a word into a space."""

    def __missing__(self, code: int) -> str:
        kind = unicodedata.category(character := chr(code))
        if kind[0] in "LMN":
            folded = unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", character)))
        else:
            folded = "" if kind == "Cf" and character != "\u200b" else " "
        if len(self) < _MOST_REMEMBERED:
            self[code] = folded
        return folded


_FOLDING = _Folding()


def _ngrams(run: str, length: int) -> list[str]:
    return [run[start : start + length] for start in range(max(1, len(run) - length + 1))]


def words_of(text: str) -> list[str]:
    """Gives the words in lower case. Where spaces do not divide words, character n-grams take their place."""
    text = unicodedata.normalize("NFKC", text).casefold().translate(_FOLDING)
    if text.isascii():
        return text.split()
    words: list[str] = []
    for syllables, letters, word in _RUNS.findall(text):
        words += _ngrams(syllables, 2) if syllables else _ngrams(letters, 3) if letters else [word]
    return words + _HAN_CHARACTERS.findall(text)  # one of these is often a word
