"""The spellings of a label as an RE2 pattern, since ONNX cannot compute `label_key`."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

from wgdro_plugin.tables import label_key

_SPACE = r"[\s\x0b\x1c-\x1f\x85\pZ]*"


def pattern_of(labels: Iterable[str]) -> str:
    """Whatever the letter case, spaces, final dot, Unicode form, or zeros around a number."""
    forms = []
    for label in labels:
        key = label_key(label)
        ending = r"\.?" if re.search(r"\w$", key) else ""
        for text in dict.fromkeys([key, *[label] * (not label.isascii())]):  # the key of ß is ss
            letters = "".join(text.split()).removesuffix("." * bool(ending))
            forms.append(_SPACE.join(map(_letter, letters)) + ending)
        if number := re.fullmatch(r"(-?)(\d+)(?:\.(\d+))?", key, re.ASCII):
            sign, whole, fraction = number.groups()
            decimals = rf"\.{fraction}0*" if fraction else r"(?:\.0*)?"
            forms.append(f"{sign or '[+]?'}0*{whole.lstrip('0')}{decimals}")
            if key == "0":
                forms[-1] = r"[-+]?(?:0+\.?|\.0)0*"
    return f"{_SPACE}(?:{'|'.join(forms)}){_SPACE}"


@cache
def _letter(letter: str) -> str:
    alike = {letter, _folded(letter), *_letters_by_key().get(_folded(letter), ())}
    forms = sorted(alike | {unicodedata.normalize("NFD", form) for form in alike})
    return f"(?:{'|'.join(''.join(map(_escaped, form)) for form in forms)})"


def _escaped(character: str) -> str:
    return character if character.isalnum() else f"\\x{{{ord(character):x}}}"


def _folded(letter: str) -> str:
    return unicodedata.normalize("NFKC", letter).casefold()


@cache
def _letters_by_key() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for letter in map(chr, range(2**16)):
        if (key := _folded(letter)) != letter:
            found.setdefault(key, []).append(letter)
    return found
