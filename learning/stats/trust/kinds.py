"""The kinds of voter. Each is a few tables of P(answer | truth), where both are 0 (A), 1 (neither) or 2 (B)."""

from itertools import product

import numpy as np
from scipy.special import softmax

from learning.stats.votes import UNKNOWN, Floats, Ints, Votes

KINDS = ("honest", "random", "always_left", "always_right", "always_tie", "inverted")
HONEST, RANDOM = 0, 1
# Fixed, not fitted: in a bad crowd, fitted shares would make every newcomer a suspect.
KIND_SHARES = np.array([0.85, 0.06, 0.02, 0.02, 0.02, 0.03])
SKILLS = (1.0, 1.7, 2.6)
# Log-odds added to a tie. Honest and random voters share them, so that liking ties proves nothing.
TIE_HABITS = (-4.0, -1.5, 0.0, 1.0)
# How far each answer is from each truth. The wrong side is less than twice as far as a tie, since people slip.
DISTANCE = np.array([[0, 1, 1.6], [1, 0, 1], [1.6, 1, 0]])
SIDES = np.array([1.0, 0.0, -1.0])
CASES = 9


def _tables() -> tuple[Floats, Ints]:
    tie = np.array([0.0, 1.0, 0.0])
    honest = [softmax(habit * tie - skill * DISTANCE, axis=1) for skill, habit in product(SKILLS, TIE_HABITS)]
    left = [np.array([0.98, 0.01, 0.01]), np.array([0.87, 0.07, 0.06]), np.array([0.65, 0.33, 0.02])]
    by_kind = [
        honest,
        [softmax(habit * tie) for habit in TIE_HABITS],
        left,
        [table[::-1] for table in left],
        [np.array([0.01, 0.98, 0.01]), np.array([0.05, 0.9, 0.05])],
        [table[::-1] for table in honest],
    ]
    tables = np.array([np.broadcast_to(table, (3, 3)) for kind in by_kind for table in kind])
    return tables, np.repeat(np.arange(len(KINDS)), [len(kind) for kind in by_kind])


# (tables, truth, answer) with A on the left, and the kind of each table.
TABLES, KIND_OF_TABLE = _tables()
# (tables, truth, CASES): the three answers with A on the left, with B on the left, and with the side unknown.
LIKELIHOOD = np.concatenate([TABLES, TABLES[:, ::-1, ::-1], (TABLES + TABLES[:, ::-1, ::-1]) / 2], axis=2)


def cases(votes: Votes) -> Ints:
    """Each vote's column in `LIKELIHOOD`."""
    return np.asarray(votes.answers() + 3 * np.where(votes.flipped == UNKNOWN, 2, votes.flipped), np.int64)
