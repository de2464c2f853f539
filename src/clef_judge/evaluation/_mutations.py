"""Derives ungrounded answers from grounded ones, each by one edit that changes the meaning."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import sentencex

from clef_judge._draft import read_draft
from clef_judge._errors import InputError
from clef_judge._evidence import freeze
from clef_judge._layout import LIST_SYNTAX
from clef_judge._markers import find_markers
from clef_judge.evaluation._edits import EDITS, Claim, Edit, content_words
from clef_judge.evaluation._labels import Example, lottery

KINDS = tuple(EDITS)

# A sentence is edited only if it restates the evidence. Negating a courtesy or a refusal proves nothing.
_MIN_WORDS = 3
_MIN_SHARED = 0.5
_PASSAGE_MENTION = re.compile(
    r"(?i)\b(?:passage|source|document|step)s? #?\d++(?:(?:,| and|, and| &) \d++)*+"
)
_NO_ANSWER = re.compile(r"(?i)\b(?:unable to|not (?:provide|mention|contain|specif|say|state))")


def mutate(examples: Sequence[Example], per_kind: int, seed: int) -> list[tuple[int, Example]]:
    """Up to `per_kind` mutants of each kind, each after the index of its original."""
    found: dict[str, list[tuple[int, Example]]] = {kind: [] for kind in KINDS}
    for ticket, index in sorted((ticket, index) for index, ticket in enumerate(lottery(examples, seed))):
        if not (wanted := [kind for kind in KINDS if len(found[kind]) < per_kind]):
            break
        example = examples[index]
        claims = list(_claims(example)) if example.grounded else []
        for kind in wanted:
            rng = random.Random(ticket + kind)
            if edits := [edit for claim in claims for edit in EDITS[kind](claim, rng)]:
                found[kind].append((index, _apply(example, kind, rng.choice(edits))))
    return [mutant for kind in KINDS for mutant in found[kind]]


def _apply(example: Example, kind: str, edit: Edit) -> Example:
    answer = example.answer[: edit.start] + edit.text + example.answer[edit.end :]
    return replace(
        example,
        id=f"{example.id}+{kind}",
        answer=answer,
        grounded=False,
        spans=((edit.start, edit.start + len(edit.text)),),
        repaired_answer=None,
        repaired_grounded=None,
        synthetic=kind,
        structured=None,
        repaired_structured=None,
    )


def _claims(example: Example) -> Iterator[Claim]:
    try:
        pack = freeze(example.question, example.evidence, example.history, example.facts)
        blocks = read_draft(example.answer, pack).blocks
    except InputError:
        return
    texts = [*(passage.text for passage in pack.passages), *pack.facts]
    sentences = [part.strip() for text in texts for part in sentencex.segment("en", text) if part.strip()]
    vocabularies = [content_words(sentence) for sentence in sentences]
    everything = "\n".join([*texts, pack.question, *(turn.content for turn in pack.history)]).casefold()
    previous = None
    for block in blocks if sentences else ():
        body = block.text[block.lead :]
        syntax = LIST_SYNTAX.match(body)
        text = body[syntax.end() if syntax else 0 :]
        masked = _mask(text, [(m.start, m.end) for m in find_markers(text, pack.passages)])
        words = content_words(masked)
        shared = [len(words & vocabulary) for vocabulary in vocabularies]
        if (
            max(shared) < max(_MIN_WORDS, _MIN_SHARED * len(words))
            or text.endswith(("?", ":"))
            or "\n" in text
            or _NO_ANSWER.search(text)
        ):
            previous = None
            continue
        start = block.end - len(text)
        adjacent = previous is not None and example.answer[previous.start + len(previous.text) : start] == " "
        source = sentences[shared.index(max(shared))]
        previous = Claim(masked, start, source, sentences, everything, previous if adjacent else None)
        yield previous


def _mask(text: str, markers: Sequence[tuple[int, int]]) -> str:
    """Blank out references to passages, keeping every offset, so that no edit lands in one."""
    characters = list(text)
    for start, end in markers:
        characters[start:end] = "\0" * (end - start)
    return _PASSAGE_MENTION.sub(lambda found: "_" * len(found[0]), "".join(characters))
