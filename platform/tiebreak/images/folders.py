"""The folder or zip that a file of rows came in, which is the only place where its pictures' paths may lead."""

import os
import stat
import unicodedata
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath

from tiebreak.errors import BadInput
from tiebreak.images.picture import MAX_BYTES, TOO_MANY_BYTES
from tiebreak.text import shorten

LEADS_OUT = "leads out of the file's folder or zip; give a path inside it, with no .. and no link to elsewhere"
TOP = PurePosixPath()


class Folder(ABC):
    # Where the file of rows lies, from the top of the folder.
    start: PurePosixPath

    def read(self, path: str) -> bytes:
        """Read a picture that lies beside the file of rows, or else at that path from the top.

        Raise `BadInput` with a clause that follows the picture's name.
        """
        # Windows' rules know both kinds of slash, and drives.
        given = PureWindowsPath(path)
        if given.anchor or ".." in given.parts:
            raise BadInput(LEADS_OUT)
        for start in dict.fromkeys((self.start, TOP)):
            # macOS spells accents in file names in its own way.
            for spelling in dict.fromkeys((path, *(unicodedata.normalize(form, path) for form in ("NFC", "NFD")))):
                if (data := self._read(start.joinpath(*PureWindowsPath(spelling).parts))) is not None:
                    return data
        raise BadInput("is not in the file's folder or zip")

    @abstractmethod
    def _read(self, path: PurePosixPath) -> bytes | None:
        """Return a file's bytes, or None if there is no such file."""


@dataclass(frozen=True)
class DiskFolder(Folder):
    top: Path
    start: PurePosixPath = TOP

    def _read(self, path: PurePosixPath) -> bytes | None:
        try:
            real = Path(os.path.realpath(self.top / path))
            if not real.is_relative_to(os.path.realpath(self.top)):
                raise BadInput(LEADS_OUT)
            # Reading a pipe or a device might never end.
            if not real.is_file():
                return None
            _check_size(real.stat().st_size)
            return real.read_bytes()
        except OSError as error:
            raise BadInput(f"cannot be read ({error.strerror})") from None


@dataclass(frozen=True, eq=False)
class ZipFolder(Folder):
    archive: zipfile.ZipFile
    # As `files_in` gives them.
    files: Mapping[PurePosixPath, zipfile.ZipInfo]
    start: PurePosixPath = TOP

    def _read(self, path: PurePosixPath) -> bytes | None:
        if (member := self.files.get(path)) is None:
            return None
        if stat.S_ISLNK(member.external_attr >> 16):
            raise BadInput("is a link, and not a file")
        _check_size(member.file_size)
        try:
            with self.archive.open(member) as file:
                return file.read(member.file_size)
        except Exception as error:  # Each kind of compression has its own errors.
            raise BadInput(f"cannot be unpacked ({unpacking_fault(member, error)})") from None


def files_in(archive: zipfile.ZipFile) -> dict[PurePosixPath, zipfile.ZipInfo]:
    return {PurePosixPath(_name(one).replace("\\", "/")): one for one in archive.infolist() if not one.is_dir()}


def unpacking_fault(member: zipfile.ZipInfo, error: Exception) -> str:
    return "the zip has a password" if member.flag_bits & 1 else shorten(error, 100)


def _name(member: zipfile.ZipInfo) -> str:
    """Return a member's name. Many programs write it in UTF-8 without setting the flag that says so."""
    try:
        return member.filename if member.flag_bits & 0x800 else member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise BadInput(TOO_MANY_BYTES)
