"""From a file to its bytes, unpacked, and from those to text."""

import codecs
import gzip
import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from tiebreak.errors import BadInput
from tiebreak.files.reading import sources
from tiebreak.files.reading.sources import Source
from tiebreak.text import UNSTORABLE

HEAD_BYTES = 2**16
BLOCK_BYTES = 2**20
# What spreadsheets save, beside UTF-8. Offered more, the detector takes Western accents for another alphabet.
OTHER_ENCODINGS = ["cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]


class _Unpacking(gzip.GzipFile):
    """Gives up as soon as it has unpacked more than any real file holds."""

    def __init__(self, packed: IO[bytes], name: str) -> None:
        super().__init__(fileobj=packed)
        self.packed, self.shown_name = packed, name

    def read(self, size: int | None = -1) -> bytes:
        return self._checked(super().read(-1 if size is None else size))

    def read1(self, size: int = -1) -> bytes:
        return self._checked(super().read1(size))

    def _checked(self, block: bytes) -> bytes:
        # `tell` would seek, which throws away what is buffered.
        self.unpacked = getattr(self, "unpacked", 0) + len(block)
        if self.unpacked > max(sources.ALWAYS_UNPACKED_BYTES, sources.MAX_PACKING * self.packed.tell()):
            raise BadInput(
                f"{self.shown_name}: it unpacks to over {sources.MAX_PACKING} times its size; unpack it first"
            )
        sources.check_size(self.unpacked, self.shown_name)
        return block


class File:
    """One file. It may be opened many times, and knows how far the latest reading has come."""

    def __init__(self, source: Source) -> None:
        self.source, self.name = source, source.name
        self.size = source.path.stat().st_size
        sources.check_size(self.size, self.name)
        self._raw: IO[bytes] | None = None
        self._encoding = ""
        self.replaced_characters = 0

    @property
    def position(self) -> int:
        return self._raw.tell() if self._raw and not self._raw.closed else 0

    @property
    def is_packed(self) -> bool:
        with self.source.path.open("rb") as raw:
            return raw.read(2) == b"\x1f\x8b"

    @contextmanager
    def open(self) -> Iterator[Any]:
        with self.source.path.open("rb") as self._raw:
            yield _Unpacking(self._raw, self.name) if self.is_packed else self._raw

    def head(self) -> bytes:
        with self.open() as stream:
            return bytes(stream.read(HEAD_BYTES))

    @property
    def encoding(self) -> str:
        """UTF-8 if all of it is: the one accent that says otherwise may come last."""
        if not self._encoding:
            self._encoding = self._find_encoding()
        return self._encoding

    def _find_encoding(self) -> str:
        decoder = codecs.getincrementaldecoder("utf-8")()
        with self.open() as stream:
            block = stream.read(BLOCK_BYTES)
            # Latin letters in UTF-16 without a mark would pass for UTF-8.
            if block.count(0, 0, HEAD_BYTES) * 4 <= min(len(block), HEAD_BYTES):
                line, accented = 1, False
                try:
                    while block:
                        text = decoder.decode(block)
                        line, accented = line + block.count(b"\n"), accented or not text.isascii()
                        block = stream.read(BLOCK_BYTES)
                    decoder.decode(b"", final=True)
                    return "utf-8-sig"
                except UnicodeDecodeError as error:
                    block = error.object
                    # Good UTF-8 before it means damage, which another encoding would only spread.
                    if accented or not block[: error.start].isascii():
                        line += block.count(b"\n", 0, error.start)
                        raise BadInput(f"{self.name}, line {line}: the text stops being UTF-8 here") from None
        from charset_normalizer import from_bytes

        if not (found := from_bytes(block, cp_isolation=OTHER_ENCODINGS, threshold=1).best()):
            raise BadInput(f"{self.name}: the file is not text in UTF-8, UTF-16 or Windows-1252, nor a known table")
        return found.encoding

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """Line ends stay as they are, since those inside a quoted cell are a response's own."""
        encoding = self.encoding
        with self.open() as stream:
            yield io.TextIOWrapper(stream, encoding, newline="")

    def lines(self, text: IO[str]) -> Iterator[str]:
        limit = sources.MAX_ROW_CHARACTERS
        for number, line in enumerate(iter(lambda: text.readline(limit + 1), ""), 1):
            if len(line) > limit:
                raise self.too_long(number)
            yield line

    def too_long(self, line: int) -> BadInput:
        return BadInput(f"{self.name}, line {line}: over {sources.MAX_ROW_CHARACTERS:,} characters in one row")

    def scrub(self, value: Any, depth: int = 0) -> Any:
        """The value as both databases and every export can hold it."""
        if isinstance(value, str):
            value, count = UNSTORABLE.subn("\ufffd", value)
            self.replaced_characters += count
        elif isinstance(value, float):
            return value if math.isfinite(value) else None
        elif isinstance(value, list | tuple | dict):
            if depth >= sources.MAX_NESTING:
                raise RecursionError
            if isinstance(value, dict):
                return {self.scrub(key): self.scrub(item, depth + 1) for key, item in value.items()}
            return [self.scrub(item, depth + 1) for item in value]
        elif isinstance(value, bytes):
            return self.scrub(value.decode(errors="replace"))
        elif not isinstance(value, int | None):
            # A date, a time or a decimal.
            return str(value)
        return value
