"""People's votes with less noise, by prediction-powered inference (Angelopoulos et al. 2023, PPI++).

People label a uniform sample of what judges have seen. If the judges find that sample kinder to A than the rest, people
probably did too, and that much is taken off A's wins. The correction has a mean of 0 whatever the judges' biases, so
the estimate stays that of people. docs/methods.md gives the formulas.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from learning.stats.judges.panel import Panel, judge_votes, own_clusters
from learning.stats.ranking.leaderboard import Ranking, add_omissions, fit_ranking
from learning.stats.ranking.standings import (
    ALONE,
    COMBINED,
    LEAST_LABELS,
    UNUSED,
    JudgeUse,
    Leaderboard,
)
from learning.stats.votes import UNKNOWN, Bools, Floats, Votes, are_rivals, group_totals, sum_by
from learning.stats.witnesses import discounted

RIDGE = 1.0
# A sample is not random if judges find it unlike the rest by this many standard errors.
IMBALANCE = 3.5
NO_JUDGES = "No judge model has voted here, so this rests on people alone."
TOO_FEW = (
    "Judges are not used yet: they need people's labels on a random sample of {least} of their comparisons, and there "
    "are {labels:,}. This rests on people alone."
)
IN_RANKINGS = " A pair in a ranking counts for less than one label."
NOT_RANDOM = (
    "Judges are not used: the comparisons that people labelled are unlike the rest that they judged, so they are no "
    "random sample. This rests on people alone, and may hold only for comparisons like theirs."
)
NO_HELP = (
    "The judges do not foretell people's votes, or have seen nothing more than people. This rests on people alone."
)
COMBINED_NOTE = (
    "Judge models' votes on {judged:,} comparisons, corrected by people's on a random {labels:,} of them, make "
    "people's votes worth about {gain:.2f} times as many."
)


@dataclass(frozen=True, eq=False)
class Assistance:
    # (votes,): the wins to add to A. A judged comparison without people's votes has its part on one judge's vote.
    shift: Floats
    use: JudgeUse


def assist(votes: Votes, labels: Floats, weight: Floats, omitted: NDArray[np.int8]) -> Assistance:
    """Return the correction to people's votes. The arguments are those of `Panel.of`."""
    panel, shift = Panel.of(votes, labels, weight, omitted), np.zeros(len(votes))
    use = JudgeUse(mode=UNUSED, judged=len(panel), labels=int(panel.sampled.sum()), gain=1.0, note=NO_JUDGES)
    if not len(panel):
        return Assistance(shift, use)
    if (worth := int(panel.labels(panel.sampled))) < LEAST_LABELS:
        note = TOO_FEW.format(least=LEAST_LABELS, labels=worth) + IN_RANKINGS * (worth < use["labels"])
        return Assistance(shift, {**use, "note": note})
    if not looks_random(panel):
        return Assistance(shift, {**use, "note": NOT_RANDOM})
    correction, judges_used = _correction(panel)
    weight = weight * ~votes.escalated()
    labelled = (panel.entry != UNKNOWN) & (weight > 0)
    entry = panel.entry[labelled]
    shift[labelled] = correction[entry] * weight[labelled] / panel.weight[entry]
    shift[panel.row] += np.where(panel.weight > 0, 0, correction)
    # Each weight that was fitted adds about one label's share of the variance.
    gain = _variance(votes, labels, weight, 0 * shift) / _variance(votes, labels, weight, shift)
    if (gain := round(gain / (1 + judges_used / worth), 6)) <= 1:
        return Assistance(0 * shift, {**use, "note": NO_HELP})
    use |= {"mode": COMBINED, "gain": gain}
    return Assistance(shift, {**use, "note": COMBINED_NOTE.format(**use)})


def looks_random(panel: Panel) -> bool:
    """Tell whether the sample is like the rest of each pair's comparisons, in whom judges favour and how surely."""
    everything, leads = np.ones(len(panel), np.bool_), panel.leads()
    excess = panel.sampled - panel.pair_means(panel.sampled, everything)
    for values in (panel.side * leads, np.abs(leads)):
        centred = values - panel.pair_means(values, everything)
        observed = sum_by(panel.cluster, excess * centred, 0)
        # The first allows for labels that come a prompt at a time. The second is the variance of a simple draw.
        variance = max(observed @ observed, panel.pair_means(excess**2, everything) @ centred**2)
        if abs(observed.sum()) > IMBALANCE * np.sqrt(variance) + 1e-9:
            return False
    return True


def _correction(panel: Panel) -> tuple[Floats, int]:
    """Return the wins to add to A on each comparison, and how many judges have a weight.

    It is w·Σⱼ λⱼ·(πⱼ - s)·xⱼ. Here xⱼ is judge j's share less its mean in the pair, s is 1 in the sample, πⱼ is the
    mean of s, and w the mean weight of a label. So the share of labels may differ from pair to pair.
    """
    from scipy.optimize import nnls

    sampled, terms, features = panel.sampled, [], []
    for share in panel.side * (panel.shares - 0.5):
        seen = ~np.isnan(share)
        centred = np.where(seen, share - panel.pair_means(share, seen), 0)
        terms.append((panel.pair_means(sampled, seen) - sampled) * centred)
        features.append((centred - panel.pair_means(centred, sampled))[sampled])
    people = panel.side * (panel.people - 0.5)
    target, size = (people - panel.pair_means(people, sampled))[sampled], len(features)
    design = np.vstack([np.transpose(features), np.sqrt(RIDGE) * np.eye(size)])
    weights = nnls(design, np.append(target, np.zeros(size)))[0]
    weights /= max(weights.sum(), 1)
    return panel.side * panel.pair_means(panel.weight, sampled) * (weights @ terms), int(np.count_nonzero(weights))


def _variance(votes: Votes, labels: Floats, weight: Floats, shift: Floats) -> float:
    """Return the sum of the variances of each pair's wins, clustered by conversation."""
    a, b = votes.model_a + 1, votes.model_b + 1
    pair = np.unique(np.minimum(a, b) * (len(votes.models) + 1) + np.maximum(a, b), return_inverse=True)[1]
    side = np.where(a <= b, 1, -1)
    lead = side * (labels - 0.5)
    mean = group_totals(pair, weight * lead + side * shift) / np.maximum(group_totals(pair, weight), 1e-12)
    cell = own_clusters(votes.conversation, votes.comparison) * (pair.max() + 1) + pair
    residuals = sum_by(np.unique(cell, return_inverse=True)[1], weight * (lead - mean) + side * shift, 0)
    return max(float(residuals @ residuals), 1e-12)


def used_alone(votes: Votes, judged: Bools) -> JudgeUse:
    note = (
        "No person's vote counts here. Judge models have biases of their own, and the intervals do not allow for them."
    )
    return JudgeUse(mode=ALONE, judged=np.unique(votes.comparison[judged]).size, labels=0, gain=1.0, note=note)


def rank_with_judges(
    votes: Votes, weights: Floats, omitted: NDArray[np.int8], *, plain: bool, style: Floats | None
) -> tuple[Ranking, Leaderboard]:
    """Rank by people with judges' help or, if no person's vote counts, by judges alone.

    `weights` is the trust in each vote. With `plain`, it is 1 for those that a plain count takes.
    """
    rivals = are_rivals(votes.model_a, votes.model_b)
    judged = judge_votes(votes, omitted) & rivals
    weight = (votes.weighted_counts(weights) if plain else votes.trusted_counts(weights)) * ~votes.escalated()
    weight = discounted(votes, weight) * rivals
    if judged.any() and not weight.any():
        ranking, use = fit_ranking(votes.take(judged), plain=plain, style=style), used_alone(votes, judged)
    else:
        found = assist(votes, votes.hard_labels() if plain else votes.soft_labels(), weight, omitted * rivals)
        rows, use = (weights > 0) | (found.shift != 0), found.use
        assisted = replace(votes, count=votes.count * (weights > 0), shift=found.shift)
        ranking = fit_ranking(assisted.take(rows), weights[rows], plain=plain, style=style)
    ranking.judges_alone = use["mode"] == ALONE
    board = add_omissions(ranking.board(), votes, omitted * (~judged | (use["mode"] == UNUSED)), plain=plain)
    return ranking, with_judge_use(board, use)


def with_judge_use(board: Leaderboard, use: JudgeUse) -> Leaderboard:
    """Return the board with what it owes to judges, said where every page and command shows it."""
    board = {**board, "judges": use}
    if use["mode"] == COMBINED:
        return {**board, "method": f"{board['method']} {use['note']}"}
    return {**board, "warnings": [use["note"], *board["warnings"]]}
