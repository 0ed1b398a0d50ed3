"""The rows that an import could not use: in a message, and in a file that can be mended and imported."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Any

from tiebreak.files.reading import Record
from tiebreak.files.shapes import CAUSE

CAUSES_SHOWN = 10
LINES_SHOWN = 5


@dataclass(frozen=True)
class Rejects:
    """JSON Lines in the shape of the imported file. A line that could not be read stands as it was."""

    stream: IO[bytes]
    # What the report calls the file.
    name: str

    def add(self, record: Record, reason: str) -> None:
        fields = {**record.fields, CAUSE: f"{record.file}, line {record.line}: {reason}"}
        line = record.raw.strip() or json.dumps(fields, ensure_ascii=False, default=str)
        self.stream.write(f"{line}\n".encode(errors="replace"))


def summarise(rejected: Iterable[dict[str, Any]]) -> list[str]:
    """Each cause once, with its first lines."""
    causes: dict[tuple[str, str], list[int]] = {}
    for row in rejected:
        causes.setdefault((row["file"], row["reason"]), []).append(row["line"])
    said = []
    for (file, reason), (first, *others) in list(causes.items())[:CAUSES_SHOWN]:
        also = ", ".join(map(str, others[:LINES_SHOWN])) + (" and more" if others[LINES_SHOWN:] else "")
        said.append(f"{file}, line {first}: {reason}" + (f" (also {also})" if others else ""))
    return said
