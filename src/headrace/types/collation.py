"""The collation, SQL_Latin1_General_CP1_CI_AS, as two weights for each character.

Strings are padded with spaces to one length and ordered by their `primary` weights, which ignore
case and accents. If those all tie, the `fold`ed characters decide, which ignore case alone.
Generated code reads tables made from these same two functions.
"""

import string
import unicodedata
from functools import cache

NAME = "SQL_Latin1_General_CP1_CI_AS"
TABLE_SIZE = 0x10000  # Characters past this weigh their own code point.

_LETTERS_WITHOUT_DECOMPOSITION = dict(zip("æðøßđłœħŧ\u0131", "adosdlohti", strict=True))


def fold(code: int) -> int:
    """The code point that stands for every case of this one.

    A pair of cases counts only if both take as many UTF-8 bytes, so equal strings are equally
    long, and nothing outside ASCII equals anything inside it.
    """
    if code >= TABLE_SIZE:
        return code
    character = chr(code)
    upper = character.upper()
    for folded in (upper.lower(), character.lower()):
        if folded == character:
            return code
        if len(folded) == 1 and len(folded.encode()) == len(character.encode()):
            return ord(folded)
    return code


@cache
def _latin1_ranks() -> dict[int, int]:
    """Controls and space first, then symbols, digits and letters."""
    last = string.digits + string.ascii_lowercase
    symbols = [code for code in range(256) if chr(code) not in last + string.ascii_uppercase]
    return {code: rank for rank, code in enumerate([*symbols, *map(ord, last)])}


def primary(code: int) -> int:
    """The place of a character's base letter in the alphabet."""
    if code >= TABLE_SIZE:
        return code
    folded = chr(fold(code))
    base, *marks = list(unicodedata.normalize("NFD", folded))
    if not (marks and base.isalpha() and all(map(unicodedata.combining, marks))):
        base = folded
    base_code = fold(ord(_LETTERS_WITHOUT_DECOMPOSITION.get(base, base)))
    return _latin1_ranks().get(base_code, base_code)


class _Folds(dict[int, int]):
    def __missing__(self, code: int) -> int:
        self[code] = fold(code)
        return self[code]


class _Primaries(dict[int, int]):
    def __missing__(self, code: int) -> int:
        self[code] = primary(code)
        return self[code]


_FOLDS = _Folds()
_PRIMARIES = _Primaries()


def fold_case(text: str) -> str:
    """`text` in one case, character for character."""
    return text.lower() if text.isascii() else text.translate(_FOLDS)


def equality_key(text: str) -> str:
    """A key that is the same for exactly the strings that compare equal. Names use it too."""
    return fold_case(text.rstrip(" "))


def compare(left: str, right: str) -> int:
    """-1, 0 or 1, as `left` sorts before, with or after `right`."""
    width = max(len(left), len(right))
    left, right = left.ljust(width), right.ljust(width)
    left_key = (left.translate(_PRIMARIES), fold_case(left))
    right_key = (right.translate(_PRIMARIES), fold_case(right))
    return (left_key > right_key) - (left_key < right_key)


def compare_binary(left: bytes, right: bytes) -> int:
    """Like `compare` for binary values, which are padded with zero bytes."""
    left, right = left.rstrip(b"\0"), right.rstrip(b"\0")
    return (left > right) - (left < right)
