"""From lines to the engine's arrays."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from learning.encoder.cache import embed
from learning.encoder.encoders import Pin, Vectors, load_encoder
from learning.encoder.prompts import encode_prompts
from routing.router.engine import Rows
from routing.router.joining import Entry, task_key
from routing.router.lines import Line
from tiebreak.errors import BadInput
from tiebreak.progress import Progress, silent

# A request's tasks are seldom seen twice, so the cache would only cost it queries.
UNCACHED_TASKS = 128


def check_encoder(encoder: Pin, size: int) -> None:
    """Before texts are encoded to stand beside embeddings of this size."""
    if (own := load_encoder(encoder).size) != size:
        raise BadInput(
            f"The embeddings have size {size}, but a task without one gets size {own} from the encoder "
            f"{encoder.name!r}. Give every task an embedding, or none, or use the encoder that made them.",
            field="embedding",
        )


def vectors_of(
    lines: Sequence[Line], encoder: Pin, progress: Progress = silent, *, size: int = 0, store: bool = True
) -> Vectors:
    """A line's own embedding, or else the encoder's. A `size` is that of a trained router."""
    sizes = {line.size for line in lines} | {size}
    if len(sizes := sizes - {0}) > 1:
        whose = f"the router takes size {size}" if size else "all must have one size"
        found = " and ".join(map(str, sorted(sizes - {size})))
        raise BadInput(f"There are embeddings of size {found}, but {whose}.", field="embedding")
    bare = [place for place, line in enumerate(lines) if not line.size]
    if bare and sizes:
        check_encoder(encoder, *sizes)
    vectors = np.empty((len(lines), sizes.pop() if sizes else load_encoder(encoder).size), np.float32)
    if texts := [lines[place].task for place in bare]:
        direct = size and len(texts) <= UNCACHED_TASKS
        encode = (
            load_encoder(encoder).encode if direct else partial(embed, encoder=encoder, progress=progress, store=store)
        )
        vectors[bare] = encode_prompts(texts, encode) if encoder.reads_ends else encode(texts)
    for place, line in enumerate(lines):
        if line.embedding:
            vectors[place] = np.frombuffer(line.embedding, "<f4")
    return vectors


def rows_of(entries: Sequence[Entry], vectors: Vectors) -> Rows:
    lines = [entry.line for entry in entries]
    return Rows.build(
        [line.task for line in lines],
        vectors,
        [line.scores for line in lines],
        costs=[line.costs for line in lines],
        tiers=[line.tier for line in lines],
        categories=[line.category for line in lines],
        reference=[entry.reference for entry in entries],
        keys=np.array([task_key(line) for line in lines], np.int64),
    )


class Table:
    """The vectors of a retrain's tasks, made once for each encoder however many ways their rows are grouped."""

    def __init__(self, entries: Sequence[Entry], progress: Progress, *, store: bool) -> None:
        self.lines, self.progress, self.store = [entry.line for entry in entries], progress, store
        self.places = {(entry.reference, task_key(entry.line)): at for at, entry in enumerate(entries)}
        self.vectors: dict[Pin, Vectors] = {}

    def rows(self, entries: Sequence[Entry], encoder: Pin) -> Rows:
        """Leave out the entries whose tasks the table lacks."""
        if encoder not in self.vectors:
            self.vectors[encoder] = vectors_of(self.lines, encoder, self.progress, store=self.store)
        places = [self.places.get((entry.reference, task_key(entry.line))) for entry in entries]
        kept = [entry for entry, place in zip(entries, places, strict=True) if place is not None]
        found, vectors = [place for place in places if place is not None], self.vectors[encoder]
        # All of them are not copied: they are most of a retrain's memory.
        return rows_of(kept, vectors if found == list(range(len(vectors))) else vectors[found])
