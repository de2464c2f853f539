"""An agent's tool results as evidence."""

import json
import re
from collections.abc import Collection, Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from clef_judge import Passage

_NUMBERED = re.compile(r"^\[([1-9][0-9]{0,2})\]:?\s", re.MULTILINE)
_FEW_WORDS = 3
_ECHOING_TOOLS = ("write_todos",)  # LangChain's own, whose result is what the model passed it.


def is_structured_echo(message: BaseMessage) -> bool:
    """Whether `create_agent` made this tool message out of the model's own structured answer."""
    return isinstance(message, ToolMessage) and message.text.startswith("Returning structured response")


def tool_results(messages: Sequence[BaseMessage], tools: Collection[str] | None = None) -> list[Passage]:
    """The successful results of `tools` (by default, of any tool), the latest turn's first."""
    names: dict[str | None, str] = {}
    turns: list[list[Passage]] = [[]]
    for message in messages:
        if isinstance(message, HumanMessage):
            turns.append([])
        elif isinstance(message, AIMessage):
            names |= {call["id"]: call["name"] for call in message.tool_calls}
        # An error quotes the model's own arguments.
        elif (
            isinstance(message, ToolMessage) and message.status != "error" and not is_structured_echo(message)
        ):
            name = message.name or names.get(message.tool_call_id)
            if (name not in _ECHOING_TOOLS) if tools is None else (name in tools):
                turns[-1] += _passages(message, name)
    return split_numbered(list(dict.fromkeys(passage for turn in reversed(turns) for passage in turn)))


def _passages(message: ToolMessage, tool: str | None) -> list[Passage]:
    blocks = [message.content] if isinstance(message.content, str) else message.content
    text = "\n".join(filter(None, map(text_of_block, blocks)))
    if text.strip() in ("", "[]", "{}", "null"):
        return []
    if tool and len(text.split()) <= _FEW_WORDS and text.isascii():
        text = f"{tool} returned: {text}"  # A bare "ok" backs nothing without the tool's name.
    return [Passage(text, tool)]


def text_of_block(block: str | dict[str, object]) -> str:
    """What a model reads in a content block, such as a provider's own `document` or `search_result`."""
    if isinstance(block, str):
        return block
    if isinstance(text := block.get("text"), str):
        return text
    is_media = block.get("type") in ("image", "image_url", "audio", "video", "file", "input_audio")
    is_media |= isinstance(source := block.get("source"), dict) and source.get("type") == "base64"
    return "" if is_media else json.dumps(block, ensure_ascii=False, default=str)


def split_numbered(texts: Sequence[str | Passage]) -> list[Passage]:
    """Cut texts that list `[1] …`, `[2] …`, so that a citation's number is its passage's position.

    Where several texts use one number, the writer could mean any, so that passage holds them all.
    """
    passages = [text if isinstance(text, Passage) else Passage(text) for text in texts]
    numbered: dict[int, list[str]] = {}
    plain = []
    for passage in passages:
        preamble, *parts = _NUMBERED.split(passage.text)
        if preamble.strip() or not parts:
            plain.append(passage)
            continue
        for number, text in zip(parts[::2], parts[1::2], strict=True):
            numbered.setdefault(int(number), []).append(text.strip())
    if max(numbered, default=0) != len(numbered):
        return passages
    return [Passage("\n\n".join(dict.fromkeys(numbered[number]))) for number in sorted(numbered)] + plain
