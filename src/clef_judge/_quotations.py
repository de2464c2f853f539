"""Find quotations in a draft and look for them in the evidence."""

import re
import unicodedata
from collections.abc import Iterator

# A straight mark opens only before a word and never after one, which leaves out inch marks.
_QUOTED = re.compile(
    r"``[^`\n]++``|`[^`\n]++`|```(?s:.*?)(?:```|\Z)|~~~(?s:.*?)(?:~~~|\Z)|\]\([^()\]\n]*+\)"
    r'|(?<![A-Za-z0-9=])(?<!\w\()"(?!\s)((?:[^"\n]|(?<=[0-9])"(?= [a-z][^"\n]{0,200}+"(?![A-Za-z0-9])))++)"'
    r"|“([^“”\n]++)”|„([^„“\n]++)“|«([^«»\n]++)»|»(?=\w)([^«»\n]++)«|「([^「」\n]++)」|『([^『』\n]++)』"
    r"|(?<![\w'])'(?=\w)(?!\d\ds?\b)((?:[^'\n]|(?<=\w)'(?=\w)){1,500}+)(?<!\s)'(?!\w)"
    r"|‘((?:[^‘’\n]|’(?=\w))++)’"
)
# Scanning for one of a set of characters is ten times quicker than trying the pattern above everywhere.
_MARK = re.compile(r"[`~\]\"“„«»「『‘']")
# A writer that puts its own answer in marks attributes it to no source.
_OWN_WORDS = re.compile(
    r"\b(?:the|my) (?:answer|response|reply) (?:is|would be):?\s*+\Z"
    r"|\bI (?:\w++ ){0,2}(?:answer|respond|reply|replied)(?: with)?:?\s*+\Z",
    re.IGNORECASE,
)
_OMISSION = re.compile(r"\.\.\.|…|\[[^\[\]]*+\]|【[^【】]*+】")
# A link's target and a footnote's number are not part of what a reader sees.
_UNSEEN = re.compile(r"\]\([^()\]\s]*+\)|\[\d{1,3}\]")
_TOKEN = re.compile(r"(?:(?<![\w.])[-.])?\d++(?:[.,:/]\d++)*+|[%$€£¥]|[^\W\d_]++")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")

# Shorter spans are names, labels and scare quotes, which the judge reads like any other words.
_MIN_WORDS = 5


def find_quotations(text: str) -> Iterator[tuple[int, int, str]]:
    at = 0
    while mark := _MARK.search(text, at):
        match = _QUOTED.match(text, mark.start())
        at = (match or mark).end()
        if match and match.lastindex:
            quoted = match[match.lastindex]
            is_long = len(quoted.split()) + len(_UNSPACED.findall(quoted)) // 2 >= _MIN_WORDS
            if is_long and not _OWN_WORDS.search(text, max(0, match.start() - 40), match.start()):
                yield match.start(), match.end(), quoted


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold().replace("−", "-"))


def comparable(text: str) -> str:
    """`text` without case, spacing or punctuation. Numbers are fenced so that 30 is not found in 130."""
    return "".join(
        [f"<{token}>" if token[-1].isdigit() else token for token in _tokens(_UNSEEN.sub(" ", text))]
    )


def appears_in(quoted: str, source: str) -> bool:
    """Whether the `comparable` source has the quotation, its omissions ("...", "[sic]") aside."""
    at = 0
    for part in map(comparable, _OMISSION.split(_UNSEEN.sub("]…", quoted))):
        if (at := source.find(part, at)) < 0:
            return False
        at += len(part)
    return True


def vocabulary(text: str) -> set[str]:
    return set(_tokens(text))


def restates(quoted: str, asked: set[str]) -> bool:
    """Whether the quotation is the question that has this `vocabulary`, perhaps tidied up."""
    words = _tokens(quoted)
    shared = sum(word in asked for word in words)
    if quoted.rstrip().endswith(("?", "？")):  # A question asserts nothing, so its wording may stray further.
        return shared >= 0.4 * min(len(words), len(asked) or len(words))
    return shared >= 0.8 * len(words)
