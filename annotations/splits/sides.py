"""Gives each prompt of an export its side, and remembers it for later exports."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext

from annotations.formats.exporting.selection import Item, Selection, as_chat
from annotations.splits.balance import hold_out
from annotations.splits.hashes import place_of, prompt_hash, spelled_messages, split_hash
from annotations.splits.models import EarlyPrompt, Side
from tiebreak import bulk, locks
from tiebreak.projects.models import Project

# A test set is far from its size if it misses by more than this share of it, and by a row or more.
FAR = 0.1
FEW_PROMPTS = 5


class Split:
    """The sides of one export's rows. Unless it is to `remember`, making one changes nothing."""

    def __init__(self, project: Project, selection: Selection, items: Iterable[Item], *, remember: bool) -> None:
        self.project, self.selection, self.share = project, selection, selection.test_share or 0
        self.number = split_hash(selection.seed, fresh=selection.fresh_split)
        # By prompt: its rows, and its place in the seed's order.
        self.sizes: Counter[int] = Counter()
        self.places: dict[int, float] = {}
        # The rows and the prompts of each side, by whether it is the test set.
        self.rows: Counter[bool] = Counter()
        self.prompts: Counter[bool] = Counter()
        # The prompts whose side was settled by an earlier export, by release 0.1.0, and by nothing that lasts.
        self.kept = self.early = self.provisional = 0
        self._count(items)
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

    def side(self, item: Item) -> str | None:
        """Return "train" or "test", or None for a prompt that has come since the split was made."""
        turns = _turns(item)
        is_test = self.is_test.get(prompt_hash(turns)) if item.has_prompt else self._by_hash(turns)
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

    def _count(self, items: Iterable[Item]) -> None:
        for item in items:
            turns = _turns(item)
            if not item.has_prompt:
                self.rows[self._by_hash(turns)] += 1
                continue
            if (prompt := prompt_hash(turns)) not in self.places:
                self.places[prompt] = place_of(turns, self.selection.seed)
            self.sizes[prompt] += 1

    def _by_hash(self, turns: str) -> bool:
        return place_of(turns, self.selection.seed) < self.share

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
        if self.selection.fresh_split:
            return
        for page in bulk.pages(EarlyPrompt.objects.filter(project=self.project), "prompt"):
            yield from ((prompt, self.places[prompt] < self.share) for _, prompt in page if prompt in self.sizes)

    def _draw(self) -> dict[int, bool]:
        """Give sides to the prompts that have none, so that they make up what the others lack."""
        self._tally(self.is_test)
        free = sorted(self.sizes.keys() - self.is_test.keys(), key=self.places.__getitem__)
        sizes = [self.sizes[prompt] for prompt in free]
        wanted = self.share * (self.rows.total() + sum(sizes)) - self.rows[True]
        held = hold_out(sizes, wanted, needs_test=not self.rows[True], needs_train=not self.rows[False])
        drawn = {prompt: place in held for place, prompt in enumerate(free)}
        self._tally(drawn)
        return drawn

    def _tally(self, sides: Mapping[int, bool]) -> None:
        for prompt, is_test in sides.items():
            self.rows[is_test] += self.sizes[prompt]
            self.prompts[is_test] += 1

    def _store(self, sides: Mapping[int, bool]) -> None:
        for chunk in bulk.chunks(sides.items()):
            with bulk.short_write():
                shared = {"project": self.project, "split": self.number, "share": self.share}
                bulk.insert(Side, ("prompt", "is_test"), chunk, **shared)


def _turns(item: Item) -> str:
    return spelled_messages(as_chat(item.prompt))
