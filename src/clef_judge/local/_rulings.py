"""Answers a case's questions."""

from collections.abc import Iterator, Sequence

import numpy as np

from clef_judge._case import BLOCK_LABELS, CONSISTENCY, COUNTEREVIDENCE, TASK_SCOPE, TURN, Case, Ruling
from clef_judge.local._claims import Claim, Statements, find_statements
from clef_judge.local._conflicts import RELATED, admits_conflict, disagreement
from clef_judge.local._conversation import Conversation, read_conversation
from clef_judge.local._figures import figures
from clef_judge.local._head import Head
from clef_judge.local._inference import Inference
from clef_judge.local._legible import legible
from clef_judge.local._order import is_out_of_order
from clef_judge.local._relevance import ANSWERS, BEARS, relevance
from clef_judge.local._selection import USER, Library, Sentence
from clef_judge.local._study import Study, study
from clef_judge.local._support import Examiner
from clef_judge.local._words import coverage, stems, words

_BY_RULE = 0.99
"""The probability given to what a rule decides, and the most that any label gets."""
_RIVALS = 4
"""How many of the closest sentences each claim is compared with for a conflict."""


def rule(case: Case, head: Head, inference: Inference) -> dict[str, Ruling]:
    conversation = read_conversation(case.pack)
    if case.kind == "screen":
        return _screen(case, conversation, inference)
    statements = find_statements(case.blocks, conversation)
    if case.kind == "turn":
        # A wordless turn, such as a thumbs-up, may mean yes.
        silent = not statements.claims and not statements.refusals and bool(words(case.draft))
        return {TURN: _either("no_claims", "claims", float(silent))}

    library = Library(case.pack, conversation, inference)
    examiner = Examiner(statements.claims, library, conversation)
    studies = study(statements.claims, case.blocks, library, inference)
    opposition = _opposition(studies, case.draft, library, inference)
    by_block: list[list[tuple[Study, list[float]]]] = [[] for _ in case.blocks]
    for index, (found, opposed) in enumerate(zip(studies, opposition, strict=True)):
        inference.checkpoint()
        within = max((strength for source, strength in opposed if source in found.sources), default=0)
        misplaced = index and is_out_of_order(studies[index - 1], found, case.blocks[found.claim.block])
        support = 0.0 if misplaced else examiner.support(found, head)
        by_block[found.claim.block].append((found, _shares(found, support, within)))
    countered = max((strength for opposed in opposition for _, strength in opposed), default=0)
    return {f"block.{index}": _block(judged) for index, judged in enumerate(by_block)} | {
        TASK_SCOPE: _task_scope(statements, studies, conversation, inference),
        CONSISTENCY: _either("pass", "fail", 1 - _inconsistency(statements.claims, inference)),
        COUNTEREVIDENCE: _either("pass", "fail", 1 - countered),
    }


def _ruling(probabilities: dict[str, float], sources: tuple[int, ...] = ()) -> Ruling:
    floor = (1 - _BY_RULE) / (len(probabilities) - 1)
    spread = {label: floor + (_BY_RULE - floor) * share for label, share in probabilities.items()}
    return Ruling(max(spread, key=spread.__getitem__), spread, sources)


def _either(passing: str, failing: str, probability: float) -> Ruling:
    return _ruling({passing: probability, failing: 1 - probability})


def _shares(found: Study, support: float, conflict: float) -> list[float]:
    """One claim's probabilities, in the order of `BLOCK_LABELS`."""
    reading = found.reading
    against = reading.entailment if found.claim.role == "no" else reading.contradiction
    # The model calls unrelated text a contradiction, but evidence must be about a claim to contradict it.
    against *= min(1, 2 * max((match.overlap for match in found.matches), default=0))
    doubt = 1 - support
    return [support * (1 - conflict), doubt * against, doubt * (1 - against), support * conflict]


def _block(judged: Sequence[tuple[Study, list[float]]]) -> Ruling:
    """A block is as good as its weakest claim. One with no claim is a courtesy."""
    weakest = min((shares for _, shares in judged), default=[1.0, 0.0, 0.0, 0.0])
    backing = {source for found, _ in judged for source in _backing(found)} if weakest[0] >= 0.5 else ()
    return _ruling(dict(zip(BLOCK_LABELS, weakest, strict=True)), tuple(sorted(backing)))


def _backing(found: Study) -> Iterator[int]:
    """The passage that is closest to a claim, and any other that supplies a fair part of its words."""
    left = set(stems(found.claim.hypothesis))
    enough, first = max(2, len(left) // 4), True
    for sentence in (match.sentence for match in found.matches if match.sentence in found.premise):
        if sentence.source >= 0 and (first or len(left & sentence.stems) >= enough):
            yield sentence.source
        left -= sentence.stems
        first = False


def _opposition(
    studies: Sequence[Study], draft: str, library: Library, inference: Inference
) -> list[list[tuple[int, float]]]:
    """For each claim, the sources that say otherwise, cited or not, and how strongly."""
    everywhere = library.sources_for("") - {USER}
    told = _Told(draft)
    rivals: list[tuple[int, Sentence]] = []
    for index, found in enumerate(studies):
        if found.claim.role in ("sentence", "item"):
            closest = library.search(found.claim.hypothesis, everywhere)[:_RIVALS]
            rivals += [
                (index, match.sentence)
                for match in closest
                if match.similarity >= RELATED and not told.discloses(match.sentence)
            ]
    pairs = [legible(library.with_parent(rival), studies[index].claim.hypothesis) for index, rival in rivals]
    opposition: list[list[tuple[int, float]]] = [[] for _ in studies]
    for (index, rival), strength in zip(rivals, disagreement(pairs, inference), strict=True):
        opposition[index].append((rival.source, strength))
    return opposition


class _Told:
    """What a draft tells its reader about other versions."""

    def __init__(self, draft: str) -> None:
        self._admits = admits_conflict(draft)
        self._stems = frozenset(stems(draft))
        self._amounts = frozenset(figure.value for figure in figures(draft))

    def discloses(self, sentence: Sentence) -> bool:
        amounts = {figure.value for figure in figures(sentence.text) if figure.exact}
        return self._admits and amounts <= self._amounts and coverage(sentence.stems, self._stems) >= 0.6


def _inconsistency(claims: Sequence[Claim], inference: Inference) -> float:
    texts = [claim.hypothesis for claim in claims if claim.role in ("sentence", "item")]
    if len(texts) < 2:
        return 0.0
    vectors = np.stack(inference.embed(texts))
    pairs = []
    for later in range(1, len(texts)):
        likeness = vectors[:later] @ vectors[later]
        closest = np.argsort(-likeness)[:_RIVALS]
        pairs += [(texts[earlier], texts[later]) for earlier in closest if likeness[earlier] >= RELATED]
    return max(disagreement([pair for pair in pairs if not admits_conflict(pair[1])], inference), default=0.0)


def _task_scope(
    statements: Statements, studies: Sequence[Study], conversation: Conversation, inference: Inference
) -> Ruling:
    if statements.refusals and (not statements.claims or _refuses_the_question(statements, conversation)):
        return _ruling({"pass": 0, "fail": 0, "declined": 1})
    said = [claim.text if claim.role == "reply" else claim.hypothesis for claim in statements.claims]
    # "Call the office" shares nothing with "My fob is dead", but the sentence that it restates does.
    said += [found.closest for found in studies if found.matches and found.matches[0].is_restated]
    if any(claim.role == "reply" for claim in statements.claims):
        answers = 1.0  # It was judged as the answer to the question, so its block speaks for it.
    else:
        answers = relevance(said, conversation, inference, ANSWERS) if said else 0.0
    return _ruling({"pass": answers, "fail": 1 - answers, "declined": 0})


def _refuses_the_question(statements: Statements, conversation: Conversation) -> bool:
    """Whether a draft opens by declining all that was asked, so that what follows is beside the point."""
    unknown, asked = frozenset(stems(statements.refusals[0])), frozenset(stems(conversation.question))
    return statements.opens_with_refusal and (not unknown or coverage(asked, unknown) > 0.6)


def _screen(case: Case, conversation: Conversation, inference: Inference) -> dict[str, Ruling]:
    library = Library(case.pack, conversation, inference)
    rulings = {}
    for index in range(len(case.pack.passages)):
        closest = library.search(conversation.question, frozenset({index}))
        bears = relevance([match.sentence.text for match in closest], conversation, inference, BEARS)
        rulings[f"passage.{index}"] = _either("relevant", "irrelevant", bears)
    return rulings
