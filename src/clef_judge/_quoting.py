"""Write users' text into a model's input so that it stays text."""

import re

from pydantic_core import to_json

# The opening bracket of <|im_end|>, </think>, <tool_call>, <<SYS>>, [INST] and their kin.
_CONTROL_TOKEN = re.compile(r"<(?=[|｜]|/?[A-Za-z_][\w▁]{0,40}+\|?>)|\[(?=/?[A-Z_]{3,30}+\])")
_OTHER_BREAKS = re.compile(r"[\x85\u2028\u2029]")


def _defuse(text: str) -> str:
    return _CONTROL_TOKEN.sub(r"\g<0>\\", text) if "<" in text or "[" in text else text


def quote(text: str) -> str:
    """`text` with `>` before every line, so that no line of it can pass for a heading of ours."""
    return "> " + "\n> ".join(_defuse(text).splitlines())


def inline(text: str) -> str:
    """`text` as a string literal on one line."""
    literal = to_json(text).decode()
    return _defuse(literal if literal.isascii() else _OTHER_BREAKS.sub(r"\\n", literal))
