"""The fitted artefact, which turns a claim's measurements into the probability that it is supported."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from clef_judge.local._inference import Floats, Reading


@dataclass(frozen=True, slots=True)
class Head:
    """A logistic model. With a probe, it also weighs how unsupported the claim's worst words look."""

    weights: Mapping[str, float]
    bias: float
    probe: Floats | None = None
    """Weights on the NLI model's token states, then a bias."""

    def support(self, features: Mapping[str, float], reading: Reading) -> float:
        if self.probe is not None:
            features = {**features, **probe_features(reading, self.probe)}
        odds = self.bias + sum(weight * features[name] for name, weight in self.weights.items())
        return 0.5 + math.tanh(odds / 2) / 2


def probe_features(reading: Reading, probe: Floats) -> dict[str, float]:
    scores = reading.states.astype(np.float32) @ probe[:-1] + probe[-1]
    worst = np.sort(scores)[-max(2, len(scores) // 4) :]
    return {"probe_mean": float(scores.mean()), "probe_worst": float(worst.mean())}


def load_head(nli_fingerprint: str) -> tuple[Head, str]:
    """The head for a model, and the artefact's hash. The probe fits only the weights that it was fitted on."""
    fitted = json.loads(files(__package__).joinpath("head.json").read_bytes())
    sha256 = hashlib.sha256(json.dumps(fitted, sort_keys=True).encode()).hexdigest()
    if nli_fingerprint != fitted["nli_model"]:
        return Head(**fitted["any_model"]), sha256
    return Head(**fitted["default_model"], probe=np.array(fitted["probe"], dtype=np.float32)), sha256
