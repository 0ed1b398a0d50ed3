"""The image encoder, a frozen DINOv2, which turns pictures into unit vectors. It needs the extra `images`.

This imports scipy, so import it only once there is a picture to read. The network is that of Oquab et al., "DINOv2:
Learning Robust Visual Features without Supervision" (2023).
"""

import io
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from learning.encoder import encoders
from learning.encoder.encoders import DEFAULT_FOR_IMAGES, Pin, Vectors, loading_errors, normalise
from learning.encoder.transformer import Transformer
from tiebreak.extras import IMAGES

Array = NDArray[np.float32]
CONFIG, WEIGHTS = "config.json", "model.safetensors"
REMEDY = f"Set TIEBREAK_IMAGE_ENCODER to a DINOv2 model or folder with {CONFIG} and {WEIGHTS}."
SIDE = 224
# ImageNet's, by channel, as in the model's training.
MEAN, SPREAD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)


def pin_image_encoder() -> Pin:
    """Return the image encoder for a new version, by default or from TIEBREAK_IMAGE_ENCODER, at today's revision."""
    found = encoders.requested_pin(os.environ.get("TIEBREAK_IMAGE_ENCODER", "").strip() or DEFAULT_FOR_IMAGES)
    IMAGES.require()
    with loading_errors(found.name, REMEDY):
        return encoders.exact_pin(found, _files)


@cache
def load_image_encoder(pinned: Pin) -> "ImageEncoder":
    IMAGES.require()
    with loading_errors(pinned.name, REMEDY):
        return ImageEncoder(pinned)


def _files(pinned: Pin) -> list[str]:
    folder = Path(pinned.name)
    return [str(folder / name) if folder.is_dir() else encoders.hub_file(pinned, name) for name in (CONFIG, WEIGHTS)]


def pixels_of(picture: bytes) -> Array:
    """Return (SIDE, SIDE, 3). The picture is squeezed and not cropped, since a screenshot's edges matter too."""
    with Image.open(io.BytesIO(picture)) as image:
        small = image.convert("RGBA").resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    # On grey, both a dark and a light drawing with no background can be seen.
    flat = Image.alpha_composite(Image.new("RGBA", small.size, "grey"), small).convert("RGB")
    return np.asarray((np.asarray(flat, np.float32) / 255 - MEAN) / SPREAD, np.float32)


def bicubic_weights(before: int, after: int) -> Array:
    """Return the (after, before) matrix that resamples a line by Keys' cubic convolution, with a = -3/4 as in torch."""
    centres = (np.arange(after)[:, None] + 0.5) * before / after - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    gap, a = np.abs(taps - centres), -0.75
    kernel = np.where(gap <= 1, (a + 2) * gap**3 - (a + 3) * gap**2 + 1, a * (gap**3 - 5 * gap**2 + 8 * gap - 4))
    weights = np.zeros((after, before), np.float32)
    np.add.at(weights, (np.arange(after)[:, None], taps.clip(0, before - 1)), kernel)
    return weights


class ImageEncoder(Transformer):
    """A vision transformer's last layer: its class token beside the mean of its patches."""

    def __init__(self, pinned: Pin) -> None:
        files = _files(pinned)
        encoders.check_unchanged(pinned, files)
        super().__init__(*files)
        if self.config.get("model_type") != "dinov2" or self.config.get("use_swiglu_ffn"):
            raise ValueError("it is not a small, base or large DINOv2 without registers")
        self.size = 2 * int(self.config["hidden_size"])
        self.positions = self._resized_positions()

    def encode(self, pictures: Sequence[bytes]) -> Vectors:
        """Return a vector for each picture, (pictures, size). Each runs alone, so none depends on the others."""
        vectors = np.zeros((len(pictures), self.size), np.float32)
        for at, picture in enumerate(pictures):
            states = self.states(pixels_of(picture))
            vectors[at] = np.concatenate([states[0], states[1:].mean(0)])
        return normalise(vectors)

    def states(self, pixels: Array) -> Array:
        """Return (1 + patches, hidden size): the last layer's class token, and then its patches."""
        states = np.concatenate([self.weights["embeddings.cls_token"][0], self._patches(pixels)]) + self.positions
        for number in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self.attend(self.norm(states, f"{layer}.norm1"), f"{layer}.attention.attention")
            attended = self.linear(attended, f"{layer}.attention.output.dense")
            states = states + attended * self.weights[f"{layer}.layer_scale1.lambda1"]
            fed = self.feed_forward(self.norm(states, f"{layer}.norm2"), f"{layer}.mlp.fc1", f"{layer}.mlp.fc2")
            states = states + fed * self.weights[f"{layer}.layer_scale2.lambda1"]
        return self.norm(states, "layernorm")

    def _patches(self, pixels: Array) -> Array:
        """Cut the picture into squares, row by row, and project each."""
        patch = self.config["patch_size"]
        count = SIDE // patch
        squares = pixels[: count * patch, : count * patch].reshape(count, patch, count, patch, 3)
        flat = squares.transpose(0, 2, 4, 1, 3).reshape(count**2, -1)
        return self.linear(flat, "embeddings.patch_embeddings.projection")

    def _resized_positions(self) -> Array:
        """Return the position embeddings for SIDE pixels, interpolated from those for the published size."""
        positions, patch = self.weights["embeddings.position_embeddings"][0], self.config["patch_size"]
        before, after = self.config["image_size"] // patch, SIDE // patch
        resize, grid = bicubic_weights(before, after), positions[1:].T.reshape(-1, before, before)
        return np.concatenate([positions[:1], (resize @ grid @ resize.T).reshape(-1, after**2).T])
