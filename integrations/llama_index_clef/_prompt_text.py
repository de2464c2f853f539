"""How much of a passage reached the writer's prompts."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property

# A shorter match of a passage's start is taken for chance.
_MIN_PART = 24
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4}|[ntr\\'\"])")


class PromptText:
    """Everything that the LLMs of one call were shown."""

    def __init__(self, prompts: Sequence[str]) -> None:
        self._prompts = prompts

    def holds(self, text: str) -> bool:
        """Whether one prompt holds all of `text`."""
        text = text.strip()
        if any(text in prompt for prompt in self._prompts):
            return True
        text = _squash(text)
        return any(text in prompt for prompt in self._loose)

    def part_of(self, text: str) -> str:
        """All of `text` if it was shown, even in pieces over several prompts; else the start that was."""
        whole = _squash(text)
        unused = list(self._loose)
        position = kept = 0
        while unused:
            rest = whole[position:].lstrip()
            length, prompt = max((_shared_start(rest, prompt), prompt) for prompt in unused)
            if length == len(rest):
                return text
            if length == 0:
                break
            unused.remove(prompt)
            start, position = position, len(whole) - len(rest) + length
            if length >= _MIN_PART and start == kept:
                kept = position
        # The match can run a character or two into the template, so its last word is left out.
        return whole[: kept + 1].rpartition(" ")[0] or whole[:kept]

    @cached_property
    def _loose(self) -> list[str]:
        # `simple_summarize` puts the repr of a list in its prompt, and custom engines often put JSON.
        return list(dict.fromkeys(map(_squash, [*self._prompts, *map(unescaped, self._prompts)])))


def unescaped(text: str) -> str:
    """`text` without the escapes of a repr or of JSON."""
    return _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), text)


def _squash(text: str) -> str:
    return " ".join(text.split())


def _shared_start(text: str, prompt: str) -> int:
    """The length of the longest start of `text` that is in `prompt`."""
    return bisect_left(range(1, len(text) + 1), True, key=lambda length: text[:length] not in prompt)
