"""The votes cast between two models, as a file and a project alike give them to the engine."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from annotations.slices import Slicer
from learning.stats.compare import Sample
from learning.stats.criteria import Weighed
from learning.stats.judges.assistance import Assistance, assist
from learning.stats.judges.panel import judge_votes
from learning.stats.votes import UNKNOWN, Bools, Floats, Ints, Votes, omit_escalated, positions
from learning.stats.witnesses import task_shares
from tiebreak.chat import plain_text
from tiebreak.text import PICTURE


class Exchange(NamedTuple):
    """The texts behind a vote."""

    prompt: str
    response_a: str
    response_b: str
    reason: str
    # Positive for A. `a_on_left` is None if it is unknown.
    preference: int
    a_on_left: bool | None

    @classmethod
    def of(
        cls,
        prompt: Sequence[str],
        first: Sequence[str],
        second: Sequence[str],
        vote: Sequence[Any],
        *,
        a_is_first: bool,
    ) -> Self:
        """Turn a vote as it is stored so that A comes first.

        `prompt` is its text and chat, each response its text and calls, and `vote` its preference, flipped and reason.
        """
        (text, chat), (preference, flipped, reason) = prompt, vote
        asked = "\n\n".join(f"{one['role'].title()}: {plain_text(one)}" for one in json.loads(chat)) if chat else text
        sides = (first, second) if a_is_first else (second, first)
        a, b = ("\n".join(filter(None, one)).replace(PICTURE, "[picture]") for one in sides)
        a_on_left = None if flipped is None else bool(flipped != a_is_first)
        return cls(asked, a, b, reason, preference if a_is_first else -preference, a_on_left)


# Given the ids of votes, it returns those that still stand and have texts.
ReadTexts = Callable[[Sequence[int]], dict[int, Exchange]]


@dataclass(frozen=True, eq=False)
class DirectVotes:
    """Each array has an entry for each vote, and a positive preference favours A."""

    # Ascending. `slicer` and `read` know a vote by its id.
    ids: Ints
    votes: Votes
    # The weight of each of an entry's `count` votes, why it has none, and whether a plain count takes it.
    weight: Floats
    omitted: NDArray[np.int8]
    evidence: Bools
    # The names of the annotators that are judge models, and of all in the study.
    judges: Collection[str]
    everyone: Callable[[], Iterable[str]]
    has_categories: bool
    slicer: Slicer
    read: ReadTexts
    # Whether `sample` lets judges' votes correct people's.
    assisted: bool = False

    def on(self, votes: Votes, weighed: Weighed, *, plain: bool) -> Self:
        """Return the same entries as answers to another question."""
        weight = weigh(votes, weighed.weights, weighed.evidence, plain=plain)
        return replace(self, votes=votes, weight=weight, evidence=weighed.evidence, omitted=weighed.omitted)

    def among(self, ids: Collection[int]) -> Self:
        """Return those of the votes that have these ids."""
        at = positions(self.ids, np.sort(np.fromiter(ids, np.int64, len(ids))))
        return self.take(np.unique(at[at != UNKNOWN]))

    def take(self, rows: Ints | Bools) -> Self:
        arrays = {name: getattr(self, name)[rows] for name in ("ids", "weight", "omitted", "evidence")}
        return replace(self, votes=self.votes.take(rows), **arrays)

    def counted(self) -> Self:
        return self.take(self.weight > 0)

    def plainly(self) -> Self:
        """Return the votes as they would count without trust."""
        return replace(self, weight=self.evidence.astype(np.float64))

    def unescalated(self) -> Self:
        """Return the votes with no weight on those that were asked for because judges were unsure."""
        fair, omitted = ~self.votes.escalated(), omit_escalated(self.votes, self.omitted)
        return replace(self, weight=self.weight * fair, evidence=self.evidence & fair, omitted=omitted)

    def judged(self) -> Bools:
        return judge_votes(self.votes, self.omitted)

    def by_judges(self) -> Self:
        """Return the votes with the judges' in the place of people's."""
        judged = self.judged()
        return replace(self, weight=judged.astype(np.float64), evidence=judged, omitted=self.omitted * ~judged)

    def mass(self) -> Floats:
        """Return each entry's whole weight. A ranking with several responses of the two models has one vote's."""
        return self.weight * self.votes.count * task_shares(self.votes, self.weight > 0)

    def assistance(self) -> Assistance:
        # As one pair with A first, whichever way round each comparison is stored.
        size = len(self.ids)
        votes = replace(
            self.votes, model_a=np.zeros(size, np.int64), model_b=np.ones(size, np.int64), models=("a", "b")
        )
        return assist(votes, votes.hard_labels(), self.mass(), self.omitted)

    def sample(self) -> Sample:
        sample = Sample.of(
            self.votes.conversation, self.votes.hard_labels(), self.weight, self.votes.count, self.votes.cluster
        )
        if not (self.assisted and sample.prompts):
            return sample
        found = self.assistance()
        return replace(sample, correction=found.shift.sum() / self.mass().sum(), gain=found.use["gain"])


def weigh(votes: Votes, trust: Floats, evidence: Bools, *, plain: bool) -> Floats:
    """Return the weight of one vote of each entry: trust times confidence, or with `plain` 1 for all evidence."""
    return evidence.astype(np.float64) if plain else votes.trusted_counts(trust) / votes.count
