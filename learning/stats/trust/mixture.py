"""Fits each annotator's kind together with each comparison's true answer, by EM.

An annotator's evidence for a table is Π Σ_truth belief(truth)·P(answer | truth) over their votes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax

from learning.stats.trust import kinds
from learning.stats.trust.beliefs import Beliefs, Others
from learning.stats.votes import UNKNOWN, Bools, Floats, Ints, Votes

MAX_ROUNDS = 30
# Scores are refitted in each of the first rounds, and then once in this many: they move little once the worst are out.
EARLY_ROUNDS = 4
TOLERANCE = 2e-3
BLOCK = 20_000
IS_HONEST = kinds.KIND_OF_TABLE == kinds.HONEST


@dataclass(frozen=True, eq=False)
class Mixture:
    kinds: Floats  # (annotators, KINDS): the probability of each kind
    expected: Floats  # (votes,): the mean side, from -1 (B) to 1 (A), that other honest voters would pick


def fit_mixture(
    votes: Votes, others: Others, heard: Bools, fixed: Floats, each_round: Callable[[int], None] = lambda _: None
) -> Mixture:
    """`heard` and `fixed` are (annotators,). Everyone is judged, but only those heard count as witnesses.
    Where `fixed` is not NaN, it is a curator's word on how far that witness is honest.
    """
    # Anonymous votes share the last row, which UNKNOWN indexes, and are taken to be honest.
    heard, fixed = np.append(heard, True), np.append(fixed, 1.0)
    case = kinds.cases(votes)
    beliefs, blocks = Beliefs(votes, heard[votes.annotator], others), _blocks(votes, case)
    crowd = heard & np.isin(np.arange(len(heard)), votes.annotator)
    prior = (kinds.KIND_SHARES / np.bincount(kinds.KIND_OF_TABLE))[kinds.KIND_OF_TABLE]
    acting = np.tile(prior, (len(heard), 1))
    slot = votes.annotator % len(heard) * kinds.CASES + case
    for number in range(MAX_ROUNDS):
        each_round(number)
        witnesses = _overruled(acting, prior, fixed)
        if number < EARLY_ROUNDS or number % EARLY_ROUNDS == 0:
            beliefs.refit_scores(witnesses[:, IS_HONEST].sum(axis=1)[votes.annotator])
        answers = np.log(np.einsum("pt,tzc->zpc", witnesses, kinds.LIKELIHOOD)).reshape(3, -1)
        belief = beliefs.update(answers.take(slot, axis=1))
        evidence = np.tile(np.log(prior), (len(heard), 1))
        for one, rows, owners, counts in blocks:
            evidence[owners] += counts @ np.log(belief.take(rows, axis=1).T @ kinds.LIKELIHOOD[:, :, one].T)
        posterior = softmax(evidence, axis=1)
        # How skilled and tie-prone honest voters are differs from crowd to crowd, so that much is fitted.
        mix = posterior[crowd][:, IS_HONEST].sum(axis=0) + 1
        prior[IS_HONEST] = kinds.KIND_SHARES[kinds.HONEST] * mix / mix.sum()
        change = np.abs((posterior - acting)[crowd][:, IS_HONEST].sum(axis=1)).max(initial=0)
        if number >= EARLY_ROUNDS and change < TOLERANCE:
            break
        # Half steps, or two voters who meet only each other would swap verdicts for ever.
        acting = posterior if number < EARLY_ROUNDS - 1 else (posterior + acting) / 2
    typical = np.einsum("t,tza,a->z", mix / mix.sum(), kinds.TABLES[IS_HONEST], kinds.SIDES)
    return Mixture(posterior[:-1] @ np.eye(len(kinds.KINDS))[kinds.KIND_OF_TABLE], typical @ belief)


def _overruled(posterior: Floats, prior: Floats, fixed: Floats) -> Floats:
    """A witness with a fixed weight acts as that share of an honest voter, and as a random one for the rest."""
    honest, random = (prior * (kind == kinds.KIND_OF_TABLE) for kind in (kinds.HONEST, kinds.RANDOM))
    share = fixed[:, None]
    return np.where(np.isnan(share), posterior, share * honest / honest.sum() + (1 - share) * random / random.sum())


def _blocks(votes: Votes, case: Ints) -> list[tuple[int, Ints, Ints, sparse.csr_array]]:
    """Named votes in cache-sized runs of one case: the case, the votes, their annotators, and who cast which."""
    blocks = []
    for one in range(kinds.CASES):
        run = np.flatnonzero((case == one) & (votes.annotator != UNKNOWN))
        for start in range(0, len(run), BLOCK):
            rows = run[start : start + BLOCK]
            owners, owner = np.unique(votes.annotator[rows], return_inverse=True)
            counts = sparse.csr_array((votes.count[rows].astype(np.float64), (owner, np.arange(len(rows)))))
            blocks.append((one, rows, owners, counts))
    return blocks
