"""Where records come from, what one is, and the limits on both."""

import atexit
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import IO, Any, Self

from tiebreak.errors import BadInput
from tiebreak.files.drafts import scratch_folder
from tiebreak.text import storable

MAX_FILE_BYTES = 20 * 2**30
MAX_ROW_CHARACTERS = 16 * 2**20
MAX_NESTING = 100
# Logs of a few short names pack about 50 to 1; gzip cannot pass 1,032 to 1.
MAX_PACKING = 500
ALWAYS_UNPACKED_BYTES = 64 * 2**20
# These are unpacked into memory whole.
MAX_WORKBOOK_BYTES = 2**30
MAX_ROW_GROUP_BYTES = 4 * 2**30

HUB_PREFIX = "hf:"
SHARD_SUFFIXES = {".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet", ".arrow", ".feather"}
# What `datasets` saves beside its shards.
NOT_SHARDS = {"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"}


@dataclass(frozen=True, slots=True)
class Record:
    # In a file without lines, the row's number.
    line: int
    fields: dict[str, Any]
    # Why the line could not be read, if it could not.
    problem: str = ""
    # The file's name, or the shard's.
    file: str = ""
    # The line itself, where it is not JSON.
    raw: str = ""


@dataclass(frozen=True)
class Source:
    path: Path
    # What the user calls it; an upload's path means nothing to them.
    name: str

    @classmethod
    def named(cls, name: str) -> Self:
        """From a command line: a file, a folder, "-" for standard input, or "hf:NAME" for a Hugging Face data set."""
        if name == "-":
            return cls(_spool(sys.stdin.buffer, "standard input"), "standard input")
        if name.startswith(HUB_PREFIX):
            return cls(_download(name), storable(name))
        return cls(Path(name), storable(name))

    def shards(self) -> list["Source"]:
        """The files to read, in order. Each can be read more than once."""
        try:
            if not self.path.is_dir():
                self.path.stat()
                return [self if self.path.is_file() else Source(_spool_pipe(self), self.name)]
            found = sorted(_shards_under(self.path))
        except OSError as error:
            raise BadInput(f"{self.name}: {error.strerror}") from error
        if not found:
            raise BadInput(f"{self.name}: the folder has no file that ends in {', '.join(sorted(SHARD_SUFFIXES))}")
        return [Source(path, storable(f"{self.name.rstrip('/')}/{path.relative_to(self.path)}")) for path in found]


def _shards_under(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.startswith((".", "_", "~$", "cache-")) or path.name in NOT_SHARDS:
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _shards_under(path)
        elif path.is_file() and Path(path.name.lower().removesuffix(".gz")).suffix in SHARD_SUFFIXES:
            yield path


def _scratch_file() -> Path:
    """Return the path for a private file that lasts as long as the process."""
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    return until_exit.enter_context(scratch_folder()) / "copy"


def _spool(stream: IO[bytes], name: str) -> Path:
    path = _scratch_file()
    with path.open("wb") as copy:
        while block := stream.read(2**20):
            copy.write(block)
            check_size(copy.tell(), name)
    return path


@cache
def _spool_pipe(source: Source) -> Path:
    with source.path.open("rb") as pipe:
        return _spool(pipe, source.name)


def check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise BadInput(f"{name}: the file is over the limit of {MAX_FILE_BYTES >> 30} GiB")


def _download(name: str) -> Path:
    """hf:NAME, hf:NAME:SPLIT or hf:NAME:CONFIG:SPLIT."""
    try:
        datasets = import_module("datasets")
    except ImportError:
        raise BadInput(f"{name}: Hugging Face data sets need the extra: pip install 'tiebreak[datasets]'") from None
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
