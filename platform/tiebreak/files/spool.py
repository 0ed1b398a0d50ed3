"""Parsed rows on disk between the check and the write, so that memory stays flat."""

import pickle
from collections.abc import Iterator
from typing import IO, Any


class Spool:
    """`stream` is a nameless temporary file: nothing is unpickled that this object did not write."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self.places: dict[object, list[int]] = {}

    def add(self, owner: object, rows: list[Any]) -> None:
        self.places.setdefault(owner, []).append(self.stream.tell())
        pickle.dump(rows, self.stream, pickle.HIGHEST_PROTOCOL)

    def chunks(self, owner: object) -> Iterator[list[Any]]:
        for place in self.places.get(owner, ()):
            self.stream.seek(place)
            yield pickle.load(self.stream)
