"""The image encoder, a frozen DINOv2, which turns pictures into unit vectors. It needs the extra `images`.

This imports torch, so import it only once there is a picture to read. The network is that of Oquab et al., "DINOv2:
Learning Robust Visual Features without Supervision" (2023). It is run here from its published weights, because
`transformers` needs an older `tokenizers` than the text encoder does.
"""

import io
import json
import os
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import conv2d, gelu, interpolate, layer_norm, linear, scaled_dot_product_attention

from learning.encoder import encoders
from learning.encoder.encoders import DEFAULT_FOR_IMAGES, Pin, Vectors, loading_errors, normalise
from tiebreak.errors import BadInput

CONFIG, WEIGHTS = "config.json", "model.safetensors"
REMEDY = f"Set TIEBREAK_IMAGE_ENCODER to a DINOv2 model or folder with {CONFIG} and {WEIGHTS}."
NO_EXTRA = "The controller needs an extra to read pictures: pip install 'tiebreak[images]'"
SIDE = 224
# ImageNet's, by channel, as in the model's training.
MEAN, SPREAD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)


def pin_image_encoder() -> Pin:
    """Return the image encoder for a new version, by default or from TIEBREAK_IMAGE_ENCODER, at today's revision."""
    found = encoders.requested_pin(os.environ.get("TIEBREAK_IMAGE_ENCODER", "").strip() or DEFAULT_FOR_IMAGES)
    require_extra()
    with loading_errors(found.name, REMEDY):
        return encoders.exact_pin(found, _files)


@cache
def load_image_encoder(pinned: Pin) -> "ImageEncoder":
    require_extra()
    with loading_errors(pinned.name, REMEDY):
        return ImageEncoder(pinned)


def require_extra() -> None:
    if find_spec("safetensors") is None:
        raise BadInput(NO_EXTRA)


def _files(pinned: Pin) -> list[str]:
    folder = Path(pinned.name)
    return [str(folder / name) if folder.is_dir() else encoders.hub_file(pinned, name) for name in (CONFIG, WEIGHTS)]


def pixels_of(picture: bytes) -> Tensor:
    """Return (1, 3, SIDE, SIDE). The picture is squeezed and not cropped, since a screenshot's edges matter too."""
    with Image.open(io.BytesIO(picture)) as image:
        small = image.convert("RGBA").resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    # On grey, both a dark and a light drawing with no background can be seen.
    flat = Image.alpha_composite(Image.new("RGBA", small.size, "grey"), small).convert("RGB")
    return torch.from_numpy((np.asarray(flat, np.float32) / 255 - MEAN) / SPREAD).permute(2, 0, 1)[None]


class ImageEncoder:
    """A vision transformer's last layer: its class token beside the mean of its patches."""

    def __init__(self, pinned: Pin) -> None:
        from safetensors.torch import load_file

        files = _files(pinned)
        encoders.check_unchanged(pinned, files)
        self.config = json.loads(Path(files[0]).read_bytes())
        if self.config.get("model_type") != "dinov2" or self.config.get("use_swiglu_ffn"):
            raise ValueError("it is not a small, base or large DINOv2 without registers")
        self.weights = {name: value.float() for name, value in load_file(files[1]).items()}
        self.size = 2 * int(self.config["hidden_size"])
        self.positions = self._resized_positions()

    def encode(self, pictures: Sequence[bytes]) -> Vectors:
        """Return a vector for each picture, (pictures, size). Each runs alone, so none depends on the others."""
        vectors = np.zeros((len(pictures), self.size), np.float32)
        for at, picture in enumerate(pictures):
            states = self.states(pixels_of(picture))[0]
            vectors[at] = torch.cat([states[0], states[1:].mean(0)]).numpy()
        return normalise(vectors)

    @torch.no_grad()
    def states(self, pixels: Tensor) -> Tensor:
        """Return (1, 1 + patches, hidden size): the last layer's class token, and then its patches."""
        patches = conv2d(pixels, *self._pair("embeddings.patch_embeddings.projection"), self.config["patch_size"])
        states = torch.cat([self.weights["embeddings.cls_token"], patches.flatten(2).mT], 1) + self.positions
        for number in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self._attend(self._norm(states, f"{layer}.norm1"), f"{layer}.attention")
            states = states + attended * self.weights[f"{layer}.layer_scale1.lambda1"]
            hidden = gelu(linear(self._norm(states, f"{layer}.norm2"), *self._pair(f"{layer}.mlp.fc1")))
            fed = linear(hidden, *self._pair(f"{layer}.mlp.fc2"))
            states = states + fed * self.weights[f"{layer}.layer_scale2.lambda1"]
        return self._norm(states, "layernorm")

    def _attend(self, states: Tensor, name: str) -> Tensor:
        parts = (linear(states, *self._pair(f"{name}.attention.{part}")) for part in ("query", "key", "value"))
        query, key, value = (
            one.unflatten(2, (self.config["num_attention_heads"], -1)).transpose(1, 2) for one in parts
        )
        attended = scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return linear(attended, *self._pair(f"{name}.output.dense"))

    def _norm(self, states: Tensor, name: str) -> Tensor:
        return layer_norm(states, states.shape[-1:], *self._pair(name), self.config["layer_norm_eps"])

    def _pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def _resized_positions(self) -> Tensor:
        """Return the position embeddings for SIDE pixels, interpolated from those for the published size."""
        positions, patch = self.weights["embeddings.position_embeddings"], self.config["patch_size"]
        grid = positions[:, 1:].mT.unflatten(2, (self.config["image_size"] // patch, -1))
        resized = interpolate(grid, size=SIDE // patch, mode="bicubic")
        return torch.cat([positions[:, :1], resized.flatten(2).mT], 1)
