"""Simulated batches of production scores, bad and clean, through the router's gate and through a stricter one."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from harness import show_table
from rich.progress import track
from router_data import load

from learning.stats.gate import judge
from routing import prompts
from routing.router.engine import Policy, Settings, features, retrain, train
from routing.router.engine.gate import choices_of, shared_cost_weight, squared_errors, utilities

REFERENCE, BAD_BATCH, CLEAN_BATCH = 500, 300, 1000
# How many subjects the reference rows have, where a batch brings new ones.
SUBJECTS = {"mmlupro": 3, "mmlu": 12}
# The gate's thresholds were chosen on other seeds: those under 500, and from 1,000 on.
FIRST_SEED = 500
# A few trials hold most of the gain, so its mean needs this many times as many.
CLEAN_TRIALS = 4
LOSS = 0.005
SPOILERS = {
    "scrambled": lambda scores, random: random.permutation(scores.ravel()).reshape(scores.shape),
    "rows shuffled": lambda scores, random: random.permutation(scores),
    "constant": lambda scores, random: np.ones_like(scores),
    "inverted": lambda scores, random: 1 - scores,
}


class Outcome(NamedTuple):
    quarantined: bool
    swapped: bool
    # Of a clean batch: what the strict gate does, and the true gain.
    strictly_quarantined: bool = False
    strictly_swapped: bool = False
    gain: float = 0


def through_gate(rows, active, prices):
    result = retrain(rows, active, prices)
    # The screen trains nothing for a batch that it turns away.
    quarantined = result.router is None or result.metrics["harmful"]
    return result.router, quarantined, result.verdict.decision == "swap" and not result.hold


def strict_gate(candidate, active, rows, prices):
    """Whether release 0.1.0's gate quarantines or swaps: the paired test, and any significant rise in error."""
    new = choices_of(candidate, candidate.record.predictions.astype(np.float64), rows, prices, Policy())
    old = choices_of(active, active.out_of_sample(rows), rows, prices, Policy())
    rate = shared_cost_weight(new, old, Policy())
    decision = judge(*utilities(new, old, rows, prices, rate), margin=Settings().margin).decision
    after, before = squared_errors(new, old, np.where(rows.reference[:, None], rows.scores, np.nan))
    quarantined = "regression" in (decision, judge(-after, -before).decision)
    return rate, quarantined, decision == "swap" and not quarantined


def true_gain(routers, unseen, prices, rate):
    """On all the rows that neither router nor the gate has seen."""
    both = [choices_of(one, one.out_of_sample(unseen), unseen, prices, Policy()) for one in routers]
    return np.subtract(*utilities(*both, unseen, prices, rate)).mean()


def trial(pool, prices, subjects, seed, spoilers):
    """Yields each kind of batch with its outcome. Of two models, none can be new, so the batch is more of the same."""
    random = np.random.default_rng(seed)
    pool = pool.take(random.permutation(len(pool)))
    known = random.choice(np.unique(pool.categories), subjects, replace=False)
    news = ("new subjects", "a new model" if len(pool.models) > 2 else "more rows")[seed % 2]
    first = np.flatnonzero(np.isin(pool.categories, known)) if news == "new subjects" else np.arange(len(pool))
    order = np.concatenate([first[:REFERENCE], np.setdiff1d(np.arange(len(pool)), first[:REFERENCE])])
    pool = replace(pool.take(order), reference=np.arange(len(pool)) < REFERENCE)
    scores = pool.scores.copy()
    if news == "a new model":
        scores[:REFERENCE, seed // 2 % len(pool.models)] = np.nan
    rows = replace(pool, scores=scores)
    active = train(rows.take(rows.reference))

    small = rows.take(slice(REFERENCE + BAD_BATCH)).for_models(active.models)
    for kind, spoil in spoilers.items():
        spoilt = np.vstack([small.scores[:REFERENCE], spoil(small.scores[REFERENCE:], random)])
        yield kind, Outcome(*through_gate(replace(small, scores=spoilt), active, prices)[1:])

    clean = rows.take(slice(REFERENCE + CLEAN_BATCH)).merged()
    candidate, *decided = through_gate(clean, active, prices)
    candidate = candidate or train(clean)
    rate, *strictly = strict_gate(candidate, active, clean, prices)
    gain = true_gain((candidate, active), pool.take(slice(len(clean), None)), prices, rate)
    yield f"clean, {news}", Outcome(*decided, *strictly, gain)


# The same tasks are read in every trial.
@patch.multiple(features, **{name: cache(getattr(features, name)) for name in ("words_of", "lengths_of")})
@patch.object(prompts, "request_of", cache(prompts.request_of))
def gate(targets, options):
    pool, prices = load(options.gate_set, "train")
    pool, outcomes = pool.merged(), defaultdict(list)
    for number in track(range(CLEAN_TRIALS * options.trials), "Trials"):
        spoilers = SPOILERS if number < options.trials else {}
        for kind, outcome in trial(pool, prices, SUBJECTS[options.gate_set], FIRST_SEED + number, spoilers):
            outcomes[kind].append(outcome)
    table = [[kind, len(each), *np.sum(each, 0)[:2].astype(int)] for kind, each in sorted(outcomes.items())]
    show_table(f"3. The gate, with {REFERENCE} reference rows", ["Batch", "Trials", "Quarantined", "Swaps"], table)
    for kind in SPOILERS:
        targets.at_most(f"Share of batches that swap: {kind}", np.mean([one.swapped for one in outcomes[kind]]), 0.02)

    clean = Outcome(*np.transpose([one for kind, each in outcomes.items() if kind not in SPOILERS for one in each]))
    gates = {
        "This gate": (clean.quarantined, clean.swapped),
        "The paired test alone": (clean.strictly_quarantined, clean.strictly_swapped),
        "Always swap": (np.zeros(1), np.ones(len(clean.gain))),
        "Hindsight": (np.zeros(1), clean.gain > 0),
    }
    figures = {
        name: (np.mean(quarantined), np.mean(swaps * clean.gain), np.mean(swaps * (clean.gain < -LOSS)))
        for name, (quarantined, swaps) in gates.items()
    }
    table = [[name, f"{one[0]:.1%}", f"{one[1]:.4f}", f"{one[2]:.1%}"] for name, one in figures.items()]
    show_table("3. Clean batches", ["Gate", "Quarantined", "Mean gain kept", f"Swaps that lose over {LOSS}"], table)
    quarantined, kept, harm = figures["This gate"]
    targets.at_most("Share of clean batches that are quarantined", quarantined, 0.02)
    targets.at_least("Gain kept, over the paired test's", kept / figures["The paired test alone"][1], 1.6)
    targets.at_most(f"Share of retrains that swap in a loss of over {LOSS}", harm, 0.03)
