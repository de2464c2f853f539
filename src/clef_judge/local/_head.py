"""The fitted artefact, which turns a claim's measurements into the probability that it is supported."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib.resources import files


@dataclass(frozen=True, slots=True)
class Head:
    """A logistic model."""

    weights: Mapping[str, float]
    bias: float

    @property
    def sha256(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self), sort_keys=True).encode()).hexdigest()

    def support(self, features: Mapping[str, float]) -> float:
        odds = self.bias + sum(weight * features[name] for name, weight in self.weights.items())
        return 0.5 + math.tanh(odds / 2) / 2


def load_head() -> Head:
    fitted = json.loads(files("clef_judge.local").joinpath("head.json").read_bytes())
    return Head(fitted["weights"], fitted["bias"])
