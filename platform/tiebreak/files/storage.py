"""A Django storage that keeps files in the database, so that web hosts and workers need share no folder."""

import errno
import io
from datetime import datetime
from typing import TYPE_CHECKING, Any

from django.core.files import File
from django.core.files.storage import Storage
from django.db import transaction

from tiebreak.files.models import StoredChunk, StoredFile

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

CHUNK_BYTES = 2**20


class DatabaseStorage(Storage):
    """A file is there whole or not at all, and only one chunk of it is in memory at a time."""

    def _save(self, name: str, content: "File[Any]") -> str:
        with transaction.atomic():
            file = StoredFile.objects.create(name=name, size=0)
            if content.seekable():
                content.seek(0)
            # Not `content.chunks()`, which gives an upload that is in memory as one piece.
            while data := content.read(CHUNK_BYTES):
                data = data.encode() if isinstance(data, str) else data
                StoredChunk.objects.create(file=file, start=file.size, data=data)
                file.size += len(data)
            file.save(update_fields=["size"])
        return name

    def _open(self, name: str, mode: str = "rb") -> "File[bytes]":
        if mode != "rb":
            raise ValueError(f"A stored file opens only as 'rb', not {mode!r}.")
        stored = _find(name)
        file: File[bytes] = File(io.BufferedReader(_Chunks(stored), CHUNK_BYTES), name)
        file.size = stored.size
        return file

    def delete(self, name: str) -> None:
        StoredFile.objects.filter(name=name).delete()

    def exists(self, name: str) -> bool:
        return StoredFile.objects.filter(name=name).exists()

    def listdir(self, path: str) -> tuple[list[str], list[str]]:
        prefix = f"{path.rstrip('/')}/" if path else ""
        names = StoredFile.objects.filter(name__startswith=prefix).values_list("name", flat=True)
        parts = [name.removeprefix(prefix).partition("/") for name in names]
        folders = {first for first, slash, _ in parts if slash}
        return sorted(folders), sorted(first for first, slash, _ in parts if not slash)

    def size(self, name: str) -> int:
        return _find(name).size

    def get_modified_time(self, name: str) -> datetime:
        return _find(name).created


class _Chunks(io.RawIOBase):
    def __init__(self, file: StoredFile) -> None:
        self.file, self.position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.file.size}[whence]
        self.position = max(origin + offset, 0)
        return self.position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer)
        data = self._rest_of_chunk()[: len(target)]
        target[: len(data)] = data
        self.position += len(data)
        return len(data)

    def readall(self) -> bytes:
        """Read the rest a whole chunk at a time. The default would fetch a chunk for every 8 KB."""
        return b"".join(iter(lambda: self.read(CHUNK_BYTES), b""))

    def _rest_of_chunk(self) -> bytes:
        if self.position >= self.file.size:
            return b""
        chunk = self.file.chunks.filter(start__lte=self.position).order_by("start").last()
        if chunk is None:
            raise _missing(self.file.name)
        return bytes(chunk.data)[self.position - chunk.start :]


def _find(name: str) -> StoredFile:
    if (file := StoredFile.objects.filter(name=name).first()) is None:
        raise _missing(name)
    return file


def _missing(name: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "No such stored file", name)
