"""Ask the writer for one rewrite, as the next turn of its own conversation."""

from bisect import bisect_right
from dataclasses import replace
from functools import partial

from llama_index.core import Settings
from llama_index.core.base.llms.types import ChatMessage, TextBlock
from llama_index.core.llms import LLM

from clef_judge.adapters import DraftLike, Flow, Prompt, Step, WriterFlow, quote
from llama_index_clef._capture import Capture, ModelCall
from llama_index_clef._prompt_text import PromptText

# For the roles and separators of the two turns that a rewrite adds.
_TURN_TOKENS = 16


def rewriter(capture: Capture, llm: LLM | None, *, faithful: bool) -> WriterFlow | None:
    """The writer of a rewrite, if there is one.

    Args:
        llm: Writes instead of the model that wrote the draft.
        faithful: Whether the draft is known to be the reply to the last captured request.
    """
    # A streaming LLM that wraps another calls it late, so the very last request may be the inner model's.
    last = next((call for call in reversed(capture.writer_calls) if call.templated), None)
    if faithful and last:
        return partial(_continue, last, llm or last.llm)
    return partial(_rewrite_on, llm, capture) if llm else None


def _rewrite_on(llm: LLM, capture: Capture, prompt: Prompt) -> Flow[DraftLike]:
    """Continue the last conversation that held the evidence, or else start one."""
    texts = [passage.text for passage in prompt.pack.passages if passage.text.strip()]
    for call in reversed(capture.writer_calls):
        if any(map(PromptText([call.shown]).holds, texts)):
            return (yield from _continue(call, llm, prompt))
    messages = llm._extend_messages([ChatMessage(role="user", content=str(prompt))])
    return llm._parse_output((yield from _chat(llm, messages)))


def _continue(call: ModelCall, llm: LLM, prompt: Prompt) -> Flow[DraftLike]:
    call = _with_room(call, llm, prompt)
    if isinstance(call.request, str) and llm is call.llm:
        assert llm.completion_to_prompt is not None
        turn = llm.completion_to_prompt(f"{_request(call.shown, llm, prompt)}\n\nAnswer: ")
        text = f"{call.request}{prompt.draft}\n\n{turn}"
        completion = yield Step(
            lambda: llm.complete(text, formatted=True), lambda: llm.acomplete(text, formatted=True)
        )
        written = completion.text
    else:
        written = yield from _chat(llm, continued(call, llm, prompt))
    return call.llm._parse_output(written)  # The draft went through this parser, which may redact.


def _with_room(call: ModelCall, llm: LLM, prompt: Prompt) -> ModelCall:
    """`call`, cut if need be so that the draft, the feedback and the rewrite fit the model's window.

    Summarizing modes fill the window. The cut is in the middle of the longest message, where the context
    is, so that the instructions around it stay.
    """
    excess = -_room(call.shown, llm, prompt)
    # A request that was already larger shows that the model's stated window is not its real one.
    if excess <= 0 or _tokens(call.shown) > llm.metadata.context_window:
        return call
    if isinstance(call.request, str):
        return replace(call, request=_cut(call.request, excess))
    longest = max(call.request, key=lambda message: len(message.content or ""))
    others = [block for block in longest.blocks if not isinstance(block, TextBlock)]
    blocks = [TextBlock(text=_cut(longest.content or "", excess)), *others]
    shorter = longest.model_copy(update={"blocks": blocks})
    return replace(call, request=[shorter if message is longest else message for message in call.request])


def _cut(text: str, excess: int) -> str:
    """`text` with `excess` tokens fewer, unless that would be most of it."""
    size = _tokens(text)
    if 2 * excess > size:
        return text

    def ends(length: int) -> str:
        return f"{text[:length]} […] {text[len(text) - length :]}"

    return ends(bisect_right(range(1, len(text) // 2), size - excess, key=lambda n: _tokens(ends(n))))


def _room(shown: str, llm: LLM, prompt: Prompt) -> int:
    """The tokens that are left in the window once the draft, the feedback and the rewrite are in it."""
    window = llm.metadata
    used = _tokens(f"{shown}{prompt.draft or ''}{prompt.feedback or ''}")
    return window.context_window - max(window.num_output, 0) - used - _TURN_TOKENS


def _chat(llm: LLM, messages: list[ChatMessage]) -> Flow[str]:
    reply = yield Step(lambda: llm.chat(messages), lambda: llm.achat(messages))
    return reply.message.content or ""


def continued(call: ModelCall, llm: LLM, prompt: Prompt) -> list[ChatMessage]:
    """The conversation of `call`, then the rejected draft and the request to write it again."""
    earlier = (
        [ChatMessage(role="user", content=call.request)] if isinstance(call.request, str) else call.request
    )
    return [
        *earlier,
        ChatMessage(
            role="assistant", content=prompt.draft or "(no answer)"
        ),  # Providers refuse a blank turn.
        ChatMessage(role="user", content=_request(call.shown, llm, prompt)),
    ]


def _request(shown: str, llm: LLM, prompt: Prompt) -> str:
    """The feedback, after the sources that the conversation lacks, as far as they fit the model's window.

    A refining engine's last prompt holds only the last chunk, and a sub-question engine's holds no source.
    """
    draft, feedback = prompt.draft or "", prompt.feedback or ""
    conversation = PromptText([shown])
    needs_numbers = "[" in draft or "missing_citation" in feedback
    missing = [f"Fact:\n{quote(fact)}" for fact in prompt.pack.facts if not conversation.holds(fact)]
    for number, passage in enumerate(prompt.pack.passages, 1):
        labelled = f"Source {number}:\n" in passage.text or not needs_numbers
        as_shown = passage.text if labelled else f"[{number}] {passage.text}"
        if passage.text.strip() and not conversation.holds(as_shown):
            missing.append(f"Source [{number}]:\n{quote(passage.text)}")
    sections = []
    if missing:
        room = _room(shown, llm, prompt)
        for section in missing:
            if (size := _tokens(section)) < room:
                sections.append(section)
                room -= size
    return "\n\n".join([*sections, feedback])


def _tokens(text: str) -> int:
    return len(Settings.tokenizer(text))
