"""Reasoning beside tool calls is kept out of an agent's state, yet providers need it back."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage

_CAPACITY = 1024


class ReasoningVault:
    """Holds the latest tool-calling messages in this process's memory, for the model's eyes only."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._messages: OrderedDict[str | None, AIMessage] = OrderedDict()

    def keep(self, message: AIMessage) -> None:
        blocks = [] if isinstance(message.content, str) else message.content
        unseen = [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]
        if message.id and not message.invalid_tool_calls and (unseen or message.additional_kwargs):
            with self._lock:
                self._messages[message.id] = message.model_copy(update={"content": unseen or ""})
                while len(self._messages) > _CAPACITY:
                    self._messages.popitem(last=False)

    def restore(self, messages: Sequence[AnyMessage]) -> list[AnyMessage]:
        """`messages` with their reasoning back, unless a reviewer has edited the calls since."""
        with self._lock:
            kept = [self._messages.get(message.id) for message in messages]
        return [
            whole if whole and whole.tool_calls == getattr(message, "tool_calls", None) else message
            for message, whole in zip(messages, kept, strict=True)
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return ReasoningVault, ()  # A copy starts empty; a lock cannot be copied.
