"""Transformers that run in numpy from their published weights, so that they need neither torch nor an ONNX export."""

import json
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, softmax

States = NDArray[np.float32]
Tokens = NDArray[np.int64]
# Added to the attention logits of padding.
MASKED_LOGIT = np.float32(-1e9)


class Transformer:
    """The layers that the text and image encoders share. Each takes (..., tokens, size) and its weights' name."""

    def __init__(self, config: str, weights: str) -> None:
        from safetensors.numpy import load_file

        self.config = json.loads(Path(config).read_bytes())
        self.weights = {name: value.astype(np.float32, copy=False) for name, value in load_file(weights).items()}

    def attend(self, states: States, name: str, mask: States | float = 0) -> States:
        by_head = (*states.shape[:-1], self.config["num_attention_heads"], -1)
        query, key, value = (
            self.linear(states, f"{name}.{part}").reshape(by_head).swapaxes(-2, -3)
            for part in ("query", "key", "value")
        )
        attention = softmax(query / math.sqrt(key.shape[-1]) @ key.mT + mask, axis=-1)
        return np.asarray((attention @ value).swapaxes(-2, -3).reshape(states.shape))

    def feed_forward(self, states: States, first: str, second: str) -> States:
        hidden = self.linear(states, first)
        return self.linear(hidden * ndtr(hidden), second)

    def linear(self, states: States, name: str) -> States:
        weight = self.weights[f"{name}.weight"]
        # As one matrix, or numpy would multiply text by text.
        flat = states.reshape(-1, states.shape[-1]) @ weight.reshape(len(weight), -1).T + self.weights[f"{name}.bias"]
        return np.asarray(flat.reshape(*states.shape[:-1], -1))

    def norm(self, states: States, name: str) -> States:
        spread = np.sqrt(states.var(-1, keepdims=True) + self.config["layer_norm_eps"])
        scaled = (states - states.mean(-1, keepdims=True)) / spread
        return np.asarray(scaled * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"])


class Bert(Transformer):
    """The network of Devlin et al. (2019)."""

    def __call__(self, ids: Tokens, mask: Tokens) -> States:
        """Return the last layer, (texts, tokens, hidden size), for `ids` and `mask` of (texts, tokens)."""
        words, positions, kinds = (
            self.weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
        )
        states = self.norm(words[ids] + positions[: ids.shape[1]] + kinds[0], "embeddings.LayerNorm")
        padding = np.where(mask, np.float32(0), MASKED_LOGIT)[:, None, None]
        for number in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self.attend(states, f"{layer}.attention.self", padding)
            states = states + self.linear(attended, f"{layer}.attention.output.dense")
            states = self.norm(states, f"{layer}.attention.output.LayerNorm")
            states = states + self.feed_forward(states, f"{layer}.intermediate.dense", f"{layer}.output.dense")
            states = self.norm(states, f"{layer}.output.LayerNorm")
        return states
