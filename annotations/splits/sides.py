"""Splitting an export's prompts into a training and a test set, and keeping each on its side in later exports."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Protocol

from annotations.splits.hashes import chat_json, prompt_hash, random_position, split_hash, stored_chat_json
from annotations.splits.models import EarlyPrompt, Side
from tiebreak.chat import Message, pictures_in
from tiebreak.db import bulk, locks
from tiebreak.erasure.texts import Hit
from tiebreak.projects.models import Project

# A test set is far from its size if it misses by more than this share of it, and by a row or more.
FAR = 0.1
FEW_PROMPTS = 5
# A test set this near its size, as a share of it, is not worth a less random choice of prompts.
NEAR_ENOUGH = 0.02
# An erased prompt's position is rounded to this many steps, since in full it would be a hash of the text.
SHARE_STEPS = 1000


class Row(Protocol):
    """What a split needs to know of an exported row. One without a prompt is split by chance, and not recorded."""

    @property
    def chat(self) -> list[Message]: ...
    @property
    def has_prompt(self) -> bool: ...


class Split:
    """The sides of one export's rows. Making one stores them only if `remember` is set."""

    def __init__(
        self, project: Project, rows: Iterable[Row], *, share: float, seed: int, fresh: bool, remember: bool
    ) -> None:
        self.project, self.share, self.seed, self.fresh = project, share, seed, fresh
        self.number = split_hash(seed, fresh=fresh)
        # By prompt: its rows, and its position in the seed's order.
        self.sizes: Counter[int] = Counter()
        self.positions: dict[int, float] = {}
        self.pictures: dict[int, list[str]] = {}
        # The rows and the prompts of each side, by whether it is the test set.
        self.rows: Counter[bool] = Counter()
        self.prompts: Counter[bool] = Counter()
        # How many prompts got their side from an earlier export, from release 0.1.0, and from this one unrecorded.
        self.kept = self.early = self.provisional = 0
        self._count(rows)
        with locks.exclusive(f"split-{project.pk}") if remember else nullcontext():
            self.is_test = dict(self._stored())
            marked = dict(self._early())
            early = {prompt: is_test for prompt, is_test in marked.items() if prompt not in self.is_test}
            self.kept, self.early = len(self.is_test), len(marked)
            self.is_test |= early
            drawn = self._draw()
            self.is_test |= drawn
            if remember:
                self._store(early | drawn)
            else:
                self.provisional = len(drawn)

    def side(self, row: Row) -> str | None:
        """Return "train" or "test", or None for a prompt that has come since the split was made."""
        turns = chat_json(row.chat)
        is_test = self.is_test.get(prompt_hash(turns)) if row.has_prompt else self._by_hash(turns)
        return None if is_test is None else "test" if is_test else "train"

    @property
    def summary(self) -> str:
        test, total = self.rows[True], self.rows.total()
        said = f"The test set has {test:,} of {total:,} rows ({test / (total or 1):.1%})"
        return f"{said}, and {self.prompts[True]:,} of {self.prompts.total():,} prompts." if self.sizes else f"{said}."

    def warnings(self) -> Iterator[str]:
        wanted = self.share * self.rows.total()
        if abs(self.rows[True] - wanted) >= max(1, FAR * wanted):
            yield f"The test set cannot come closer to {self.share * 100:g}% of the rows: {self._obstacle()}"
        if self.sizes and self.prompts[True] < FEW_PROMPTS:
            yield f"The test set has too few prompts to stand for the rest: {self.prompts[True]}."
        tested, trained = (
            {key for prompt, shown in self.pictures.items() if self.is_test[prompt] == side for key in shown}
            for side in (True, False)
        )
        if shared := len(tested & trained):
            yield f"Of the test set's {len(tested):,} pictures, {shared:,} are in the training set too."
        if self.provisional:
            yield (
                f"This export changes nothing, so {self.provisional:,} prompts may yet change sides. "
                "They stay once a curator has written this split."
            )

    def _obstacle(self) -> str:
        if not self.sizes:
            return "votes without a prompt are split by chance."
        if self.early:
            return (
                f"{self.early:,} prompts keep the sides that release 0.1.0 gave them. "
                "If no model was trained or tested on its splits, give --fresh-split from now on."
            )
        if self.kept:
            return f"a prompt's rows stay together, and {self.kept:,} prompts keep their sides from earlier exports."
        return f"a prompt's rows stay together, and there are too few prompts: {len(self.sizes):,}."

    def _count(self, rows: Iterable[Row]) -> None:
        for row in rows:
            turns = chat_json(row.chat)
            if not row.has_prompt:
                self.rows[self._by_hash(turns)] += 1
                continue
            if (prompt := prompt_hash(turns)) not in self.positions:
                self.positions[prompt] = random_position(turns, self.seed)
                if shown := pictures_in(row.chat):
                    self.pictures[prompt] = shown
            self.sizes[prompt] += 1

    def _by_hash(self, turns: str) -> bool:
        return random_position(turns, self.seed) < self.share

    def _stored(self) -> Iterator[tuple[int, bool]]:
        sides = Side.objects.filter(project=self.project, split=self.number)
        # The test set comes last, so that it wins where an erasure has made two prompts one.
        for binding in (
            sides.filter(is_test=False, share__gte=self.share),
            sides.filter(is_test=True, share__lte=self.share),
        ):
            for page in bulk.pages(binding, "prompt", "is_test"):
                yield from ((prompt, is_test) for _, prompt, is_test in page if prompt in self.sizes)

    def _early(self) -> Iterator[tuple[int, bool]]:
        """Yield the sides that release 0.1.0 gave by hash alone."""
        if self.fresh:
            return
        for page in bulk.pages(EarlyPrompt.objects.filter(project=self.project), "prompt"):
            yield from ((prompt, self.positions[prompt] < self.share) for _, prompt in page if prompt in self.sizes)

    def _draw(self) -> dict[int, bool]:
        """Give sides to the prompts that have none, so that the test set comes as near its share as it can."""
        self._tally(self.is_test)
        free = sorted(self.sizes.keys() - self.is_test.keys(), key=self._place)
        sizes = [self.sizes[prompt] for prompt in free]
        wanted = self.share * (self.rows.total() + sum(sizes)) - self.rows[True]
        held = hold_out(sizes, wanted, needs_test=not self.rows[True], needs_train=not self.rows[False])
        drawn = {prompt: index in held for index, prompt in enumerate(free)}
        self._tally(drawn)
        return drawn

    def _place(self, prompt: int) -> tuple[float, float]:
        """Order the prompts so that those about one picture are neighbours, and few pictures fall on both sides."""
        own, shown = self.positions[prompt], self.pictures.get(prompt)
        return random_position(shown[0], self.seed) if shown else own, own

    def _tally(self, sides: Mapping[int, bool]) -> None:
        for prompt, is_test in sides.items():
            self.rows[is_test] += self.sizes[prompt]
            self.prompts[is_test] += 1

    def _store(self, sides: Mapping[int, bool]) -> None:
        for chunk in bulk.chunks(sides.items()):
            with bulk.short_write():
                shared = {"project": self.project, "split": self.number, "share": self.share}
                bulk.insert(Side, ("prompt", "is_test"), chunk, **shared)


def hold_out(sizes: Sequence[int], wanted: float, *, needs_test: bool, needs_train: bool) -> set[int]:
    """Return the indexes of the prompts to hold out, given each one's number of rows in a random order.

    Each prompt is taken in turn if it fits. Then single prompts are added, put back or exchanged while that comes
    closer. `needs_test` and `needs_train` say that a side has no prompt yet, so that it must get one if it can.
    """
    held, missing = set(), wanted
    for index, size in enumerate(sizes):
        if size <= missing:
            held.add(index)
            missing -= size
    while abs(missing) > NEAR_ENOUGH * wanted and (move := _best_exchange(sizes, held, missing)):
        missing += sum(sizes[index] if index in held else -sizes[index] for index in move)
        held ^= move
    if len(sizes) >= needs_test + needs_train and sizes:
        smallest = min(range(len(sizes)), key=sizes.__getitem__)
        if (needs_test and not held) or (needs_train and len(held) == len(sizes)):
            held ^= {smallest}
    return held


def _best_exchange(sizes: Sequence[int], held: set[int], missing: float) -> set[int]:
    """Return up to one prompt from each side whose swap comes closest, or none if no swap comes closer."""
    # One prompt stands for all of its size, and the size 0 for no prompt.
    entering: dict[int, set[int]] = {0: set()}
    leaving: dict[int, set[int]] = {0: set()}
    for index, size in enumerate(sizes):
        (leaving if index in held else entering).setdefault(size, {index})
    exchanges = ((more, less) for less in leaving for more in entering)
    more, less = min(exchanges, key=lambda exchange: abs(missing - (exchange[0] - exchange[1])))
    return entering[more] | leaving[less]


def follow_erasure(project: Project, hits: Iterable[Hit], *, keep_rows: bool) -> None:
    """Keep a rewritten prompt on its side, and leave no hash of an erased one. The caller is in a transaction."""
    renamed: dict[int, int] = {}
    positions: dict[int, float] = {}
    for hit in hits:
        # Prompts and feedback events both hold a prompt as a text beside its chat.
        text = "text" if "text" in hit.row else "prompt"
        if "chat" in hit.place.content and not hit.changes.keys().isdisjoint((text, "chat")):
            old, new = (stored_chat_json(row[text], row["chat"]) for row in (hit.row, hit.row | hit.changes))
            renamed[prompt_hash(old)], positions[prompt_hash(old)] = prompt_hash(new), random_position(old, seed=0)
    for chunk in bulk.chunks(renamed):
        among = {"project": project, "prompt__in": bulk.listed(chunk)}
        sides, early = Side.objects.filter(**among), EarlyPrompt.objects.filter(**among)
        if keep_rows:
            prompts = early.values_list("prompt", flat=True)
            _record_early_sides(project, {prompt: positions[prompt] for prompt in prompts})
            bulk.update(Side, ["prompt"], [(renamed[prompt], pk) for pk, prompt in sides.values_list("pk", "prompt")])
        else:
            bulk.delete(sides)
        bulk.delete(early)


def _record_early_sides(project: Project, positions: dict[int, float]) -> None:
    """Record the sides that early prompts have under the default seed, since those follow from the old text."""
    sides = [
        (prompt, (math.floor(position * SHARE_STEPS) + is_test) / SHARE_STEPS, is_test)
        for prompt, position in positions.items()
        for is_test in (False, True)
    ]
    bulk.insert(Side, ("prompt", "share", "is_test"), sides, project=project, split=split_hash(seed=0, fresh=False))
