"""An inference-only forward pass for DeBERTa-v3 classifiers, on transformers' own weights.

The stock pass projects all 512 relative positions again in every layer of every batch, and
spends its matrix products on padding. This one projects the positions once, and lays the
sequences of a batch end to end, so that a short pair costs only its own tokens.
"""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

MAX_TOKENS = 512

# oneDNN compiles and keeps a kernel for each shape that it meets, so sizes are rounded up.
_LENGTH_STEP = 8
_BATCH_STEP = 32


def is_supported(config: Any) -> bool:
    """Say whether a model has exactly the architecture that `PackedDeberta` computes."""
    return bool(
        config.model_type == "deberta-v2"
        and getattr(config, "relative_attention", False)
        and getattr(config, "share_att_key", False)
        and getattr(config, "position_buckets", 0) > 0
        and set(config.pos_att_type or ()) == {"c2p", "p2c"}
        and not config.position_biased_input
        and not config.type_vocab_size
        and not getattr(config, "conv_kernel_size", 0)
        and getattr(config, "embedding_size", config.hidden_size) == config.hidden_size
    )


class PackedDeberta:
    """Runs a `DebertaV2ForSequenceClassification` on unpadded sequences."""

    @torch.inference_mode()
    def __init__(self, model: Any) -> None:
        encoder = model.deberta.encoder
        self._model = model
        self._heads: int = model.config.num_attention_heads
        self._scale = 1 / math.sqrt(3 * model.config.hidden_size / self._heads)
        # One row for each distance from -MAX_TOKENS to MAX_TOKENS - 1.
        buckets = _buckets(encoder.position_buckets, encoder.max_relative_positions)
        positions = encoder.get_rel_embedding()[buckets.to(model.device)]
        self._position_keys = [
            self._by_head(layer.attention.self.key_proj(positions).flip(0)) * self._scale
            for layer in encoder.layer
        ]
        self._position_queries = [
            self._by_head(layer.attention.self.query_proj(positions)) * self._scale for layer in encoder.layer
        ]

    @torch.inference_mode()
    def __call__(self, sequences: Sequence[Sequence[int]]) -> Tensor:
        """Return the logits of each sequence."""
        lengths = [len(sequence) for sequence in sequences]
        starts = [0, *accumulate(_round_up(length, _LENGTH_STEP) for length in lengths)]
        ids = torch.zeros(_round_up(starts.pop(), _BATCH_STEP), dtype=torch.long)
        for start, sequence in zip(starts, sequences, strict=True):
            ids[start : start + len(sequence)] = torch.tensor(sequence)
        embeddings = self._model.deberta.embeddings
        hidden = embeddings.LayerNorm(embeddings.word_embeddings(ids.to(self._model.device)))

        stack = self._model.deberta.encoder.layer
        for index, layer in enumerate(stack):
            attended = self._attend(index, hidden, starts, lengths)
            if index == len(stack) - 1:  # The classifier reads only the first token.
                attended, hidden = attended[starts], hidden[starts]
            hidden = layer.attention.output(attended, hidden)
            hidden = layer.output(layer.intermediate(hidden), hidden)
        logits: Tensor = self._model.classifier(self._model.pooler(hidden[:, None]))
        return logits

    def _attend(self, index: int, hidden: Tensor, starts: list[int], lengths: list[int]) -> Tensor:
        attention = self._model.deberta.encoder.layer[index].attention.self
        projected = (
            attention.query_proj(hidden),
            attention.key_proj(hidden),
            attention.value_proj(hidden),
        )
        attended = torch.zeros_like(hidden)
        for start, length in zip(starts, lengths, strict=True):
            size = _round_up(length, _LENGTH_STEP)
            query, key, value = (self._by_head(rows[start : start + size]) for rows in projected)
            near = slice(MAX_TOKENS - size, MAX_TOKENS + size)
            to_position = query @ self._position_keys[index][:, near].mT
            from_position = key @ self._position_queries[index][:, near].mT
            bias = _by_token(to_position, size - 1) + _by_token(from_position, size).mT
            bias[:, :, length:] = -math.inf
            mixed = functional.scaled_dot_product_attention(
                query[None], key[None], value[None], bias[None], scale=self._scale
            )
            attended[start : start + size] = mixed[0].transpose(0, 1).flatten(1)
        return attended

    def _by_head(self, rows: Tensor) -> Tensor:
        return rows.view(len(rows), self._heads, -1).transpose(0, 1).contiguous()


def _by_token(by_distance: Tensor, offset: int) -> Tensor:
    """View scores by (token, distance) as scores by (token, token), shifting each row by one."""
    heads, size, width = by_distance.shape
    return by_distance.as_strided((heads, size, size), (size * width, width - 1, 1), offset)


def _buckets(count: int, reach: int) -> Tensor:
    """Map each distance to its embedding: exact when near, logarithmic when far."""
    distance = torch.arange(-MAX_TOKENS, MAX_TOKENS)
    exact = count // 2
    growth = torch.log(distance.abs().clamp(min=exact) / exact) / math.log((reach - 1) / exact)
    far = (torch.ceil(growth * (exact - 1)).long() + exact) * distance.sign()
    return (torch.where(distance.abs() <= exact, distance, far) + count).clamp(0, 2 * count - 1)


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step
