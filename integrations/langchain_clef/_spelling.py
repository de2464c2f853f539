"""Compare text with a prompt that may have escaped, wrapped or recased it."""

import html
import re

_ENTITY = re.compile(r"&(?:amp;)*(#?\w{1,30};)")
_ESCAPE = re.compile(r"\\+(?:(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U000[0-9a-fA-F]{5})|([nrtf]))?")
_DOUBLED_QUOTE = re.compile(r"""(['"])\1+""")


def folded(text: str) -> str:
    """`text` in a form that is the same after JSON, `repr`, XML, YAML, CSV or line wrapping, even twice over.

    Digits and punctuation stay, so that passages which differ only in a figure are not taken for each other.
    """
    text = _ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]}"), text)
    if "\\" in text:
        text = _ESCAPE.sub(lambda code: chr(int(code[1][1:], 16)) if code[1] else " " * bool(code[2]), text)
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # JSON writes emoji as pairs.
    return " ".join(_DOUBLED_QUOTE.sub(r"\1", text).casefold().split()).replace("- ", "-")
