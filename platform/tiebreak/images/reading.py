"""Turns what a row gives for a picture, a `data:` URL or a path, into the key of a cleaned one. Nothing is fetched."""

import binascii
import hashlib
import re
import tempfile
import weakref
from base64 import b64decode
from functools import cached_property
from typing import IO
from urllib.parse import unquote_to_bytes

from tiebreak import chat
from tiebreak.errors import BadInput
from tiebreak.images.folders import Folder
from tiebreak.images.picture import MAX_BYTES, TOO_MANY_BYTES, Picture
from tiebreak.text import shorten

ADDRESS = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
# A PNG, JPEG, GIF or WebP in base64 with nothing before it, as Ollama's messages and many tables have it.
BARE_BASE64 = re.compile(r"(?:iVBORw0KGgo|/9j/|R0lGOD|UklGR)[A-Za-z0-9+/=\s]{24,}")
MAX_PER_MESSAGES = 100
NO_FOLDER = (
    "is a path, and these rows came with no folder. Give a data: URL, or import a zip of the rows and their pictures"
)


class Pictures:
    """Reads the pictures of some rows. They wait in a scratch file, so that memory stays flat."""

    def __init__(self, folder: Folder | None = None) -> None:
        # That of the file whose rows are being read. An upload or a request has none.
        self.folder = folder
        # Each picture's start and length in the scratch file, by its key.
        self._spans: dict[str, tuple[int, int]] = {}
        # Keys by the hash of the bytes that were given, since many rows may show one picture.
        self._known: dict[bytes, str] = {}

    def __bool__(self) -> bool:
        return bool(self._spans)

    def __contains__(self, key: str) -> bool:
        return key in self._spans

    def __getitem__(self, key: str) -> Picture:
        start, length = self._spans[key]
        self._scratch.seek(start)
        return Picture(key, self._scratch.read(length))

    def attach(self, messages: list[chat.Message], place: str) -> list[chat.Message]:
        """Return the messages with each reference in their `images` turned into a key."""
        if not (count := len(chat.pictures_in(messages))):
            return messages
        if count > MAX_PER_MESSAGES:
            raise BadInput(f"{place} has {count:,} pictures, and the limit is {MAX_PER_MESSAGES}")
        return [
            one | {"images": [self.add(given, place) for given in one["images"]]} if "images" in one else one
            for one in messages
        ]

    def add(self, reference: str, place: str) -> str:
        """Read one picture and return its key. `reference` is as `chat.image_paths` gives it."""
        # Pillow is slow to load, and most imports have no picture.
        from tiebreak.images.cleaning import clean

        if reference in self:
            return reference
        if reference == chat.OPEN_PLACE:
            raise BadInput(f"{place} has a place for a picture, and the row gives none for it in images")
        try:
            data = self._read(reference)
            if (given := hashlib.sha256(data).digest()) not in self._known:
                self._known[given] = self._keep(clean(data))
        except BadInput as error:
            raise BadInput(f"{place}: the picture {_name(reference)} {error}") from None
        return self._known[given]

    def _read(self, reference: str) -> bytes:
        if _is_data_url(reference):
            kind, _, payload = reference.partition(",")
            return _decode(payload) if kind.lower().endswith(";base64") else unquote_to_bytes(payload)
        if BARE_BASE64.fullmatch(reference):
            return _decode(reference)
        if ADDRESS.match(reference):
            raise BadInput("is an address, and nothing is fetched. Give a data: URL, or a path beside the file")
        if self.folder is None:
            raise BadInput(NO_FOLDER)
        return self.folder.read(reference)

    def _keep(self, picture: Picture) -> str:
        if picture.key not in self:
            self._spans[picture.key] = self._scratch.seek(0, 2), self._scratch.write(picture.data)
        return picture.key

    @cached_property
    def _scratch(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


def _is_data_url(reference: str) -> bool:
    return reference[:5].lower() == "data:"


def _name(reference: str) -> str:
    return (
        "given inline" if _is_data_url(reference) or BARE_BASE64.fullmatch(reference) else repr(shorten(reference, 120))
    )


def _decode(text: str) -> bytes:
    """Decode base64 in either alphabet, with or without line breaks, padding and a URL's escapes."""
    if len(text) > 2 * MAX_BYTES:
        raise BadInput(TOO_MANY_BYTES)
    bare = b"".join(unquote_to_bytes(text).split()).rstrip(b"=").translate(bytes.maketrans(b"-_", b"+/"))
    try:
        return b64decode(bare + b"=" * (-len(bare) % 4), validate=True)
    except binascii.Error:
        raise BadInput("is not valid base64") from None
