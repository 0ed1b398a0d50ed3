"""The backup file: a ZIP of JSON Lines and stored files, with a manifest that lists and checks them."""

import hashlib
import json
import os
import sys
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import IO, Any

from tiebreak.errors import BadInput
from tiebreak.files.drafts import draft_of
from tiebreak.progress import Progress
from tiebreak.text import shorten

FORMAT = 1
MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 64 * 2**20
BLOCK_BYTES = 2**20
# What zipfile and json raise on bytes that are not what they should be.
UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: int
    # The last key given out. It is above every row's if the newest were deleted.
    sequence: int


@dataclass
class Manifest:
    # The moment of the snapshot. Release 0.1.0 cut it to whole seconds.
    created: datetime
    database: str
    # Each is APP.NAME.
    migrations: list[str]
    tables: dict[str, Table] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    sha256: dict[str, str] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables.values())

    def summary(self) -> dict[str, Any]:
        counts = {"tables": len(self.tables), "rows": self.rows, "files": len(self.files)}
        return {"created": self.created.isoformat(timespec="seconds"), "database": self.database, **counts}


def table_member(table: str) -> str:
    return f"tables/{table}.jsonl"


def file_member(name: str) -> str:
    return f"files/{name}"


class Writer:
    def __init__(self, archive: zipfile.ZipFile, manifest: Manifest) -> None:
        self.archive, self.manifest = archive, manifest

    def add(self, member: str, blocks: Iterable[bytes]) -> None:
        digest = hashlib.sha256()
        with self.archive.open(member, "w", force_zip64=True) as stream:
            for block in blocks:
                digest.update(block)
                stream.write(block)
        self.manifest.sha256[member] = digest.hexdigest()


@contextmanager
def writing(path: Path, manifest: Manifest) -> Iterator[Writer]:
    """Yield a writer. `path` changes only once the whole file is on disk, and only its owner can read it."""
    path = path.resolve()
    try:
        if path.exists() and not _is_backup(path):
            raise BadInput(f"{path} exists and is not a backup, so it was left alone. Choose another name.")
        with draft_of(path, private=True) as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                yield Writer(archive, manifest)
                document = {"format": FORMAT, **asdict(manifest), "created": manifest.created.isoformat()}
                archive.writestr(MANIFEST, json.dumps(document, indent=1))
            file.flush()
            os.fsync(file.fileno())
        _sync_folder(path.parent)
    except OSError as error:
        raise BadInput(f"{path}: no backup was written: {error.strerror or error}") from error


def _is_backup(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return {MANIFEST, table_member("projects_project")} <= set(archive.namelist())
    except zipfile.BadZipFile:
        # `mktemp` makes an empty file.
        return path.stat().st_size == 0


def _sync_folder(folder: Path) -> None:
    if sys.platform != "win32":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


class Reader:
    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self.archive, self.path = archive, path
        with _reporting_damage(path):
            self.manifest = self._read_manifest()

    def open(self, member: str) -> IO[bytes]:
        return self.archive.open(member)

    def size(self, member: str) -> int:
        return self.archive.getinfo(member).file_size

    def verify(self, progress: Progress) -> None:
        members = [*map(table_member, self.manifest.tables), *map(file_member, self.manifest.files)]
        with _reporting_damage(self.path):
            done, total = 0, sum(map(self.size, members))
            for member in members:
                digest = hashlib.sha256()
                with self.open(member) as stream:
                    while block := stream.read(BLOCK_BYTES):
                        digest.update(block)
                        progress(done := done + len(block), total, "Checking the backup")
                if digest.hexdigest() != self.manifest.sha256[member]:
                    raise ValueError(f"{member} does not match its checksum")

    def _read_manifest(self) -> Manifest:
        with self.open(MANIFEST) as stream:
            found = json.loads(stream.read(MAX_MANIFEST_BYTES))
        if found["format"] > FORMAT:
            raise BadInput(f"{self.path} has format {found['format']}, from a newer Tiebreak. Upgrade to restore it.")
        tables = {
            name: Table(list(map(str, table["columns"])), int(table["rows"]), int(table["sequence"]))
            for name, table in dict(found["tables"]).items()
        }
        for name in map(PurePosixPath, found["files"]):
            if name.is_absolute() or ".." in name.parts:
                raise ValueError(f"{name} is outside the stored files")
        migrations = list(map(str, found["migrations"]))
        created = datetime.fromisoformat(found["created"])
        if created.tzinfo is None:
            raise ValueError("its time has no zone")
        return Manifest(created, found["database"], migrations, tables, found["files"], found["sha256"])


@contextmanager
def reading(path: Path) -> Iterator[Reader]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    with file:
        with _reporting_damage(path):
            archive = zipfile.ZipFile(file)
        with archive:
            yield Reader(archive, path)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except UNREADABLE as error:
        problem = f"{path} is damaged, cut short or not a Tiebreak backup ({shorten(error, 120)})."
        raise BadInput(f"{problem} Nothing was changed.") from error
