"""The votes of a study as arrays, which every model reads, and the reasons why a result leaves a vote out."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from annotations.votes import FULL_CONFIDENCE, PURPOSES, REACHES, STRONGEST, Omission

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

UNKNOWN = -1
VOTE, GOLD, QUALIFICATION, REPEAT, RULING, CRITERIA = range(len(PURPOSES))
RANDOM, SELECTION, ESCALATION = range(len(REACHES))
# Why a vote is left out of a result, and what would bring it back. The first reason that holds is the one given.
OMISSION_REASONS = {
    "judge": (
        "by judge models",
        "To rank or compare with them, give --with-judges. For training labels, set settle_agreement.",
    ),
    "excluded": ("by excluded annotators", "To count them, reinstate their annotators."),
    "escalated": (
        "on comparisons that judges passed on to people",
        "They are no fair sample. To count them, have people vote on the settled comparisons too.",
    ),
    "gold": ("on gold comparisons", "To count them, retire the gold."),
    "ruled": ("replaced by a ruling", "A plain ranking counts them."),
    "swarm": ("by a swarm of accounts", "To count them, trust their annotators, or rank plainly (--plain)."),
    "distrusted": ("by annotators of weight 0", "To count them, trust their annotators, or rank plainly (--plain)."),
    "too_quick": ("cast too quickly", "To count them, lower the setting min_seconds (for rank, --min-seconds)."),
    "low_class": ("of too low a class", "To count them, lower the setting train_on, or rank plainly (--plain)."),
    "no_confidence": ("with a confidence of 0", "A plain ranking (--plain) counts them."),
    "no_rivals": ("not between two different named models", "Give model_a and model_b when you import."),
}
OMISSION_CODES = {reason: code for code, reason in enumerate(OMISSION_REASONS, 1)}


@dataclass(frozen=True, eq=False)
class Votes:
    """Each array has one entry per vote, with A and B in the order of its comparison.

    Prompts, responses, models and so on are numbered from 0, so that their numbers index arrays. Some may not occur.
    """

    comparison: Ints
    prompt: Ints  # UNKNOWN in a log that does not say
    response_a: Ints
    response_b: Ints
    model_a: Ints  # into `models`; UNKNOWN if unnamed
    model_b: Ints
    annotator: Ints  # into `annotators`; UNKNOWN if anonymous
    cluster: Ints  # shared by the votes of one ranking, and UNKNOWN for any other. See `learning.stats.witnesses`.
    category: Ints  # into `categories`; UNKNOWN if there is none
    preference: NDArray[np.int8]  # -3 to 3, positive for A; a bare winner is 3 or -3
    graded: Bools  # the voter chose a strength
    both_bad: Bools
    flipped: NDArray[np.int8]  # 1 if B was on the left, 0 if A was, or UNKNOWN
    count: Ints  # how many identical votes the entry stands for
    confidence: Floats  # NaN if missing, like the next four
    length_a: Floats  # in characters
    length_b: Floats
    seconds: Floats
    time: Floats  # seconds since 1970
    purpose: NDArray[np.int8]  # into PURPOSES
    truth: NDArray[np.int8]  # on gold, the correct answer, coded as in `answers`; else UNKNOWN
    unexplained: Bools  # a required reason is missing

    models: tuple[str, ...] = ()
    annotators: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    # Set by `join_turns`, if any prompts are turns of one question.
    joined_prompt: Ints | None = None
    # Into REACHES, or UNKNOWN for a vote that does not say. None if no vote does.
    reached_by: Ints | None = None
    # Wins that are added to A's whatever the vote's weight. See `learning.stats.judges.assistance`.
    shift: Floats | None = None

    @classmethod
    def of(cls, preference: ArrayLike, **given: Any) -> Self:
        """Build votes from the given columns. The rest is unknown, and each vote is on a comparison of its own."""
        size = np.size(preference)
        own = np.arange(size)
        columns: dict[str, tuple[type, Any]] = {
            "preference": (np.int8, preference),
            "comparison": (np.int64, own),
            "response_a": (np.int64, 2 * own),
            "response_b": (np.int64, 2 * own + 1),
            "purpose": (np.int8, VOTE),
            **dict.fromkeys(("flipped", "truth"), (np.int8, UNKNOWN)),
            "count": (np.int64, 1),
            **dict.fromkeys(("prompt", "model_a", "model_b", "annotator", "cluster", "category"), (np.int64, UNKNOWN)),
            **dict.fromkeys(("graded", "both_bad", "unexplained"), (np.bool_, False)),
            **dict.fromkeys(("confidence", "length_a", "length_b", "seconds", "time"), (np.float64, np.nan)),
        }
        for name, (dtype, default) in columns.items():
            given[name] = np.broadcast_to(np.asarray(given.get(name, default), dtype), size)
        return cls(**given)

    def __len__(self) -> int:
        return len(self.preference)

    @cached_property
    def has_rankings(self) -> bool:
        return bool(self.cluster.max(initial=UNKNOWN) != UNKNOWN)

    @property
    def conversation(self) -> Ints:
        """Return the unit of evidence for intervals: `prompt`, with one number for all the turns of a question."""
        return self.prompt if self.joined_prompt is None else self.joined_prompt

    def take(self, mask: Bools | Ints) -> Self:
        """Return some of the votes, by mask or by position. Numbers and names stay as they are."""
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        chosen: dict[str, Any] = {name: value[mask] for name, value in values if isinstance(value, np.ndarray)}
        return replace(self, **chosen)

    def at_random(self) -> Bools:
        """Tell which votes are taken for a uniform random sample."""
        return np.ones(len(self), np.bool_) if self.reached_by is None else self.reached_by <= RANDOM

    def escalated(self) -> Bools:
        """Tell which votes were asked for because judges were unsure, and the rulings that take their place."""
        if self.reached_by is None or not (sent := self.reached_by == ESCALATION).any():
            return np.zeros(len(self), np.bool_)
        return np.asarray(sent | (self.purpose == RULING) & np.isin(self.comparison, self.comparison[sent]))

    def answers(self) -> Ints:
        """Return 0 where A won, 1 where neither did and 2 where B did."""
        return 1 - np.sign(self.preference).astype(np.int64)

    def left_signs(self) -> Floats:
        """Return 1 where A was shown on the left, -1 where B was, and 0 where that is unknown."""
        return np.select([self.flipped == 0, self.flipped == 1], [1.0, -1.0], 0)

    def in_category(self, name: str) -> Bools:
        if name not in self.categories:
            return np.zeros(len(self), np.bool_)
        return np.equal(self.category, self.categories.index(name))

    def soft_labels(self) -> Floats:
        """Return A's share of each vote: (preference/3 + 1)/2."""
        return (self.preference.astype(np.float64) / STRONGEST + 1) / 2

    def hard_labels(self) -> Floats:
        """Return 1 where A won, 0 where B did, and a half where neither did."""
        return (np.sign(self.preference).astype(np.float64) + 1) / 2

    def weighted_counts(self, weights: Floats | None) -> Floats:
        counts = self.count.astype(np.float64)
        return counts if weights is None else counts * weights

    def trusted_counts(self, trust: Floats | None) -> Floats:
        """Return each entry's count times trust times confidence. A high or missing confidence counts as 1."""
        return self.weighted_counts(trust) * np.fmin(self.confidence / FULL_CONFIDENCE, 1)


def join_turns(
    votes: Votes, ids: Ints, given_ids: Mapping[int, str], turns_of: Callable[[list[int]], Mapping[str, Iterable[int]]]
) -> Votes:
    """Return the votes with the turns of each question as one `conversation`, since their votes move together.

    `given_ids` holds prompts' own ids. That of a turn is QUESTION/TURN, but other ids have a slash too. So `turns_of`
    is given the `ids` of one vote on each such prompt, and groups at least those by their prompt's number of turns.
    """
    endings = {number: given.rpartition("/") for number, given in given_ids.items() if "/" in given}
    if not endings:
        return votes
    prompts, first, place = np.unique(votes.prompt, return_index=True, return_inverse=True)
    asked = {int(ids[first[at]]): at for at, prompt in enumerate(prompts.tolist()) if prompt in endings}
    joined, questions = prompts.copy(), dict[str, int]()
    for turn, found in turns_of(list(asked)).items():
        for at in (asked[vote] for vote in found if vote in asked):
            question, _, ending = endings[prompts[at]]
            if ending == turn:
                joined[at] = questions.setdefault(question, prompts[at])
    return replace(votes, joined_prompt=joined[place])


def positions(ids: Ints, wanted: Ints | Floats) -> Ints:
    """Return the index of each of `wanted` in the ascending `ids`, or UNKNOWN."""
    place = np.searchsorted(ids, wanted)
    return np.where(np.append(ids, UNKNOWN)[place] == wanted, place, UNKNOWN)


def sum_by(group: Ints, values: ArrayLike, size: int) -> Floats:
    """Return the total of `values` in each group, for at least `size` groups."""
    return np.bincount(group, np.asarray(values, np.float64), size).astype(np.float64, copy=False)


def group_totals(group: Ints, values: ArrayLike) -> Floats:
    """Return for each entry the total of `values` in its group."""
    return sum_by(group, values, 0)[group]


def are_rivals(model_a: Ints, model_b: Ints) -> Bools:
    """Tell which votes are between two different named models. No other vote can rank models."""
    return np.asarray((model_a != UNKNOWN) & (model_b != UNKNOWN) & (model_a != model_b))


def omission_codes(votes: Votes, **holds: Bools) -> NDArray[np.int8]:
    """Return for each vote the code of the first reason that holds, or 0. Checks and rulings have none."""
    codes = np.select(list(holds.values()), [OMISSION_CODES[reason] for reason in holds], 0)
    return np.asarray(codes * (votes.purpose == VOTE), np.int8)


def omit_escalated(votes: Votes, omitted: NDArray[np.int8]) -> NDArray[np.int8]:
    """Add the reason that holds only where models are ranked or compared."""
    sent = votes.escalated() & (votes.purpose == VOTE) & ((omitted == 0) | (omitted > OMISSION_CODES["escalated"]))
    return np.where(sent, OMISSION_CODES["escalated"], omitted).astype(np.int8)


def plain_omissions(omitted: NDArray[np.int8]) -> NDArray[np.int8]:
    """Keep only the reasons that hold for a plain count too, which are those up to gold."""
    return np.asarray(omitted * (omitted <= OMISSION_CODES["gold"]), np.int8)


def count_omissions(votes: Votes, omitted: NDArray[np.int8]) -> list[Omission]:
    """Return each reason that left votes out, the commonest first."""
    counts = sum_by(omitted.astype(np.int64), votes.count, len(OMISSION_REASONS) + 1)[1:].astype(int).tolist()
    found = [
        Omission(reason=reason, votes=count, why=why, remedy=remedy)
        for (reason, (why, remedy)), count in zip(OMISSION_REASONS.items(), counts, strict=True)
    ]
    return sorted((one for one in found if one["votes"]), key=lambda one: -one["votes"])
