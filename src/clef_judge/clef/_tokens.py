"""Token counts without a tokenizer, from the rates measured on Clef for each kind of character."""

import string
from typing import NamedTuple

_LETTERS = string.ascii_letters.encode()
_DIGITS = string.digits.encode()
_BLANKS = string.whitespace.encode()
_ASCII = bytes(range(128))
_BLANK_OR_NOT = bytes(ord(" " if byte in _BLANKS else "x") for byte in range(256))


class Tokens(NamedTuple):
    least: int
    """No text like this takes fewer, so a server that reports fewer did not read it all."""
    likely: int
    high: int
    """What it takes if it is as dense as random letters, digits or rare ideographs."""


def estimate(text: bytes) -> Tokens:
    """For UTF-8 `text`. English takes about four characters a token, and each digit is one."""
    rest = text.translate(None, _LETTERS)
    letters = len(text) - len(rest)
    marks = rest.translate(None, _BLANKS)
    digits = len(marks) - len(marks.translate(None, _DIGITS))
    foreign = len(marks.translate(None, _ASCII))
    punctuation = len(marks) - digits - foreign
    # Tokenizers split at blanks, so a word is at least a token.
    words = text.translate(_BLANK_OR_NOT).count(b" x")
    least = int(max(0.9 * words, foreign / 16))
    likely = int(letters / 4.2 + digits + punctuation * 0.6 + foreign / 6)
    high = int(letters / 1.6 + len(marks) + (len(rest) - len(marks)) / 4)
    return Tokens(least, max(least, likely), max(least, high))
