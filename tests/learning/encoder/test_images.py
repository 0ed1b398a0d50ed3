import io
import json
import sys

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from PIL import Image

from learning.encoder.encoders import DEFAULT_FOR_IMAGES
from learning.encoder.images import (
    CONFIG,
    MEAN,
    SPREAD,
    WEIGHTS,
    bicubic_weights,
    load_image_encoder,
    pin_image_encoder,
    pixels_of,
)
from tiebreak.errors import BadInput


def png(image):
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_the_network_gives_what_transformers_gives(image_encoder):
    pixels = np.sin(np.linspace(0, 500, 3 * 224**2, dtype=np.float32)).reshape(3, 224, 224).transpose(1, 2, 0)
    states = load_image_encoder(image_encoder).states(pixels)
    # From Dinov2Model in transformers 5.27.1.
    assert states[0, :4].tolist() == pytest.approx([-1.2589, 1.6330, 1.9903, -1.5319], abs=5e-3)
    assert states[-1, :4].tolist() == pytest.approx([-0.1825, 1.8090, 1.6745, -2.6689], abs=5e-3)


@pytest.mark.parametrize(("before", "after"), [(37, 16), (16, 16), (5, 16)])
def test_positions_are_resized_as_torch_does(before, after):
    grid, resize = np.random.default_rng(0).normal(size=(before, before)), bicubic_weights(before, after)
    expected = torch.nn.functional.interpolate(torch.tensor(grid)[None, None], size=after, mode="bicubic")
    assert resize @ grid @ resize.T == pytest.approx(expected[0, 0].numpy(), abs=1e-6)


def test_a_picture_is_read_to_its_edges_and_what_is_transparent_is_grey():
    image = Image.new("RGBA", (1000, 10))
    image.paste("red", (0, 0, 50, 10))
    colours = (pixels_of(png(image)) * SPREAD + MEAN) * 255
    assert colours[100, [0, -1]] == pytest.approx(np.array([[255, 0, 0], [128, 128, 128]]), abs=0.01)


def test_without_the_extra_the_error_says_how_to_add_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(BadInput, match=r"pip install 'safetensors"):
        pin_image_encoder()


def test_a_folder_is_pinned_by_its_files_and_must_hold_a_dinov2(image_encoder, tmp_path, monkeypatch):
    config, weights = (
        hf_hub_download(DEFAULT_FOR_IMAGES, one, revision=image_encoder.revision) for one in (CONFIG, WEIGHTS)
    )
    monkeypatch.setenv("TIEBREAK_IMAGE_ENCODER", str(tmp_path))
    with pytest.raises(BadInput, match="Set TIEBREAK_IMAGE_ENCODER"):
        pin_image_encoder()
    (tmp_path / WEIGHTS).symlink_to(weights)
    (tmp_path / CONFIG).write_text(json.dumps({"model_type": "vit"}))
    before = pin_image_encoder()
    with pytest.raises(BadInput, match=r"not a .* DINOv2"):
        load_image_encoder(before)
    (tmp_path / CONFIG).unlink()
    (tmp_path / CONFIG).symlink_to(config)
    with pytest.raises(BadInput, match="files have changed"):
        load_image_encoder(before)
    assert load_image_encoder(pin_image_encoder()).size == 768
