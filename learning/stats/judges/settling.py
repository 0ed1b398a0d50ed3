"""Which comparisons judges may label by themselves, at a promised agreement with people (after Jung et al. 2024).

A third of people's random labels fit a score of confidence. The other two thirds test how far down its order the
promise holds. Comparisons that people call a tie are left out of both.
"""

from dataclasses import dataclass

import numpy as np

from learning.stats.bradley_terry import count_pairs, fit_scores, sigmoid
from learning.stats.judges.assistance import RIDGE, looks_random
from learning.stats.judges.panel import Panel
from learning.stats.ranking.standings import LEAST_LABELS
from learning.stats.votes import Bools, Floats, Ints, Votes, are_rivals, group_totals

# The probability that the promise is broken.
RISK = 0.1
# Three sequences of tests each start at the surest this many percent, and go on in steps until one fails.
STARTS, STEP = (15, 35, 60), 5
# A pair of models is out of the promise if it has too few labels to be chance at this level, as a new model has.
UNDERSAMPLED = 0.01


@dataclass(frozen=True, eq=False)
class Rule:
    """Each array has an entry for each of a `Panel`'s comparisons."""

    # The predicted lead of A, from -1 to 1.
    lead: Floats
    # Whether the promise speaks of it at all, and whether the judges' label stands.
    covered: Bools
    settled: Bools
    # How many labels tested the settled set, and how many of them agreed.
    tested: int
    agreed: int


def find_rule(votes: Votes, panel: Panel, hashes: Ints, agreement: float) -> Rule | None:
    """Return the largest set that keeps the promise, or None. Equal `hashes` are on one side of the split, for good."""
    from scipy.special import bdtr, betainc

    truth = np.sign(np.nan_to_num(panel.people - 0.5).round(9))
    labelled = panel.sampled & (truth != 0)
    if panel.labels(labelled) < LEAST_LABELS or not looks_random(panel):
        return None
    fitting, testing = labelled & (hashes % 3 == 0), labelled & (hashes % 3 != 0)
    features = _features(votes, panel)
    seen = features[:, fitting]
    lead = np.linalg.solve(seen @ seen.T + RIDGE * np.eye(len(seen)), seen @ truth[fitting]) @ features
    labels, judged = (group_totals(panel.pair, one).astype(np.int64) for one in (panel.sampled, np.ones(len(panel))))
    covered = bdtr(labels, judged, panel.sampled.mean()) >= UNDERSAMPLED
    # The models' strengths and the lengths may add doubt to the judges' label, but never give one.
    confidence = np.where(covered & (lead * panel.leads() > 0), np.abs(lead), 0).round(9)

    best = None
    for start in STARTS:
        for percent in range(start, 101, STEP):
            settled = (confidence >= np.percentile(confidence, 100 - percent)) & (confidence > 0)
            tested, agreed = settled & testing, settled & testing & (truth * lead > 0)
            trials, hits = panel.labels(tested), panel.labels(agreed)
            # The binomial chance of so many hits or more, which is also defined for fractions.
            if not hits or betainc(hits, trials - hits + 1, agreement) > RISK / len(STARTS):
                break
            if best is None or settled.sum() > best.settled.sum():
                best = Rule(lead.clip(-1, 1), covered, settled, int(tested.sum()), int(agreed.sum()))
    return best


def _features(votes: Votes, panel: Panel) -> Floats:
    """Return (features, comparisons): each judge's lead, the models' by the judges' ranking, and the longer's."""
    a, b = votes.model_a[panel.row], votes.model_b[panel.row]
    rivals = are_rivals(a, b)
    pairs = count_pairs(a[rivals], b[rivals], panel.leads()[rivals] + 0.5, np.ones(rivals.sum()), len(votes.models))
    scores = np.append(fit_scores(pairs), 0)
    by_model = np.where(rivals, sigmoid(scores[a] - scores[b]) - 0.5, 0)
    first, second = votes.length_a[panel.row], votes.length_b[panel.row]
    by_length = (first - second) / np.maximum(first + second, 1) / 2
    return np.asarray(2 * np.nan_to_num(np.vstack([panel.shares - 0.5, by_model, by_length])))
