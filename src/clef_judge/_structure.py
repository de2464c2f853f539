"""The checks that code makes before any judge is called."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice

from clef_judge._blocks import Block, has_content
from clef_judge._draft import Draft
from clef_judge._evidence import Pack
from clef_judge._limits import MAX_BLOCKS
from clef_judge._quotations import appears_in, comparable, find_quotations, restates, vocabulary
from clef_judge._verdict import Check


def failed_check(name: str, label: str, block: Block | None = None) -> Check:
    if block is None:
        return Check(f"structure.{name}", label, 0.0, False)
    return Check(f"structure.{name}", label, 0.0, False, block.text, block.start, block.end)


def structural_failures(draft: Draft, pack: Pack, *, require_citations: bool) -> tuple[Check, ...]:
    if draft.declined:
        return (failed_check("declined", "declined"),)
    if draft.fault:
        return (failed_check("schema", draft.fault),)
    if not has_content(draft.blocks):
        return (failed_check("content", "empty"),)
    failures = []
    for block in draft.blocks:
        if any(s >= len(pack.passages) or not pack.passages[s].text.strip() for s in block.sources):
            failures.append(failed_check("citation", "unknown_citation", block))
        elif require_citations and not block.sources:
            failures.append(failed_check("citation", "missing_citation", block))
    # Each miss searches all the evidence, and a few are enough to reject the draft.
    return tuple(failures or dict.fromkeys(islice(_misquoted(draft, pack), MAX_BLOCKS)))


def _misquoted(draft: Draft, pack: Pack) -> Iterator[Check]:
    if not (quotations := list(find_quotations(draft.text))):
        return
    prepared = cache(comparable)
    said = [pack.question, *(turn.content for turn in pack.history if turn.role == "user"), *pack.facts]

    @lru_cache(maxsize=8)
    def quotable(cited: frozenset[int]) -> str:
        texts = [pack.passages[source].text for source in sorted(cited) or range(len(pack.passages))]
        return "\n".join(map(prepared, [*texts, *said]))

    starts, asked = [block.start for block in draft.blocks], vocabulary(pack.question)
    for start, end, quoted in quotations:
        blocks = draft.blocks[bisect_right(starts, start) - 1 : bisect_right(starts, end - 1)]
        cited = frozenset(source for block in blocks for source in block.sources)
        if not restates(quoted, asked) and not appears_in(quoted, quotable(cited)):
            yield from (failed_check("quotation", "quotation_not_found", block) for block in blocks)
