"""The embedded judge."""

import asyncio
import os
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, Literal

from clef_judge._case import Assessment, Case
from clef_judge._errors import ConfigError
from clef_judge._extras import require
from clef_judge._flow import Flow, Step
from clef_judge._judge import Judge
from clef_judge._meter import Meter

NLI_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
THRESHOLD = 0.64

LOGIC_VERSION = 5
"""Raise it with any change to this package that could alter a verdict: that retires fitted policies."""


class LocalJudge(Judge):
    """Judges English text with open NLI weights in this process. It needs no account.

    The models are downloaded on first use and loaded here, so that no run's deadline pays for it.

    Args:
        model: The name or folder of a classifier with the labels entailment, neutral and contradiction.
        encoder: The name or folder of the sentence encoder that finds each claim's evidence.
        device: A torch device. The default is a CUDA GPU if there is one, or else the CPU.
        precision: `"bfloat16"` is for hardware that computes it natively; elsewhere it is far slower.
        threshold: The least probability at which a check passes, from 0.5 to 1.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = NLI_MODEL,
        *,
        encoder: str | os.PathLike[str] = ENCODER,
        device: str | None = None,
        precision: Literal["float32", "bfloat16"] = "float32",
        threshold: float = THRESHOLD,
    ) -> None:
        if not all(isinstance(name, str | os.PathLike) and os.fspath(name) for name in (model, encoder)):
            raise ConfigError("model and encoder must each be a model's name or folder.")
        if precision not in ("float32", "bfloat16"):
            raise ConfigError("precision must be 'float32' or 'bfloat16'.")
        if not isinstance(threshold, int | float) or not 0.5 <= threshold < 1:
            raise ConfigError("threshold must be at least 0.5 and under 1.")
        require("local", "torch", "transformers", "snowballstemmer")
        self.threshold = threshold
        self._name = os.fspath(model)
        self._engine = _engine(self._name, os.fspath(encoder), device, precision)

    @property
    def identity(self) -> Mapping[str, Any]:
        return {**self._engine.identity, "logic": LOGIC_VERSION}

    def assess(self, case: Case, meter: Meter) -> Flow[Assessment]:
        engine, deadline = self._engine, meter.deadline
        step = Step(lambda: engine.assess(case, deadline), lambda: engine.aassess(case, deadline))
        assessment: Assessment = yield from meter.spend(0, step, lambda _: 0)
        return assessment

    def __repr__(self) -> str:
        return f"LocalJudge({self._name!r})"


class _Engine:
    """The loaded models. They judge one case at a time, since one case keeps every core busy."""

    def __init__(self, model: str, encoder: str, device: str | None, precision: str) -> None:
        from clef_judge.local._head import load_head
        from clef_judge.local._models import NliModel, SentenceEncoder, pick_device

        try:
            self.nli = NliModel(model, pick_device(device), precision)
            self.encoder = SentenceEncoder(encoder, pick_device(device))
        except Exception as error:
            raise ConfigError(
                f"LocalJudge could not load {model!r} and {encoder!r} ({error}). "
                "Each must be a folder, or a name that can be downloaded from the Hugging Face Hub."
            ) from error
        self._head = load_head()
        self.identity = {
            "model": self.nli.fingerprint,
            "encoder": self.encoder.fingerprint,
            "precision": precision,
            "head": self._head.sha256,
        }
        self._turn = threading.Lock()
        # Async callers queue here, not in the loop's default pool, which the application needs.
        self._queue = ThreadPoolExecutor(1, thread_name_prefix="clef-judge-local")

    def assess(self, case: Case, deadline: float, abandoned: threading.Event | None = None) -> Assessment:
        from clef_judge.local._inference import Inference
        from clef_judge.local._rulings import rule
        from clef_judge.local._script import refuse_unreadable

        def checkpoint() -> None:
            if time.monotonic() >= deadline or (abandoned and abandoned.is_set()):
                raise TimeoutError

        refuse_unreadable(case)
        inference = Inference(
            lambda pairs: self.nli.read(pairs, checkpoint),
            lambda texts: self.encoder.embed(texts, checkpoint),
            checkpoint,
        )
        while not self._turn.acquire(timeout=min(max(deadline - time.monotonic(), 0), 3600)):
            checkpoint()
        try:
            return Assessment(case.binding, rule(case, self._head, inference))
        finally:
            self._turn.release()

    async def aassess(self, case: Case, deadline: float) -> Assessment:
        abandoned = threading.Event()
        try:
            return await asyncio.wrap_future(self._queue.submit(self.assess, case, deadline, abandoned))
        finally:
            abandoned.set()


_engine = lru_cache(maxsize=1)(_Engine)
"""Judges that are made alike share their models."""
