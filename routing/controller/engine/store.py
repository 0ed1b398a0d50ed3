"""Samples featurised onto disk, so that training's memory does not grow with their number."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np

from routing.controller.conversations.samples import Sample, Tool
from routing.controller.engine import negatives, texts
from routing.controller.engine.rows import Reader, Rows, chunked, joined, row_type
from routing.controller.engine.texts import Embed
from routing.controller.engine.vocabulary import Growing, Vocabulary
from routing.controller.engine.words import WordCounts
from tiebreak.progress import Progress, silent

Part = Literal["train", "validation", "gate"]
TRAIN: Part = "train"
VALIDATION: Part = "validation"
GATE: Part = "gate"
PARTS = (TRAIN, VALIDATION, GATE)
# Training sees this many of a row's offered tools: the right ones, then those most like the query.
OFFERED = 16
WIDTH = OFFERED + negatives.STAND_INS


def part_of(group: str) -> Part:
    """80, 10 and 10 in a hundred, from the name alone: no version ever trains on another's gate rows."""
    digest = hashlib.blake2b(group.encode(errors="replace"), digest_size=8).digest()
    return {0: GATE, 1: VALIDATION}.get(int.from_bytes(digest) % 10, TRAIN)


@dataclass(frozen=True)
class Store:
    folder: Path
    reader: Reader
    # The length of the encoder's vectors.
    size: int
    counts: dict[Part, int]
    # Of the samples, their weights and the vocabulary. A checkpoint is good for one fingerprint.
    fingerprint: str

    def samples(self, part: Part) -> Iterator[Sample]:
        return (sample for sample, _ in _spooled(self.folder, part))

    def take(self, part: Part, places: Iterable[int]) -> Rows:
        # Plain reads: the pages of a memory map would count against the process.
        kind, data = row_type(self.size, WIDTH), bytearray()
        with (self.folder / f"{part}.rows").open("rb", buffering=0) as file:
            for place in places:
                file.seek(int(place) * kind.itemsize)
                data += file.read(kind.itemsize)
        return np.frombuffer(data, kind)

    def batches(self, part: Part, most: int | None = None) -> Iterator[Rows]:
        """Every row in order, or `most` evenly spaced ones."""
        count = self.counts[part]
        places = np.linspace(0, count - 1, min(count, most or count)).round().astype(int)
        return (self.take(part, some) for some in chunked(places))


def featurise(
    samples: Iterable[Sample],
    embed: Embed,
    folder: Path,
    *,
    replay: Iterable[Sample] = (),
    weight: Callable[[Sample], float] = lambda sample: 1.0,
    previous: Vocabulary | None = None,
    split: Callable[[str], Part] = part_of,
    progress: Progress = silent,
) -> Store:
    """Reads each stream once. `replay` is only trained on. `embed` should cache: a text may be asked for again."""
    folder.mkdir(parents=True, exist_ok=True)
    counts, growing, words = dict.fromkeys(PARTS, 0), Growing(previous or Vocabulary()), WordCounts()
    pool: dict[str, Tool] = {}
    digest = hashlib.sha256(repr(previous).encode(errors="replace"))
    with (
        (folder / "train.jsonl").open("wb") as train,
        (folder / "validation.jsonl").open("wb") as validation,
        (folder / "gate.jsonl").open("wb") as gate,
    ):
        files = {TRAIN: train, VALIDATION: validation, GATE: gate}
        parted = chain(((one, split(one.group)) for one in samples), ((one, TRAIN) for one in replay))
        for done, (sample, part) in enumerate(parted):
            if done % 1024 == 0:
                progress(done, None, "Reading samples")
            line = _line(sample, weight(sample))
            files[part].write(line)
            digest.update(part.encode() + line)
            counts[part] += 1
            if part == TRAIN:
                growing.add(sample)
                words.add(texts.read_request(sample).words)
                for tool in sample.tools:
                    if tool.name not in pool and len(pool) < negatives.POOL:
                        pool[tool.name] = tool
                        words.add(texts.read_tool(tool).encoded_words)
    reader, neighbours = Reader(growing.frozen(), words.rarity()), negatives.Pool(list(pool.values()), embed)
    random, done = np.random.default_rng(0), 0
    for part in TRAIN, VALIDATION:
        with (folder / f"{part}.rows").open("wb") as file:
            for chunk in chunked(_spooled(folder, part)):
                progress(done, counts[TRAIN] + counts[VALIDATION], "Encoding samples")
                some = [sample for sample, _ in chunk]
                batch = joined(list(reader.rows(some, embed, neighbours.stand_ins(some, random), OFFERED)), WIDTH)
                batch["weight"] = [weight for _, weight in chunk]
                file.write(batch.tobytes())
                done += len(chunk)
    return Store(folder, reader, neighbours.vectors.shape[1], counts, digest.hexdigest())


def _line(sample: Sample, weight: float) -> bytes:
    correct = None if sample.correct is None else sorted(sample.correct)
    fields = vars(sample) | {"tools": [vars(tool) for tool in sample.tools], "correct": correct}
    return json.dumps([fields, weight]).encode() + b"\n"


def _spooled(folder: Path, part: Part) -> Iterator[tuple[Sample, float]]:
    with (folder / f"{part}.jsonl").open("rb") as file:
        for fields, weight in map(json.loads, file):
            yield Sample.from_json(fields), weight
