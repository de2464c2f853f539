"""What the judging logic needs from the models, without importing torch."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

Floats: TypeAlias = NDArray[np.float32]
Pair: TypeAlias = tuple[str, str]
"""A premise and a hypothesis."""
Checkpoint: TypeAlias = Callable[[], None]
"""Called between pieces of work; raises once nobody is waiting for the result."""


@dataclass(frozen=True, slots=True)
class Reading:
    """What the NLI model made of one pair."""

    entailment: float
    neutral: float
    contradiction: float


class Inference(NamedTuple):
    """The models, bound to one call's deadline."""

    read: Callable[[Sequence[Pair]], list[Reading]]
    embed: Callable[[Sequence[str]], list[Floats]]
    checkpoint: Checkpoint


class Recent(Generic[K, V]):
    """A least-recently-used cache that computes all of a call's misses in one batch."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: OrderedDict[K, V] = OrderedDict()

    def get(self, keys: Sequence[K], compute: Callable[[list[K]], Sequence[V]]) -> list[V]:
        if new := [key for key in dict.fromkeys(keys) if key not in self._values]:
            self._values.update(zip(new, compute(new), strict=True))
        for key in keys:
            self._values.move_to_end(key)
        values = [self._values[key] for key in keys]
        while len(self._values) > self._size:
            self._values.popitem(last=False)
        return values
