"""Stand between a chat engine and its memory for one turn."""

from concurrent.futures import Future

from llama_index.core.base.llms.types import ChatMessage, MessageRole
from llama_index.core.memory import BaseMemory


class TurnMemory:
    """Lets an engine read and replace its memory, and notes what it read and what it answered.

    Args:
        stores: Whether the turn's messages reach the memory. Only in `"observe"`, where nothing is held back.
    """

    def __init__(self, memory: BaseMemory, *, stores: bool) -> None:
        self._memory = memory
        self._stores = stores
        self.read: list[ChatMessage] | None = None
        self.answer: Future[str] = Future()
        """A streaming engine sets this from a thread of its own, when its stream ends."""

    def get(self, input: str | None = None) -> list[ChatMessage]:
        return self._note_read(self._memory.get(input=input))

    async def aget(self, input: str | None = None) -> list[ChatMessage]:
        return self._note_read(await self._memory.aget(input=input))

    def get_all(self) -> list[ChatMessage]:
        return self._memory.get_all()

    def set(self, messages: list[ChatMessage]) -> None:
        self._memory.set(messages)

    async def aset(self, messages: list[ChatMessage]) -> None:
        await self._memory.aset(messages)

    def put(self, message: ChatMessage) -> None:
        if self._stores:
            self._memory.put(message)
        self._note_written(message)

    async def aput(self, message: ChatMessage) -> None:
        if self._stores:
            await self._memory.aput(message)
        self._note_written(message)

    def _note_read(self, messages: list[ChatMessage]) -> list[ChatMessage]:
        self.read = list(messages)  # A copy, since some memories hand out the list that they append to.
        return messages

    def _note_written(self, message: ChatMessage) -> None:
        if message.role == MessageRole.ASSISTANT and not self.answer.done():
            self.answer.set_result(message.content or "")
