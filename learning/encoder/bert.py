"""Runs a BERT (Devlin et al. 2019) from its published weights, in numpy, so that it needs no torch or ONNX export."""

import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from scipy.special import erf, softmax

States = NDArray[np.float32]
Tokens = NDArray[np.int64]
# Added to the attention logits of padding.
MASKED_LOGIT = np.float32(-1e9)


class Bert:
    def __init__(self, config: str, weights: str) -> None:
        self.config = json.loads(Path(config).read_bytes())
        self.weights = load_file(weights)

    def __call__(self, ids: Tokens, mask: Tokens) -> States:
        """Return the last layer, (texts, tokens, hidden size), for `ids` and `mask` of (texts, tokens)."""
        words, positions, kinds = (
            self.weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
        )
        states = self._norm(words[ids] + positions[: ids.shape[1]] + kinds[0], "embeddings")
        padding = np.where(mask, np.float32(0), MASKED_LOGIT)[:, None, None]
        for number in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            states = self._add(states, self._attend(states, padding, layer), f"{layer}.attention.output")
            hidden = self._linear(states, f"{layer}.intermediate.dense")
            states = self._add(states, hidden * (1 + erf(hidden / math.sqrt(2))) / 2, f"{layer}.output")
        return states

    def _attend(self, states: States, padding: States, layer: str) -> States:
        by_head = (*states.shape[:2], self.config["num_attention_heads"], -1)
        query, key, value = (
            self._linear(states, f"{layer}.attention.self.{part}").reshape(by_head).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        attention = softmax(query @ key.swapaxes(2, 3) / math.sqrt(key.shape[3]) + padding, axis=3)
        return np.asarray((attention @ value).swapaxes(1, 2).reshape(states.shape))

    def _add(self, states: States, update: States, name: str) -> States:
        return self._norm(states + self._linear(update, f"{name}.dense"), name)

    def _linear(self, states: States, name: str) -> States:
        # As one matrix, or numpy would multiply text by text.
        flat = states.reshape(-1, states.shape[2]) @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]
        return np.asarray(flat.reshape(*states.shape[:2], -1))

    def _norm(self, states: States, name: str) -> States:
        spread = np.sqrt(states.var(2, keepdims=True) + self.config["layer_norm_eps"])
        scaled = (states - states.mean(2, keepdims=True)) / spread
        return np.asarray(scaled * self.weights[f"{name}.LayerNorm.weight"] + self.weights[f"{name}.LayerNorm.bias"])
