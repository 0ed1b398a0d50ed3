"""Simulated batches of production scores, bad and clean, through the router's gate and through a naive one."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
from harness import show_table
from rich.progress import track
from router_data import load

from routing.router.engine import Policy, Settings, features, retrain, train
from routing.router.engine.comparison import serve, utilities

REFERENCE, BAD_BATCH, CLEAN_BATCH, UNSEEN = 500, 300, 1000, 1000
KNOWN_SUBJECTS = 3
REAL_GAIN = 0.02
SPOILERS = {
    "scrambled": lambda scores, random: random.permutation(scores.ravel()).reshape(scores.shape),
    "constant": lambda scores, random: np.ones_like(scores),
    "inverted": lambda scores, random: 1 - scores,
}


def own_score(router):
    """The naive gate's measure: the score of the top prediction, left out in turn, on a router's own rows."""
    record = router.record
    return np.nanmean(record.scores[np.arange(len(record.keys)), record.predictions.argmax(1)])


def through_gates(rows, active, prices):
    """The retrain, whether it swaps, and whether the naive gate would."""
    result = retrain(rows, active, prices)
    naive = own_score(result.router) - own_score(active) >= Settings().margin
    return result, result.verdict.decision == "swap" and not result.hold, naive


def true_gain(result, active, unseen, prices):
    """On rows that neither router nor the gate has seen."""
    both = [serve(one, one.out_of_sample(unseen), unseen, prices, Policy()) for one in (result.router, active)]
    new, old = utilities(*both, unseen, prices, result.metrics["cost_weight"])
    return (new - old).mean()


def trial(pool, prices, seed):
    """Yields the kind of batch, the gate's decision, whether each gate swaps, and the true gain of a clean one."""
    random = np.random.default_rng(seed)
    pool = pool.take(random.permutation(len(pool)))
    subjects = random.choice(np.unique(pool.categories), KNOWN_SUBJECTS, replace=False)
    new_model = seed % 2
    first = np.arange(len(pool)) if new_model else np.flatnonzero(np.isin(pool.categories, subjects))
    order = np.concatenate([first[:REFERENCE], np.setdiff1d(np.arange(len(pool)), first[:REFERENCE])])
    pool = replace(pool.take(order), reference=np.arange(len(pool)) < REFERENCE)
    scores = pool.scores.copy()
    if new_model:
        scores[:REFERENCE, seed // 2 % len(pool.models)] = np.nan
    rows = replace(pool, scores=scores)
    active = train(rows.take(rows.reference))

    small = rows.take(slice(REFERENCE + BAD_BATCH)).for_models(active.models)
    for kind, spoil in SPOILERS.items():
        spoilt = np.vstack([small.scores[:REFERENCE], spoil(small.scores[REFERENCE:], random)])
        result, *swaps = through_gates(replace(small, scores=spoilt), active, prices)
        yield kind, result.verdict.decision, *swaps, np.nan

    result, *swaps = through_gates(rows.take(slice(REFERENCE + CLEAN_BATCH)), active, prices)
    gain = true_gain(result, active, pool.take(slice(-UNSEEN, None)), prices)
    yield "clean, a new model" if new_model else "clean, new subjects", result.verdict.decision, *swaps, gain


# The same tasks are read in every trial.
@patch.multiple(features, words_of=cache(features.words_of), shape_of=cache(features.shape_of))
def gate(targets, options):
    pool, prices = load("mmlupro", "train")
    pool, outcomes = pool.merged(), defaultdict(list)
    for seed in track(range(options.trials), "Trials"):
        for kind, *outcome, gain in trial(pool, prices, seed):
            if not np.isnan(gain):
                kind += f", gain {'≥' if gain >= REAL_GAIN else '<'} {REAL_GAIN}"
            outcomes[kind].append((outcome[0] == "regression", *outcome[1:]))
    table = [[kind, len(each), *np.sum(each, 0)] for kind, each in sorted(outcomes.items())]
    columns = ["Batch", "Trials", "Regressions", "Swaps", "Naive gate's swaps"]
    show_table(f"3. The gate, with {REFERENCE} reference rows", columns, table)
    for kind in SPOILERS:
        targets.at_most(f"Share of {kind} batches that swap", np.mean(outcomes[kind], 0)[1], 0.05)
    gains = [swapped for kind, each in outcomes.items() if "≥" in kind for _, swapped, _ in each]
    targets.at_least(f"Share of {len(gains)} real gains that swap", np.mean(gains) if gains else 0, 0.8)
