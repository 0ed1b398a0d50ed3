"""A cleaned picture, the key by which messages refer to it, and the limits on its size."""

import re
from base64 import b64encode
from dataclasses import dataclass

from tiebreak.text import PICTURE_KEY

MAX_PIXELS, MAX_BYTES = 50_000_000, 20 * 2**20
TOO_MANY_BYTES = f"is over the limit of {MAX_BYTES >> 20} MiB"
KEY = PICTURE_KEY
# A key as a whole value in some JSON. Inside a text, the quotes would be escaped.
KEY_IN_JSON = re.compile(rf'"({KEY.pattern})"')


@dataclass(frozen=True)
class Picture:
    key: str
    # A JPEG or a PNG.
    data: bytes

    @property
    def media_type(self) -> str:
        return "image/png" if self.data.startswith(b"\x89PNG") else "image/jpeg"

    @property
    def file_name(self) -> str:
        return f"{self.key}.{'png' if self.media_type == 'image/png' else 'jpg'}"

    @property
    def data_url(self) -> str:
        return data_url(self.data, self.media_type)


def data_url(data: bytes, media_type: str = "image/*") -> str:
    return f"data:{media_type};base64,{b64encode(data).decode()}"


def make_key(digest: str, width: int, height: int) -> str:
    return f"picture-{digest}-{width}x{height}"


def size_of(key: str) -> tuple[int, int]:
    """Return a picture's width and height."""
    width, height = key.rpartition("-")[2].split("x")
    return int(width), int(height)
