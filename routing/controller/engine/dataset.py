"""Splits samples and keeps their records on disk, so that training's memory does not grow with their number.

A log seldom shows a request beside a tool that nearly fits, and the lengths of its lists give its sources away. So each
record also gets stand-ins, which are wrong tools like the right one. `synthetic_lists` draws short lists from those,
and sometimes withholds the right tool, to teach when not to call.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from routing.controller.engine import features, matching, text
from routing.controller.engine.features import Featuriser, Records, Vocabulary, pad_and_join, record_type
from routing.controller.engine.pictures import ImageReader, pictures_read, without_pictures
from routing.controller.engine.samples import Sample, Tool, chunked
from routing.controller.engine.text import Embed, EmbeddingTable, WordCounts, tool_sentence
from tiebreak.progress import Progress, silent

TRAIN, VALIDATION, GATE = PARTS = "train", "validation", "gate"
# Training sees MAX_OFFERED of a sample's tools: the right ones, then those most like the query.
MAX_OFFERED, STAND_INS = 16, 8
WIDTH = MAX_OFFERED + STAND_INS
POOL_SIZE = 4096
# The ranks, by similarity to the right tool, of the tools that stand in for it. Random tools make up the number.
NEIGHBOUR_RANKS = (0, 1, 2, 4, 8, 16)
# A tool with this cosine to the right one may well do the same job, so it never stands in.
TWIN_COSINE = 0.8
LIST_LENGTHS = (1, 1, 1, 2, 3, 4, 6)


def part_of(group: str) -> str:
    """Assign a group to training (80%), validation or the gate by its hash, so no version trains on gate samples."""
    digest = hashlib.blake2b(group.encode(errors="replace"), digest_size=8).digest()
    return {0: GATE, 1: VALIDATION}.get(int.from_bytes(digest) % 10, TRAIN)


@dataclass(frozen=True)
class Dataset:
    folder: Path
    featuriser: Featuriser
    size: int  # The length of the encoder's vectors.
    counts: dict[str, int]
    # A hash of the samples, their weights and the vocabulary. A checkpoint is valid for one fingerprint.
    fingerprint: str
    # The pictures of the training and validation records, and how many samples lost one to a part after their own.
    pictures: frozenset[str]
    withheld: int

    def samples(self, part: str) -> Iterator[Sample]:
        return (sample for sample, _ in _read_samples(self.folder, part))

    def take(self, part: str, indexes: Iterable[int]) -> Records:
        # Not a memory map, whose pages would count as the process's memory.
        kind, data = record_type(self.size, WIDTH, self.featuriser.picture_size), bytearray()
        with (self.folder / f"{part}.rows").open("rb", buffering=0) as file:
            for place in indexes:
                file.seek(int(place) * kind.itemsize)
                data += file.read(kind.itemsize)
        return np.frombuffer(data, kind)

    def batches(self, part: str, limit: int | None = None) -> Iterator[Records]:
        """Yield every record of a part in order, or `limit` evenly spaced ones."""
        count = self.counts[part]
        indexes = np.linspace(0, count - 1, min(count, limit or count)).round().astype(int)
        return (self.take(part, some) for some in chunked(indexes))


def featurise(
    samples: Iterable[Sample],
    embed: Embed,
    folder: Path,
    *,
    replay: Iterable[Sample] = (),
    weight: Callable[[Sample], float] = lambda sample: 1.0,
    previous: Vocabulary | None = None,
    images: Callable[[], ImageReader] | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Write the samples to `folder`, reading each stream once. The `replay` samples are only trained on.

    `embed` should cache its results, since a text may be asked for again. `images` is called only if there is a
    picture to learn from. A picture that occurs in several parts stays only in the last of them, so that no figure
    rests on a picture that was learned.
    """
    folder.mkdir(parents=True, exist_ok=True)
    counts = dict.fromkeys(PARTS, 0)
    vocabulary, words = features.VocabularyBuilder(previous or Vocabulary()), WordCounts()
    pool: dict[str, Tool] = {}
    shown: dict[str, set[str]] = {part: set() for part in PARTS}
    digest = hashlib.sha256(repr(previous).encode(errors="replace"))
    with ExitStack() as stack:
        files = {part: stack.enter_context((folder / f"{part}.jsonl").open("wb")) for part in PARTS}
        parted = chain(((one, part_of(one.group)) for one in samples), ((one, TRAIN) for one in replay))
        for done, (sample, part) in enumerate(parted):
            if done % 1024 == 0:
                progress(done, None, "Reading samples")
            line = _json_line(sample, weight(sample))
            files[part].write(line)
            digest.update(part.encode() + line)
            counts[part] += 1
            shown[part].update(pictures_read(sample))
            if part == TRAIN:
                vocabulary.add(sample)
                words.add(text.read_request(sample).words)
                for tool in sample.tools:
                    if tool.name not in pool and len(pool) < POOL_SIZE:
                        pool[tool.name] = tool
                        words.add(text.read_tool(tool).encoded_words)
    later = {TRAIN: shown[VALIDATION] | shown[GATE], VALIDATION: shown[GATE]}
    reader = images() if images and shown[TRAIN] - later[TRAIN] else None
    featuriser = Featuriser(vocabulary.build(), words.rarity(), images=reader)
    neighbours, random, done, withheld = ToolPool(list(pool.values()), embed), np.random.default_rng(0), 0, 0
    for part in TRAIN, VALIDATION:
        with (folder / f"{part}.rows").open("wb") as file:
            for chunk in chunked(_read_samples(folder, part)):
                progress(done, counts[TRAIN] + counts[VALIDATION], "Encoding samples")
                some = [without_pictures(sample, later[part]) for sample, _ in chunk]
                withheld += sum(new is not old for new, (old, _) in zip(some, chunk, strict=True))
                records = featuriser.records(some, embed, neighbours.stand_ins(some, random), MAX_OFFERED)
                batch = pad_and_join(list(records), WIDTH)
                batch["weight"] = [weight for _, weight in chunk]
                file.write(batch.tobytes())
                done += len(chunk)
    learned = frozenset((shown[TRAIN] | shown[VALIDATION]) - shown[GATE] if reader else ())
    return Dataset(folder, featuriser, neighbours.vectors.shape[1], counts, digest.hexdigest(), learned, withheld)


def _json_line(sample: Sample, weight: float) -> bytes:
    correct = None if sample.correct is None else sorted(sample.correct)
    fields = vars(sample) | {"tools": [vars(tool) for tool in sample.tools], "correct": correct}
    return json.dumps([fields, weight]).encode() + b"\n"


def _read_samples(folder: Path, part: str) -> Iterator[tuple[Sample, float]]:
    with (folder / f"{part}.jsonl").open("rb") as file:
        for fields, weight in map(json.loads, file):
            yield Sample.from_json(fields), weight


class ToolPool:
    """The first POOL_SIZE distinct tools of the training samples, from which stand-ins are drawn."""

    def __init__(self, tools: Sequence[Tool], embed: Embed) -> None:
        self.tools, self.embed = tools, embed
        self.indexes = {tool.name: at for at, tool in enumerate(tools)}
        sentences = [tool_sentence(tool) for tool in tools]
        self.vectors = EmbeddingTable(sentences, embed).of(sentences)

    def stand_ins(self, samples: Sequence[Sample], random: np.random.Generator) -> list[list[Tool]]:
        rights = [[tool_sentence(tool) for tool in one.tools if tool.name in (one.correct or ())] for one in samples]
        table = EmbeddingTable([text for some in rights for text in some], self.embed)
        similarity = table.vectors @ self.vectors.T
        found: list[list[Tool]] = [[] for _ in samples]
        for sample, right, tools in zip(samples, rights, found, strict=True):
            if right:
                near = similarity[table.rows(right)].max(0)
                near[[self.indexes[tool.name] for tool in sample.tools if tool.name in self.indexes]] = 1
                order = np.argsort(-near)[(near >= TWIN_COSINE).sum() :]
                picks = [order[at] for at in NEIGHBOUR_RANKS if at < len(order)]
                picks += list(random.choice(order, min(len(order), STAND_INS - len(picks)), replace=False))
                tools += [self.tools[at] for at in dict.fromkeys(picks)]
        return found


def synthetic_lists(batch: Records, withheld: float, random: np.random.Generator) -> Records:
    """Give the same requests short random lists. Of those that called a tool, the share `withheld` lose it."""
    made, place, right = batch.copy(), batch["place"], batch["right"]
    without = (batch["choice"] == features.CALLS) & (random.random(len(batch)) < withheld)
    cosine, has_parameters = batch["pairs"][..., matching.COSINE], batch["pairs"][..., matching.HAS_PARAMETERS]
    # A stand-in that is more like the query than the right tool may be right too. One that differs from the right
    # tool in having parameters is too easy to spot.
    fair = cosine < np.where(right, cosine, -1).max(1, keepdims=True)
    fair &= has_parameters == (has_parameters * right).max(1, keepdims=True)
    wrong = ((place == features.OFFERED) & ~right) | ((place == features.STAND_IN) & fair)
    kept = right & ~without[:, None]
    turn = np.where(wrong, random.random(place.shape), 2).argsort(1).argsort(1)
    drawn = wrong & (turn < (random.choice(LIST_LENGTHS, len(batch)) - kept.any(1))[:, None])
    made["place"], made["right"] = np.where(kept | drawn, features.OFFERED, features.EMPTY), kept
    made["choice"][without] = features.ANSWERS
    return made
