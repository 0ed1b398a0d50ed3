"""Simulated people and judge models on the comparisons of `new` and `old`."""

import random

from support.two_models import duel

JUDGE = {"annotator": "judge", "annotator_kind": "model"}


def truth_of(number):
    """New's share on a prompt. It wins 60% of them."""
    return int(random.Random(number).random() < 0.6)


def is_easy(number):
    return random.Random(-number).random() < 0.7


def judge_votes(numbers, **fields):
    """The judge is right on the easy ones. On the others it calls a tie, or flatters `new`."""
    return [duel(one, truth_of(one) if is_easy(one) else (0.5, 1)[one % 7 == 0], **JUDGE | fields) for one in numbers]


def peoples_votes(numbers, **fields):
    return [duel(one, truth_of(one), **fields) for one in numbers]
