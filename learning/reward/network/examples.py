"""Votes pooled into one example per prompt and pair of texts, their split, and how well scores predict them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from learning.reward.network.features import Reply
from learning.stats.votes import RULING, Bools, Floats, Ints, Votes, sum_by

HELD_OUT_ONE_IN = 5
# More votes make a label surer, but say no more about other texts.
MAX_WEIGHT = 5.0
ROUNDING = 1e-9
DECIMALS = 6


@dataclass(frozen=True, eq=False)
class Examples:
    replies: Sequence[Reply]
    # One entry per example. `a` and `b` are places in `replies`.
    a: Ints
    b: Ints
    prompt: Ints  # a hash of the prompt's content
    label: Floats  # A's share of the votes
    weight: Floats
    decisive: Bools  # one side leads, and less than half the weight is on a tie

    def __len__(self) -> int:
        return len(self.a)

    def take(self, mask: Bools) -> Self:
        """Some of the examples, over the same replies."""
        return replace(self, **{field.name: getattr(self, field.name)[mask] for field in fields(self)[1:]})

    def trimmed(self) -> Self:
        """Without the replies that no example uses."""
        used, place = np.unique(np.concatenate([self.a, self.b]), return_inverse=True)
        return replace(self, replies=[self.replies[at] for at in used], a=place[: len(self)], b=place[len(self) :])

    def leads(self, scores: Floats) -> Floats:
        return scores[self.a] - scores[self.b]

    def held_out(self) -> Bools:
        """From the prompt alone, so a prompt that is held out today was held out from every earlier version."""
        return np.asarray(self.prompt % HELD_OUT_ONE_IN == 0)


def prompt_hash(text: str) -> int:
    """Never change it: the gate counts on every version having held out the same prompts."""
    return int(hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()[:15], 16)


def pool(replies: Sequence[Reply], votes: Votes, weight: Floats) -> tuple[Examples, Ints, Ints]:
    """Also each vote's example, and 1 if its A is that example's A, else -1. A ruling outranks its whole pool.

    The votes' responses are places in `replies` and differ, their prompts are hashes, and each weight is above 0.
    """
    a, b = np.minimum(votes.response_a, votes.response_b), np.maximum(votes.response_a, votes.response_b)
    _, first, example = np.unique(a * len(replies) + b, return_index=True, return_inverse=True)
    facing, size = np.where(votes.response_a == a, 1, -1), len(first)
    ruling = votes.purpose == RULING
    weight = np.where(sum_by(example, ruling, size)[example] > 0, ruling * MAX_WEIGHT, weight)
    total = sum_by(example, weight, size)
    lean = sum_by(example, weight * (votes.soft_labels() - 0.5) * facing, size) / total
    tied = sum_by(example, weight * (votes.preference == 0), size) / total
    decisive = (np.abs(lean) > ROUNDING) & (tied < 0.5 - ROUNDING)
    capped = np.minimum(total, MAX_WEIGHT)
    return Examples(replies, a[first], b[first], votes.prompt[first], lean + 0.5, capped, decisive), example, facing


def losses(examples: Examples, leads: Floats) -> Floats:
    """Each example's Bradley-Terry cross-entropy: ln(1 + e^lead) - label·lead."""
    return np.asarray(np.logaddexp(0, leads) - examples.label * leads)


def accuracy(examples: Examples, leads: Floats) -> float | None:
    """On the decisive examples, if there are any. Equal scores earn a half."""
    right = (np.sign(leads.round(DECIMALS) * (examples.label - 0.5)) + 1) / 2
    return round(float(right[examples.decisive].mean()), DECIMALS) if examples.decisive.any() else None


def measure(examples: Examples, leads: Floats) -> dict[str, Any]:
    lengths = np.array([len(response) for _, response in examples.replies], np.float64)
    loss = np.average(losses(examples, leads), weights=examples.weight) if len(examples) else None
    return {
        "accuracy": accuracy(examples, leads),
        "log_loss": None if loss is None else round(float(loss), DECIMALS),
        "longer_wins": accuracy(examples, examples.leads(lengths)),
        "comparisons": len(examples),
        "decisive": int(examples.decisive.sum()),
        "prompts": len(np.unique(examples.prompt)),
    }


def win_chance(leads: Floats | float) -> Floats:
    return np.asarray((1 + np.tanh(leads / 2)) / 2)
