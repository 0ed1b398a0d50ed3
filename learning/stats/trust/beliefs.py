"""What the true answer behind each vote is, going by other people alone."""

import numpy as np

from learning.stats import bradley_terry
from learning.stats.trust.kinds import SIDES
from learning.stats.votes import UNKNOWN, Bools, Floats, Votes, sum_by

# No belief is firmer than this allows, since crowds and gold answers are sometimes wrong.
DOUBT = 0.03
FOLDS = 8
# Stronger than the leaderboard's, since a wild score would convict whoever disagrees with it.
SCORE_PRECISION = 1.0
# The prior's slope on the lead in score, and its log-odds for a tie: where they start, and the pull back there.
USUAL_SHAPE = np.array([1.0, -0.5])
SHAPE_PRECISION = 10.0


def normalised(logs: Floats) -> Floats:
    """Softmax down the first axis."""
    odds = np.exp(logs - logs.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))


class Others:
    """Sums over the votes that other annotators cast on the same comparison."""

    def __init__(self, votes: Votes) -> None:
        # Without a prompt, two votes on the same models were cast on different texts.
        alone = votes.comparison.max(initial=0) + 1 + np.arange(len(votes))
        self.item = np.where(votes.prompt == UNKNOWN, alone, votes.comparison)
        self.own = np.unique(self.item * (len(votes.annotators) + 1) + votes.annotator + 1, return_inverse=True)[1]

    def total(self, values: Floats) -> Floats:
        return sum_by(self.item, values, 0)[self.item] - sum_by(self.own, values, 0)[self.own]


class Beliefs:
    """The prior is P(truth) ∝ exp(slope·lead, tie, -slope·lead), where the lead of A over B comes from
    Bradley-Terry scores fitted without the voter's fold of annotators. Arrays are (3, votes).
    """

    def __init__(self, votes: Votes, heard: Bools, others: Others) -> None:
        """Votes that are not `heard` get a belief but shape nobody else's."""
        self.votes, self.others = votes, others
        self.gold = votes.truth != UNKNOWN
        self.voice = np.where(heard & ~self.gold, votes.count, 0)
        self.teaches = (self.voice > 0) & (votes.annotator != UNKNOWN)
        # Dealt by name, so that the folds do not depend on who else is stored.
        speakers = sorted(np.unique(votes.annotator[self.teaches]).tolist(), key=votes.annotators.__getitem__)
        fold = np.full(len(votes.annotators) + 1, FOLDS)
        fold[speakers] = np.arange(len(speakers)) % FOLDS
        fold[UNKNOWN] = FOLDS + 1
        named = (votes.model_a != UNKNOWN) & (votes.model_b != UNKNOWN)
        self.folds = [np.flatnonzero(named & (fold[votes.annotator] == one)) for one in range(FOLDS + 1)]
        self.ranked = np.flatnonzero(named)
        self.lead = np.zeros(len(votes))
        self.scores = np.zeros((len(self.folds), len(votes.models)))
        self.shape = USUAL_SHAPE.copy()

    def refit_scores(self, weights: Floats) -> None:
        """`weights` is (votes,)."""
        votes, size = self.votes, len(self.votes.models)
        a, b, label = votes.model_a[self.ranked], votes.model_b[self.ranked], votes.hard_labels()[self.ranked]
        for inside, score in zip(self.folds, self.scores, strict=True):
            if not len(inside):
                continue
            weight = weights * self.voice
            weight[inside] = 0
            pairs = bradley_terry.count_pairs(a, b, label, weight[self.ranked], size)
            score[:] = bradley_terry.fit_scores(pairs, SCORE_PRECISION, start=score)
            self.lead[inside] = score[votes.model_a[inside]] - score[votes.model_b[inside]]

    def update(self, log_likelihood: Floats) -> Floats:
        """From each vote's log P(answer | truth), the belief that leaves its annotator out. Also refines the prior."""
        slope, tie = self.shape
        prior = np.stack([slope * self.lead, np.full(len(self.lead), tie), -slope * self.lead])
        said = log_likelihood * self.voice
        without = prior + np.stack([self.others.total(row) for row in said])
        self._reshape(normalised(prior), normalised(without + said))
        belief = normalised(without)
        belief[:, self.gold] = np.eye(3)[:, self.votes.truth[self.gold]]
        return (1 - DOUBT) * belief + DOUBT / 3

    def _reshape(self, prior: Floats, posterior: Floats) -> None:
        """One Newton step, on each of the slope and the tie's odds, towards the posteriors."""
        lead, gap = self.lead * self.teaches, posterior - prior
        slope = np.array([(SIDES @ gap) @ lead, gap[1] @ self.teaches]) - SHAPE_PRECISION * (self.shape - USUAL_SHAPE)
        spread = 1 - prior[1] - (SIDES @ prior) ** 2
        curve = np.array([spread @ lead**2, (prior[1] * (1 - prior[1])) @ self.teaches]) + SHAPE_PRECISION
        self.shape += np.clip(slope / curve, -0.5, 0.5)
