"""Clauses that claim nothing: courtesies, questions, requests for details and offers of help.

The grammar is closed on purpose. A clause that it does not recognise is a claim, and is judged.
"""

import re

from clef_judge.local._words import AUXILIARIES, vocabulary, words

_LONGEST_CLAUSE = 30
"""In words. With single-space-separated words, this bounds the work of every pattern below."""

# A few words that name a subject without saying anything about it.
_PREDICATING = AUXILIARIES | vocabulary(
    """which because since but so not no never always free guaranteed approved eligible covered
    that now already instantly get gets takes costs includes applies comes"""
)
_TOPIC = rf"(?:(?!(?:{'|'.join(sorted(_PREDICATING))})\b)[a-z]+ ){{1,9}}"
_ABOUT = rf"(?:(?:about|with|regarding|on|for|to) {_TOPIC})?"
_VERY = r"(?:(?:so|very|really|truly|terribly|always|more than|most|quite|sincerely) ){0,2}"
_THAT = r"(?:that|this|it) "
_NOW = r"(?:(?:today|now|right away|instead|further|again|anytime|any time|at any time) )?"
_HELP = rf"(?:help|assist|be of (?:help|assistance|service)) (?:you )?(?:out )?(?:with {_THAT})?"
_HELP += rf"{_ABOUT}{_NOW}"
_PERSON = (
    r"(?:(?:a|an|the|our|one of our|one of my|my|a member of our|a member of the) )?"
    r"(?:(?:human|live|real|senior|customer|support|service|billing|technical|sales|care) ){0,3}"
    r"(?:agents?|person|human|colleagues?|team|specialists?|representatives?|advis[eo]rs?"
    r"|someone|somebody|support|service|manager|supervisor|staff|team member|department) "
    rf"(?:(?:from|on|in) (?:our|the|my) (?:[a-z]+ )?team )?(?:who can {_HELP})?"
)
_HAND_OFF = (
    rf"(?:(?:connect|transfer|pass|hand|put|refer|escalate|forward) "
    rf"(?:you|this|that|it|your (?:question|request|case)) "
    rf"(?:(?:over|on|off|through|in touch) )?(?:to|with) {_PERSON}{_NOW})"
)
_LOOK = rf"(?:(?:check|look into|look up|find out|take a look at|look) (?:{_THAT}|your [a-z]+ )?"
_LOOK += r"(?:up )?|take a look |see |explain )(?:for you )?"
_SERVE = rf"(?:{_HELP}|{_HAND_OFF}|{_LOOK})"
_MORE = r"(?:(?:any|some|more|other|further|additional|else|another|a) ){0,3}"
_NEED = (
    rf"(?:(?:if|should|when|whenever) (?:"
    rf"you (?:have|need|want|require|would like|would prefer|like|prefer|wish) {_MORE}"
    r"(?:(?:questions?|concerns?|help|assistance|information|details|clarification|anything"
    rf"|something|queries) (?:else |more |further )?(?:or {_MORE})?){{0,2}}{_ABOUT}"
    rf"|there is (?:anything|something) (?:else |more )?(?:(?:i|we) can (?:{_HELP}|do )(?:with )?)?"
    rf"|(?:i|we) can {_HELP}|anything (?:else )?comes up |{_THAT}(?:helps|would help) ))"
)
_REACH = r"(?:ask|reach out|let (?:me|us) know|get in touch|contact us|get back to me) (?:again )?"

_PLEASANTRIES = (
    r"(?:hi|hello|hey|greetings|good (?:morning|afternoon|evening|day)|welcome) "
    r"(?:there |again |back )?",
    rf"welcome to {_TOPIC}",
    r"(?:good ?bye|bye|take care|see you|cheers|(?:best|kind) regards|good luck|all the best) "
    r"(?:for now |soon )?",
    r"(?:have|enjoy) (?:a|the rest of your|your) (?:[a-z]+ )?(?:rest of your )?"
    r"(?:day|evening|week|weekend|night|afternoon|one|trip) ",
    r"(?:many )?(?:thanks|thank you) (?:so much |very much |a lot |again )?"
    rf"(?:for {_TOPIC}|for (?:getting in touch|letting (?:me|us) know|{_THAT}))?",
    rf"(?:i|we) {_VERY}appreciate (?:{_THAT}|your (?:[a-z]+ ){{1,2}})",
    rf"you are {_VERY}welcome |(?:it (?:is|was) )?(?:my|a) pleasure |any ?time |no worries ",
    r"(?:that is |what )?(?:a )?(?:good|great|excellent) question ",
    r"do not worry |happy (?:shopping|travels|holidays|cooking|reading) |enjoy ",
    r"got it |understood |noted |i see |i understand |all right |alright |great |perfect ",
    rf"i (?:{_VERY}|completely |can )understand (?:your [a-z]+ |how [a-z]+ {_THAT}(?:is|must be) )",
    rf"{_THAT}(?:must be|sounds) {_VERY}(?:frustrating|annoying|stressful|disappointing) ",
    rf"(?:(?:i am|we are) )?{_VERY}(?:sorry|(?:my )?apologies|(?:i|we) apologi[sz]e) "
    rf"(?:to hear )?(?:(?:about |for )?{_THAT}|(?:about|for) {_TOPIC}"
    r"|(?:that )?you are having (?:trouble|problems|issues) )?",
    rf"(?:(?:i am|we are|i would be|i will be) )?{_VERY}(?:happy|glad|here|pleased|delighted) "
    rf"(?:to {_SERVE}|(?:that )?(?:i|we) could {_HELP}|to hear (?:{_THAT})?|{_THAT}helped |{_NEED})",
    rf"(?:(?:i|we) )?hope (?:that )?(?:{_THAT})(?:information |answer )?"
    r"(?:helps|helped|(?:is|was) (?:helpful|useful)|answers your question|clears things up) ",
    r"(?:nice|good|great|pleased) to (?:meet|see|hear from) you (?:again )?",
    r"i am (?:doing )?(?:well|fine|good|great) ",
    r"i am (?:a|an|your|the) (?:[a-z]+ ){0,2}assistant ",
    r"(?:just )?(?:one|a) (?:moment|second) (?:please )?|please ",
    rf"(?:(?:i|we) (?:can|will|could)|let me) (?:(?:certainly|gladly|definitely|also) )?{_SERVE}"
    rf"(?:{_NEED})?",
    rf"(?:please |just )?(?:(?:feel free|do not hesitate) to )?{_REACH}{_NOW}(?:{_NEED}(?:or {_NEED})?)?",
    rf"(?:please )?(?:feel free to )?ask (?:me )?(?:anything |{_MORE}questions )",
    _NEED,
    rf"(?:so (?:that )?i can|to|in order to|before i can) (?:better )?{_SERVE}",
    rf"(?:please |you (?:may|might) (?:want|wish) to |i (?:recommend|suggest) )"
    rf"(?:contact|contacting|ask|asking|(?:check|checking) with|(?:reach|reaching) out to) {_PERSON}"
    rf"(?:for {_MORE}(?:help|assistance|details|information) )?",
    r"(?:please |just )?(?:tell me|let me know|share|provide|send me|give me|describe|clarify"
    r"|specify|rephrase) (?:(?:a (?:bit|little) )?more |your |the |which |what )"
    rf"(?:{_TOPIC})?(?:so (?:that )?i can {_SERVE})?",
    rf"i (?:will |would |just )?need (?:your |(?:a (?:bit|little|few) )?more ){_TOPIC}",
    r"i (?:am not sure|do not|did not) (?:quite )?(?:i )?(?:understand|catch|follow|understood"
    rf"|what you mean) (?:{_THAT}|your question |what you mean )?",
)
_PLEASANTRY = re.compile("|".join(f"(?:{pattern})" for pattern in _PLEASANTRIES))

_ASKING = AUXILIARIES | vocabulary("what which when where who how why anything any")
_QUESTION_OPENERS = vocabulary("and or so also for to in on about just please")
# A question can carry a claim: "Did you know that ...?", "Shall I resend the refund I issued?"
_LOADED = re.compile(
    r"\b(?:(?:know|aware|hear|heard|realis?z?e|notice|mention|remember)\b(?! (?:your|the|which|what"
    r"|when|where|how|if|whether|more|about|any)\b)|(?:is|are|do|does|did) not (?:it|you|that)"
    r"|because|since|now that|given that|as (?:you|we|it)|free|guaranteed|entitled"
    r"|(?<!should )(?<!shall )(?<!can )(?<!may )(?<!did )(?<!have )(?<!could )(?<!do )"
    r"(?:i|we) (?:have|just|already|will|sent|[a-z]+ed))\b"
)


def is_pleasantry(clause: str) -> bool:
    """Say whether a clause is a greeting, thanks, an apology, a request or an offer of help."""
    spoken = words(clause)
    if len(spoken) > _LONGEST_CLAUSE:
        return False
    if spoken[:1] in (["and"], ["but"], ["or"]):
        spoken = spoken[1:]
    halves = " ".join(spoken).split(" and ", 1)
    return bool(_PLEASANTRY.fullmatch(" ".join(spoken) + " ")) or (
        len(halves) > 1 and all(_PLEASANTRY.fullmatch(half + " ") for half in halves)
    )


def is_plain_question(clauses: list[str], conversation: frozenset[str]) -> bool:
    """Say whether the clauses that end in a question mark only ask.

    `conversation` holds the user's words: a figure that they never gave is news, and so a claim.
    """
    first, *rest = (words(clause) for clause in clauses)
    spoken = [*first, *(word for clause in rest for word in clause)]
    opening = next((word for word in first if word not in _QUESTION_OPENERS), "")
    return (
        opening in _ASKING
        and len(spoken) <= _LONGEST_CLAUSE
        and not _LOADED.search(" ".join(spoken))
        and all(word in conversation for word in spoken if word[0].isdigit())
        and all(map(_continues_question, rest))
    )


def _continues_question(clause: list[str]) -> bool:
    return (
        clause[:1] == ["or"]
        or _PREDICATING.isdisjoint(clause)
        or (clause[0] == "and" and not _ASKING.isdisjoint(clause[1:2]))
        or is_pleasantry(" ".join(clause))
    )
