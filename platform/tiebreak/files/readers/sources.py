"""Where input comes from (a file, a folder, a zip, a pipe or Hugging Face), and how its bytes become text."""

import atexit
import codecs
import gzip
import io
import shutil
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self

from tiebreak.errors import BadInput
from tiebreak.extras import DATASETS
from tiebreak.files.drafts import scratch_folder
from tiebreak.images.folders import DiskFolder, Folder, ZipFolder, files_in, unpacking_fault
from tiebreak.text import storable

# Some rows of a file as columns: how many, and each column's Arrow array by its name, or None if it is not wanted.
Batch = tuple[int, dict[str, Any]]
# Tells from a column's name whether to read it.
Wanted = Callable[[str], bool]

MAX_FILE_BYTES = 20 * 2**30
# With room for two pictures of the largest size, as `data:` URLs.
MAX_ROW_CHARACTERS = 64 * 2**20
# Logs of a few short names pack about 50 to 1; gzip cannot pass 1,032 to 1.
MAX_PACKING = 500
ALWAYS_UNPACKED_BYTES = 64 * 2**20
HEAD_BYTES = 2**16
BLOCK_BYTES = 2**20
# What spreadsheets save, beside UTF-8. Offered more, the detector takes Western accents for another alphabet.
OTHER_ENCODINGS = ["cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]

HUB_PREFIX = "hf:"
SHARD_SUFFIXES = {".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet", ".arrow", ".feather"}
# What `datasets` saves beside its shards.
NOT_SHARDS = {"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"}
ZIP_START = b"PK\x03\x04"
# A workbook is a zip too. Excel's has the first two of these, and OpenDocument's the last.
WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}
MAX_ZIPPED_SHARDS = 10_000


@dataclass(frozen=True)
class Source:
    path: Path
    # What the user calls it; an upload's path means nothing to them.
    name: str
    # Where its pictures' paths lead. Only a command's own files and a zip's have one, so an upload can read no other.
    folder: Folder | None = field(default=None, compare=False)

    @classmethod
    def named(cls, name: str) -> Self:
        """Find what a command line names: a file, a folder, "-" for standard input, or "hf:NAME" on Hugging Face."""
        # An unset variable in a script must not pass for the current folder.
        if not name:
            raise BadInput("The file's name is empty.")
        if name == "-":
            return cls(_copy_stream(sys.stdin.buffer, "standard input"), "standard input")
        if name.startswith(HUB_PREFIX):
            return cls(_download(name), storable(name))
        return cls(Path(name), storable(name), DiskFolder(Path(name).parent))

    def shards(self, held: ExitStack) -> list["Source"]:
        """Return the files to read, in order, which last until `held` closes. A pipe is copied, to be read again."""
        try:
            if not self.path.is_dir():
                self.path.stat()
                file = self if self.path.is_file() else Source(_copy_pipe(self), self.name)
                return _unzip(file, held) or [file]
            found = sorted(path.relative_to(self.path) for path in _shards_under(self.path))
        except OSError as error:
            raise BadInput(f"{self.name}: {error.strerror}") from error
        if not found:
            raise _no_shards(self.name, "folder")
        name = self.name.rstrip("/")
        return [
            Source(self.path / one, storable(f"{name}/{one}"), DiskFolder(self.path, PurePosixPath(*one.parent.parts)))
            for one in found
        ]


def _shards_under(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if _is_passed_over(path.name):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _shards_under(path)
        elif _is_shard(path.name) and path.is_file():
            yield path


def _is_passed_over(name: str) -> bool:
    return name.startswith((".", "_", "~$", "cache-")) or name in NOT_SHARDS


def _is_shard(name: str) -> bool:
    return Path(name.lower().removesuffix(".gz")).suffix in SHARD_SUFFIXES


def _no_shards(name: str, container: str) -> BadInput:
    return BadInput(f"{name}: the {container} has no file that ends in {', '.join(sorted(SHARD_SUFFIXES))}")


def _unzip(source: Source, held: ExitStack) -> list[Source]:
    """Unpack a zip's files of rows, under names of our own. Its pictures stay in it. Any other file gives nothing."""
    with source.path.open("rb") as file:
        if file.read(len(ZIP_START)) != ZIP_START:
            return []
    try:
        archive = held.enter_context(zipfile.ZipFile(source.path))
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise BadInput(f"{source.name}: not a workbook or a zip that can be read; it may be cut short") from None
    files = files_in(archive)
    if not WORKBOOK_PARTS.isdisjoint(map(str, files)):
        return []
    found = sorted(path for path in files if _is_shard(path.name) and not any(map(_is_passed_over, path.parts)))
    if not found:
        raise _no_shards(source.name, "zip")
    if len(found) > MAX_ZIPPED_SHARDS:
        raise BadInput(f"{source.name}: the zip has over {MAX_ZIPPED_SHARDS:,} files of rows")
    # A member is never read past the size that the zip states for it.
    _check_packing(sum(files[path].file_size for path in found), source.path.stat().st_size, source.name)
    scratch, shards = held.enter_context(scratch_folder()), []
    for number, path in enumerate(found):
        shard = Source(scratch / str(number), storable(f"{source.name}/{path}"), ZipFolder(archive, files, path.parent))
        try:
            with archive.open(files[path]) as packed, shard.path.open("wb") as copy:
                shutil.copyfileobj(packed, copy)
        except Exception as error:  # Each kind of compression has its own errors.
            raise BadInput(f"{shard.name}: cannot be unpacked ({unpacking_fault(files[path], error)})") from None
        shards.append(shard)
    return shards


def _check_packing(unpacked: int, packed: int, name: str) -> None:
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_PACKING * packed):
        raise BadInput(f"{name}: it unpacks to over {MAX_PACKING} times its size; unpack it first")
    check_size(unpacked, name)


def _scratch_file() -> Path:
    """Return the path for a private file that lasts as long as the process."""
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    return until_exit.enter_context(scratch_folder()) / "copy"


def _copy_stream(stream: IO[bytes], name: str) -> Path:
    path = _scratch_file()
    with path.open("wb") as copy:
        while block := stream.read(BLOCK_BYTES):
            copy.write(block)
            check_size(copy.tell(), name)
    return path


@cache
def _copy_pipe(source: Source) -> Path:
    with source.path.open("rb") as pipe:
        return _copy_stream(pipe, source.name)


def check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise BadInput(f"{name}: the file is over the limit of {MAX_FILE_BYTES >> 30} GiB")


def _download(name: str) -> Path:
    """Save hf:NAME, hf:NAME:SPLIT or hf:NAME:CONFIG:SPLIT as a Parquet file."""
    try:
        datasets = import_module("datasets")
    except ImportError:
        raise BadInput(f"{name}: {DATASETS.problem} {DATASETS.remedy}") from None
    repository, *rest = name.removeprefix(HUB_PREFIX).split(":", 2)
    try:
        found = datasets.load_dataset(repository, *rest[:-1], split=rest[-1] if rest else None)
    except Exception as error:  # The library has no common base for what the network and the hub raise.
        raise BadInput(f"{name}: cannot be loaded ({error})") from error
    if isinstance(found, dict):
        if len(found) > 1:
            raise BadInput(f"{name}: say which split to read, as in {name}:SPLIT. The splits are: {', '.join(found)}.")
        (found,) = found.values()
    found.to_parquet(str(path := _scratch_file()))
    return path


class _LimitedGzip(gzip.GzipFile):
    """Gives up as soon as it has unpacked more than any real file holds."""

    def __init__(self, packed: IO[bytes], name: str) -> None:
        super().__init__(fileobj=packed)
        # The bytes are counted here, since `tell` would seek and so throw away what is buffered.
        self.packed, self.shown_name, self.unpacked = packed, name, 0

    def read(self, size: int | None = -1) -> bytes:
        return self._checked(super().read(size))

    def read1(self, size: int = -1) -> bytes:
        return self._checked(super().read1(size))

    def _checked(self, block: bytes) -> bytes:
        self.unpacked += len(block)
        _check_packing(self.unpacked, self.packed.tell(), self.shown_name)
        return block


class File:
    """One file, gzipped or not. It may be opened many times, and knows how far the latest reading has come."""

    def __init__(self, source: Source) -> None:
        self.path, self.name = source.path, source.name
        self.size = self.path.stat().st_size
        check_size(self.size, self.name)
        self._raw: IO[bytes] | None = None

    @property
    def position(self) -> int:
        return self._raw.tell() if self._raw and not self._raw.closed else 0

    @contextmanager
    def open(self) -> Iterator[Any]:
        with self.path.open("rb") as raw:
            self._raw = raw
            yield _LimitedGzip(raw, self.name) if raw.peek(2).startswith(b"\x1f\x8b") else raw

    def head(self, size: int = HEAD_BYTES) -> bytes:
        with self.open() as stream:
            return bytes(stream.read(size))

    def blocks(self) -> Iterator[bytes]:
        with self.open() as stream:
            yield from iter(lambda: stream.read(BLOCK_BYTES), b"")

    @cached_property
    def encoding(self) -> str:
        """Return UTF-8 if the whole file is that, and otherwise what charset-normalizer takes it for.

        The detector cannot be asked about UTF-8: it would need all of the file in memory, since the only accent may
        come last, and it would take damaged UTF-8 for Windows-1252.
        """
        sample, line, is_ascii = self.head(), 1, True
        # UTF-16 without a byte-order mark is valid UTF-8 too, but half of its bytes are zero.
        if sample.count(0) <= len(sample) / 4:
            try:
                for text in codecs.iterdecode(self.blocks(), "utf-8"):
                    line, is_ascii = line + text.count("\n"), is_ascii and text.isascii()
                return "utf-8-sig"
            except UnicodeDecodeError as error:
                valid = error.object[: error.start]
                if not (is_ascii and valid.isascii()):
                    line += valid.count(b"\n")
                    raise BadInput(f"{self.name}, line {line}: the text stops being UTF-8 here") from None
                # A later block may be too short to judge without the head.
                sample = error.object if line == 1 else sample + error.object
        from charset_normalizer import from_bytes

        # A sample must not end between the halves of a surrogate pair, or UTF-16 is read in the wrong byte order.
        end = len(sample)
        while end > HEAD_BYTES / 2 and any(0xD8 <= byte <= 0xDB for byte in sample[end - 2 : end]):
            end -= 2
        if not (found := from_bytes(sample[:end], cp_isolation=OTHER_ENCODINGS, threshold=1).best()):
            raise BadInput(f"{self.name}: the file is not text in UTF-8, UTF-16 or Windows-1252, nor a known table")
        return found.encoding

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """Open the file as text. Line ends stay as they are, since those inside a quoted cell are a response's own."""
        encoding = self.encoding
        with self.open() as stream:
            yield io.TextIOWrapper(stream, encoding, newline="")

    def lines(self) -> Iterator[str]:
        with self.text() as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_ROW_CHARACTERS:
                    raise self.too_long(number)
                yield line

    def too_long(self, line: int) -> BadInput:
        return BadInput(f"{self.name}, line {line}: over {MAX_ROW_CHARACTERS:,} characters in one row")
