"""The two neural models: an NLI classifier and a small sentence encoder."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging as transformers_logging

from clef_judge._errors import JudgeError, Reason
from clef_judge.local import _deberta
from clef_judge.local._inference import Checkpoint, Floats, Pair, Reading, Recent

_BATCH_TOKENS = 1024
_ENCODER_TOKENS = 256


def pick_device(device: str | None) -> torch.device:
    """Return the named device, or else a CUDA GPU if there is one."""
    return torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))


class NliModel:
    """Says whether premises entail or contradict hypotheses. One thread may use it at a time."""

    def __init__(self, name: str, device: torch.device, precision: str = "float32") -> None:
        self._tokenizer = _Tokenizer(name)
        model = _load(AutoModelForSequenceClassification, name)
        self._columns = _label_columns(model.config.id2label)
        self.fingerprint = _fingerprint(model, self._tokenizer)
        self._model = model.to(device, getattr(torch, precision))
        self._packed = _deberta.PackedDeberta(self._model) if _deberta.is_supported(model.config) else None
        self._recent: Recent[Pair, Reading] = Recent(4096)

    def read(self, pairs: Sequence[Pair], checkpoint: Checkpoint) -> list[Reading]:
        """Read each pair in full. Recent pairs, such as those a repair left alone, cost nothing."""
        return self._recent.get(pairs, lambda new: self._read(new, checkpoint))

    def _read(self, pairs: Sequence[Pair], checkpoint: Checkpoint) -> list[Reading]:
        encoded = [self._tokenizer.encode(*pair) for pair in pairs]
        if any(len(item.ids) > _deberta.MAX_TOKENS for item in encoded):
            raise JudgeError(
                "A sentence and its evidence are too dense for LocalJudge to read in full. "
                "Remove encoded data from the text, or use ClefJudge.",
                Reason.TOO_LARGE,
            )
        readings: dict[int, Reading] = {}
        for batch in _batches(encoded):
            checkpoint()
            scores = self._forward([encoded[index] for index in batch]).float().softmax(-1)
            for index, row in zip(batch, scores[:, self._columns].tolist(), strict=True):
                readings[index] = Reading(*row)
        return [readings[index] for index in range(len(pairs))]

    @torch.inference_mode()
    def _forward(self, batch: "list[_Encoded]") -> torch.Tensor:
        if self._packed:
            return self._packed([item.ids for item in batch])
        logits: torch.Tensor = self._model(**self._tokenizer.pad(batch, self._model.device)).logits
        return logits


class SentenceEncoder:
    """Turns texts into unit vectors that lie close when their meanings do."""

    def __init__(self, name: str, device: torch.device) -> None:
        self._tokenizer = _Tokenizer(name)
        model = _load(AutoModel, name)
        self.fingerprint = _fingerprint(model, self._tokenizer)
        self._model = model.to(device)
        self._recent: Recent[str, Floats] = Recent(8192)

    def embed(self, texts: Sequence[str], checkpoint: Checkpoint) -> list[Floats]:
        """Embed texts of about a sentence each."""
        return self._recent.get(texts, lambda new: self._embed(new, checkpoint))

    @torch.inference_mode()
    def _embed(self, texts: Sequence[str], checkpoint: Checkpoint) -> list[Floats]:
        encoded = [self._tokenizer.encode(text, limit=_ENCODER_TOKENS) for text in texts]
        vectors: dict[int, Floats] = {}
        for batch in _batches(encoded, _ENCODER_TOKENS):
            checkpoint()
            inputs = self._tokenizer.pad([encoded[index] for index in batch], self._model.device)
            states = self._model(**inputs).last_hidden_state.float()
            summed = (states * inputs["attention_mask"][..., None]).sum(1)
            units = torch.nn.functional.normalize(summed).cpu().numpy()
            vectors.update(zip(batch, units, strict=True))
        return [vectors[index] for index in range(len(texts))]


@dataclass(frozen=True, slots=True)
class _Encoded:
    ids: list[int]
    types: list[int]


class _Tokenizer:
    def __init__(self, name: str) -> None:
        self._inner: Any = AutoTokenizer.from_pretrained(name)
        self._inner.backend_tokenizer.no_truncation()
        self._inner.backend_tokenizer.no_padding()
        self._control = frozenset(self._inner.all_special_ids)
        self._inner.backend_tokenizer.encode_special_tokens = True

    @property
    def vocabulary(self) -> list[tuple[str, int]]:
        return sorted(self._inner.get_vocab().items())

    def encode(self, first: str, second: str | None = None, limit: int | None = None) -> _Encoded:
        found = self._inner.backend_tokenizer.encode(first, second)
        # SentencePiece vocabularies hold "[SEP]" as an ordinary piece too, so text can spell a
        # control token even with `encode_special_tokens`. It becomes an unknown word.
        ids = [
            self._inner.unk_token_id if side is not None and token in self._control else token
            for token, side in zip(found.ids, found.sequence_ids, strict=True)
        ]
        return _Encoded(ids[:limit], found.type_ids[:limit])

    def pad(self, batch: list[_Encoded], device: torch.device) -> dict[str, torch.Tensor]:
        width = -(-max(len(item.ids) for item in batch) // 8) * 8

        def padded(rows: list[list[int]], filler: int = 0) -> torch.Tensor:
            return torch.tensor([row + [filler] * (width - len(row)) for row in rows]).to(device)

        inputs = {
            "input_ids": padded([item.ids for item in batch], self._inner.pad_token_id),
            "attention_mask": padded([[1] * len(item.ids) for item in batch]),
            "token_type_ids": padded([item.types for item in batch]),
        }
        return {key: rows for key, rows in inputs.items() if key in self._inner.model_input_names}


def _batches(encoded: Sequence[_Encoded], tokens: int = _BATCH_TOKENS) -> Iterator[list[int]]:
    """Group sequences of like length, so that a batch has little padding and bounded memory."""
    batch: list[int] = []
    for index in sorted(range(len(encoded)), key=lambda at: len(encoded[at].ids)):
        if batch and (len(batch) + 1) * len(encoded[index].ids) > tokens:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def _label_columns(names: dict[int, str]) -> list[int]:
    columns = {name.lower(): column for column, name in names.items()}
    wanted = ("entailment", "neutral", "contradiction")
    if set(columns) != set(wanted):
        raise ValueError("its labels are not entailment, neutral and contradiction")
    return [columns[name] for name in wanted]


def _load(kind: Any, name: str) -> Any:
    logging: Any = transformers_logging
    shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        return kind.from_pretrained(name, dtype=torch.float32).eval()
    finally:
        if shown:
            logging.enable_progress_bar()


def _fingerprint(model: Any, tokenizer: _Tokenizer) -> str:
    """Hash the weights, labels and vocabulary, so that a model is the same under any name or folder."""
    digest = hashlib.sha256(
        json.dumps([sorted(model.config.id2label.items()), tokenizer.vocabulary]).encode()
    )
    for _, weights in sorted(model.named_parameters()):
        digest.update(weights.detach().contiguous().numpy())
    return digest.hexdigest()[:32]
