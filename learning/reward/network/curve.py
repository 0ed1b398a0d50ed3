"""The learning curve: how well the model predicts people's votes after training on more and more of the prompts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from learning.reward.network.scoring import DECIMALS, HELD_OUT_ONE_IN, Examples, correctness, losses, measure
from learning.stats.gate import MIN_CLUSTERS, clustered_mean
from learning.stats.votes import Floats, Ints
from tiebreak.errors import Conflict
from tiebreak.progress import Progress, silent

# Trains on some examples, and returns a score for each of their `replies`.
Fit = Callable[[Examples, Progress], Floats]

SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
MIN_PROMPTS = 20
# Further fifths of the prompts take their turn at being held out only until this many were tested.
ENOUGH_PROMPTS = 1000
# Each bound is one-sided, so an interval is of 95%.
CONFIDENCE = 0.975
# A drop in log loss that is worth about one point of accuracy.
WORTHWHILE = 0.01
HELPS, FLAT, UNCLEAR = "helps", "flat", "unclear"
ADVICE = {
    HELPS: "More votes would probably help, though each doubling tends to bring less.",
    FLAT: "More votes like these would probably not help.",
    UNCLEAR: "It is too early to tell whether more votes would help.",
}


def check_enough(examples: Examples) -> None:
    """Raise Conflict unless people have found a winner on enough prompts to train on some and test on others."""
    prompts = np.unique(examples.prompt[examples.decisive & ~examples.model_labelled])
    if len(prompts) < MIN_PROMPTS or np.bincount(prompts % HELD_OUT_ONE_IN).max() > len(prompts) - MIN_CLUSTERS:
        raise Conflict(
            f"A learning curve needs people's votes for a winner on at least {MIN_PROMPTS} different prompts, "
            f"with the responses' texts. There are {len(prompts)}."
        )


def learning_curve(examples: Examples, fit: Fit, seed: int, progress: Progress = silent) -> dict[str, Any]:
    """Train on nested SHARES of the prompts, and test every size on the same held-out votes of people."""
    check_enough(examples)
    prompts, random = np.unique(examples.prompt[~examples.model_labelled]), np.random.default_rng(seed)
    tested_before = np.cumsum([0, *np.bincount(prompts % HELD_OUT_ONE_IN, minlength=HELD_OUT_ONE_IN)])
    fifths = [one for one in np.unique(prompts % HELD_OUT_ONE_IN).tolist() if tested_before[one] < ENOUGH_PROMPTS]
    logits, tested = np.zeros((len(SHARES), len(examples))), np.zeros(len(examples), np.bool_)
    sizes = np.zeros((len(fifths), len(SHARES), 3))
    for turn, fifth in enumerate(fifths):
        test, order = (
            examples.for_testing(fifth),
            random.permutation(np.unique(examples.prompt[~examples.held_out(fifth)])),
        )
        tested |= test
        for at, share in enumerate(SHARES):
            chosen = order[: max(round(share * len(order)), 1)]
            some = examples.take(np.isin(examples.prompt, chosen))
            logits[at, test] = examples.logits(
                fit(some, _step(progress, turn * len(SHARES) + at, len(fifths) * len(SHARES)))
            )[test]
            sizes[turn, at] = len(chosen), len(some), some.model_labelled.sum()
    return _report(examples.take(tested), logits[:, tested], sizes.mean(axis=0).round().astype(int).tolist())


def _step(progress: Progress, done: int, total: int) -> Progress:
    """Report one training as a step of the whole. Each of its reports is passed on, so that a job can be cancelled."""
    return lambda *_: progress(done, total, f"Training model {done + 1} of {total}")


def _report(test: Examples, logits: Floats, sizes: list[list[int]]) -> dict[str, Any]:
    """Return the curve from `logits` of (sizes, examples), and each size's prompts, comparisons and model labels."""
    right = np.array([correctness(test, row)[test.decisive] for row in logits])
    loss = np.array([losses(test, row) * test.weight / test.weight.mean() for row in logits])

    prompts = test.prompt[test.decisive]
    points = [
        {
            **dict(zip(("prompts", "comparisons", "model_labelled"), size, strict=True)),
            "accuracy": _accuracy(right[at], prompts),
            "log_loss": _mean(loss[at], test.prompt, least=0),
        }
        for at, size in enumerate(sizes)
    ]
    # The log loss decides, since it shows a gain on far fewer votes than accuracy does.
    drop, gain = _mean(loss[-2] - loss[-1], test.prompt), _mean(right[-1] - right[-2], prompts)
    verdict = FLAT if drop["high"] < WORTHWHILE else HELPS if drop["low"] > 0 else UNCLEAR
    advice = (
        "{advice} Going from {before:,} to {after:,} comparisons changed the accuracy by {gain[0]:+.1f} points "
        "({gain[1]:+.1f} to {gain[2]:+.1f}), and the log loss by {loss[0]:+.3f} ({loss[1]:+.3f} to {loss[2]:+.3f})."
    ).format(
        advice=ADVICE[verdict],
        before=points[-2]["comparisons"],
        after=points[-1]["comparisons"],
        gain=[100 * gain[name] for name in ("value", "low", "high")],
        loss=[-drop[name] for name in ("value", "high", "low")],
    )
    figures = measure(test, logits[-1])
    return {
        "points": points,
        "tested_on": {name: figures[name] for name in ("comparisons", "decisive", "prompts", "longer_wins")},
        "last_doubling": {"accuracy_gain": gain, "log_loss_drop": drop},
        "verdict": verdict,
        "advice": advice,
    }


def _accuracy(right: Floats, prompts: Ints) -> dict[str, float]:
    """Return the share that is right, with Wilson's interval for votes that are clustered by prompt."""
    from learning.stats.compare import Sample, clustered_interval  # It loads scipy.

    found = clustered_interval(Sample.of(prompts, right, np.ones(len(right)), np.ones(len(right), np.int64)))
    return _rounded(found.win_rate, found.low, found.high)


def _mean(values: Floats, prompts: Ints, least: float = -np.inf) -> dict[str, float]:
    mean, half_width = clustered_mean(values, prompts, CONFIDENCE)
    return _rounded(mean, max(mean - half_width, least), mean + half_width)


def _rounded(value: float, low: float, high: float) -> dict[str, float]:
    return {"value": round(value, DECIMALS), "low": round(low, DECIMALS), "high": round(high, DECIMALS)}
