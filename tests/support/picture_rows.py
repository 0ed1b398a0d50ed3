"""Small pictures of one colour, and rows that show them."""

import io

from PIL import Image

from tiebreak.images.cleaning import clean
from tiebreak.images.picture import data_url


def png(colour):
    Image.new("RGB", (6, 4), colour).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def key_of(colour):
    return clean(png(colour)).key


def part(colour):
    return {"type": "image_url", "image_url": {"url": data_url(png(colour), "image/png")}}


def text(words):
    return {"type": "text", "text": words}


def asking(colour, words="What colour is the door?", **fields):
    """A comparison whose prompt is a picture and then a question."""
    prompt = [{"role": "user", "content": [part(colour), text(words)]}]
    return {"prompt": prompt, "response_a": "Red.", "response_b": "Green.", "model_a": "x", "model_b": "y"} | fields


def showing(colour, words="Here:"):
    """A response that ends in a picture."""
    return [{"role": "assistant", "content": [text(words), part(colour)]}]
