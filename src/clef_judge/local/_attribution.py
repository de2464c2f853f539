"""Words about where a claim comes from. The evidence never speaks of itself, so it cannot back them."""

import re

SOURCE = (
    r"(?:(?:the|these|those|this|your|our|my|any|all|both|either|given|provided|available|above"
    r"|retrieved|supplied|first|second|third|last|other|of|three|two) ){0,4}"
    r"(?:passages?|sources?|documents?|documentation|context|texts?|excerpts?|articles?"
    r"|information|evidence|materials?|knowledge base)"
    r"(?: \d{1,2}\b(?:(?:,| and| &|, and) (?:passage |source )?\d{1,2}\b){0,5})?"
    r"(?: (?:provided|given|above|available|supplied|(?:that )?i have|you provided))?\b"
)
# Unlike "the information" or "documents", these can only mean the evidence.
_PLAINLY = (
    r"(?=(?:(?:the|this|these|both|given|provided|first|second|third) ){0,2}passages?\b(?! of)"
    r"|(?:source|document)s? \d{1,2}\b|the (?:(?:given|provided) )?(?:sources?|context)\b(?! of))"
)
_TELLS = (
    r"(?:states?|says?|mentions?|suggests?|notes?|explains?|indicates?|describes?|recommends?|advises?"
    r"|discuss(?:es)?|adds?|highlights?|emphasi[sz]es?|shows?|lists?|provides?|clarif(?:y|ies)|confirms?)"
)
_AS_TOLD = (
    r"(?:based (?:up)?on|according to|as per|per|(?:as )?(?:stated|mentioned|described|noted|seen|shown"
    r"|outlined|suggested|explained|provided) (?:in|by))"
)
_ATTRIBUTION = re.compile(
    rf"\( ?(?:(?:see|from|{_AS_TOLD}) )?{_PLAINLY}{SOURCE}(?:, (?:step|point) \d{{1,2}})? ?\)"
    rf"|(?:, )?\bas (?:stated|mentioned|described|noted|seen|shown|outlined|explained) in {SOURCE}"
    r"(?= ?[.:;)])"
    rf"|(?<!is )(?<!are )(?<!not )(?<!ly )\b{_AS_TOLD} {SOURCE}(?: ?,|(?= ?[.:;)]|$))"
    rf"|^(?:based (?:up)?on|according to) (?:the information (?:provided |given )?in )?{SOURCE},?"
    r"|(?<!of )(?<!of the )(?<!provided )(?<!given )"  # "None of the passages say" is a refusal.
    rf"\b(?:{_PLAINLY}|(?=the (?:document|text|article)s?\b)){SOURCE} (?:also )?{_TELLS}\b(?: that\b)?"
    rf"|^(?:in |from )?{_PLAINLY}{SOURCE} ?[:,]",
    re.IGNORECASE,
)
_NUMBERED = re.compile(
    r"\b(?:passage|source)s? \d{1,2}\b(?:(?:,| and|, and) \d{1,2}\b(?! ?[-%a-z])){0,5}", re.IGNORECASE
)
_CONNECTIVE = re.compile(
    r"^[ ,]{0,3}(?:(?:however|therefore|additionally|also|furthermore|moreover|overall|finally"
    r"|in (?:summary|conclusion|short|addition)|unfortunately|note|answer|so|thus|lastly|on the other hand"
    r"|first(?:ly)?|second(?:ly)?|third(?:ly)?|next|then|meanwhile|similarly|specifically|in contrast"
    r"|for (?:example|instance)"
    r"|alternatively|good news|actually|just to (?:confirm|clarify|check)|to (?:clarify|summari[sz]e)) ?[,:] "
    r"|(?:unfortunately|but|therefore|thus|hence|i am afraid|i'm afraid) "
    r"|here(?: is|'s| are) (?:some |the |an? )?"
    r"|(?:please note|note|keep in mind|it (?:appears|seems|can be concluded)"
    r"|we can (?:say|see|conclude)|it(?: is|'s) (?:important to note|worth (?:noting|mentioning)))"
    r" that ){1,4}",
    re.IGNORECASE,
)


def without_connective(sentence: str) -> str:
    """Drop a leading "however", "please note that" and the like."""
    return _CONNECTIVE.sub("", sentence)


def without_attribution(sentence: str) -> str:
    """Drop connectives, "according to the passages" and the like. A source's number is not a figure."""
    bare = _NUMBERED.sub("the passage", _ATTRIBUTION.sub("", without_connective(sentence)))
    return without_connective(" ".join(bare.split())).replace(" .", ".").lstrip(" ,")
