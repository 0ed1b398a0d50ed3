"""Writing a file so that a failure leaves the old one, never half of the new."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tiebreak.errors import BadInput


@contextmanager
def replace_file(path: Path) -> Iterator[BinaryIO]:
    try:
        # A device or a pipe is written in place; renaming over it would destroy it.
        if path.exists() and not path.is_file():
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        draft = target.with_name(f".{secrets.token_hex(6)}.part")
        try:
            with draft.open("wb") as file:
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"{path}: cannot be written ({error.strerror})") from error
