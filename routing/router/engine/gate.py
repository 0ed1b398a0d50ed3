"""Trains a candidate router, and decides whether it may replace the active version.

Batches of production scores are screened first. Both versions then route the same rows out of sample, and the candidate
must gain utility without predicting the reference rows worse.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from learning.stats.gate import BELOW_THRESHOLD, NO_DATA, NO_IMPROVEMENT, REGRESSION, SWAP, Verdict, judge
from routing.router.engine.dataset import Array, Rows, row_means, select_columns, stack_vectors
from routing.router.engine.evaluation import held_out_report
from routing.router.engine.policies import Policy, Prices, fill_costs, relative_costs, unit_prices
from routing.router.engine.predictor import StepProgress
from routing.router.engine.router import Router, train

# The tolerated rise in squared error on the reference rows. Honest rows on new subjects raise it by up to about 3%.
TOLERATED_RISE = 0.04
# An error under this counts as this much, since a share of almost nothing is no harm.
SMALL_ERROR = 0.1
# A gain that the paired test cannot confirm must be this many times the margin.
UNCONFIRMED_MARGINS = 1.8
# A difference in utility is scaled down where fewer than one row in this many scores the chosen model.
MAX_ROWS_PER_SCORE = 20
# The cost weight of the comparison where the policy implies none, and the range for one that it implies.
DEFAULT_COST_WEIGHT, COST_WEIGHT_RANGE = 0.1, (0.02, 1.0)
# Honest scores rise one for one with calibrated predictions; scrambled, constant and inverted ones do not. Many
# batches are small, so a low slope must also be several standard errors below 1.
MIN_SLOPE, SLOPE_STANDARD_ERRORS = 0.3, 3
# A duel only compares, and a tie has a slope of 0 just where the router was wrong. Only reversed verdicts are refused.
MIN_DUEL_SLOPE = -0.5


@dataclass(frozen=True)
class Settings:
    # The policy that is served, under which the versions are compared.
    policy: Policy = field(default_factory=Policy)
    margin: float = 0.005
    # A row is new if the active version was not trained on its task, or if its scores have changed since.
    min_new_rows: int = 10
    min_reference_rows: int = 300
    update_calibrators: bool = True


class Retrained(NamedTuple):
    router: Router | None  # None if nothing was trained
    verdict: Verdict
    hold: bool  # The verdict is `swap`, but a curator must approve.
    metrics: dict[str, Any]  # Can be written as JSON.


@dataclass(frozen=True, eq=False)
class Choices:
    """A router's predictions and chosen models for some rows. Models are numbered as in those rows."""

    predictions: Array  # NaN for a model that it does not know
    chosen: Array
    best: int
    weight: float | None


def retrain(
    rows: Rows,
    active: Router | None,
    prices: Prices,
    settings: Settings | None = None,
    progress: StepProgress = lambda share, step: None,
    *,
    active_vectors: Array | None = None,
    screened: bool = False,
) -> Retrained:
    """Train a candidate on `rows`, which are all that may be learned from, and judge it against `active`.

    With no active version, the reference rows alone give the first. `metrics["waiting_rows"]` then counts the
    production rows left out: call again, with the first as `active`, to put them through the gate. `active_vectors` are
    the rows' vectors from the active version's encoder, if that is another one. Production rows on new tasks are
    screened as one batch, unless the caller has `screened` each of its batches.
    """
    settings = settings or Settings()
    everything, rows = rows, rows.scored()
    if not len(rows):
        return Retrained(None, Verdict(NO_DATA, "No row has a score to learn from."), False, {"rows": 0})
    unit_prices(prices, rows.models)  # Raises before any training if a price is missing.
    if active is None:
        return _train_first_version(rows, prices, settings, progress)
    stack_vectors((rows.vectors if active_vectors is None else active_vectors)[:1], active.size)
    training = rows.merged()
    new = int((~np.isin(training.digests(), active.record.digests)).sum())
    if new < settings.min_new_rows:
        reason = f"There are {new:,} new rows, and a retrain needs {settings.min_new_rows:,}."
        return Retrained(None, Verdict(BELOW_THRESHOLD, reason), False, {"rows": len(training), "new_rows": new})
    rows = rows if active_vectors is None else replace(everything, vectors=active_vectors).scored()
    fresh = ~rows.reference & ~np.isin(rows.keys, active.record.keys)
    if not screened and (reason := screen_batch(active, rows.take(fresh))):
        return Retrained(None, Verdict(REGRESSION, reason), False, {"rows": len(training), "new_rows": new})
    candidate = train(training, None if settings.update_calibrators else active.calibrators, progress)
    metrics = _metrics(candidate, prices, settings) | {"new_rows": new}
    if not set(active.models) & set(candidate.models):
        reason = "The active version knows none of these models, so the two cannot be compared. A curator must approve."
        return Retrained(candidate, Verdict(SWAP, reason), True, metrics)
    progress(0.9, "Comparing with the active version")
    del training
    verdict, hold, compared = _compare(candidate, active, rows, prices, settings)
    if verdict.decision == SWAP and not hold and _is_shuffled(candidate, rows.take(fresh)):
        doubt = "the new scores do not follow their tasks, as if rows had been joined wrongly"
        verdict, hold = verdict.overruled(SWAP, f"{verdict.reason} But {doubt}, so a curator must approve."), True
    return Retrained(candidate, verdict, hold, metrics | compared)


def _train_first_version(rows: Rows, prices: Prices, settings: Settings, progress: StepProgress) -> Retrained:
    trusted = int(rows.reference.sum())
    if not trusted and len(rows) < settings.min_new_rows:
        reason = f"There are {len(rows):,} rows and no reference rows; a first version needs {settings.min_new_rows:,}."
        return Retrained(None, Verdict(BELOW_THRESHOLD, reason), False, {"rows": len(rows), "new_rows": len(rows)})
    waiting = len(rows) - trusted if trusted else 0
    router = train(rows.take(rows.reference) if waiting else rows, progress=progress)
    count = len(router.record.keys)
    reason = f"The first version, from {count:,} reference rows."
    if not trusted:
        reason = f"The first version, from {count:,} rows. No reference rows vouch for them, so a curator must approve."
    extra = {"new_rows": count, "reference_rows": count if trusted else 0, "waiting_rows": waiting}
    return Retrained(router, Verdict(SWAP, reason, rows=count), not trusted, _metrics(router, prices, settings) | extra)


def _compare(
    candidate: Router, active: Router, rows: Rows, prices: Prices, settings: Settings
) -> tuple[Verdict, bool, dict[str, Any]]:
    """Return the verdict, whether a curator must approve it, and the figures of the comparison."""
    judged, policy = rows.merged(prefer_reference=True), settings.policy
    new = choices_of(candidate, candidate.record.predictions.astype(np.float64), judged, prices, policy)
    old = choices_of(active, active.out_of_sample(judged), judged, prices, policy)
    weight = shared_cost_weight(new, old, policy)
    verdict = judge(*utilities(new, old, judged, prices, weight), margin=settings.margin, metric="utility")
    if verdict.decision == NO_IMPROVEMENT:
        verdict = _pass_by_predictions(verdict, new, old, judged, prices, weight, settings.margin)

    reference, trusted = rows.take(rows.reference).merged(), np.full(judged.scores.shape, np.nan)
    trusted[np.searchsorted(judged.keys, reference.keys)] = select_columns(reference.scores, rows.models, judged.models)
    after, before = squared_errors(new, old, trusted)
    count = len(after)
    metrics: dict[str, Any] = {"reference_rows": count, "cost_weight": weight, "harmful": False}
    if count:
        metrics |= {"reference_error": float(after.mean()), "active_reference_error": float(before.mean())}
    is_worse = judge(-after, -before).decision == REGRESSION
    if is_worse and after.mean() - before.mean() > TOLERATED_RISE * max(before.mean(), SMALL_ERROR):
        rise = f"from {before.mean():.4f} to {after.mean():.4f}"
        reason = f"Squared error on {count:,} reference rows rose significantly, {rise}."
        return verdict.overruled(REGRESSION, reason), False, metrics | {"harmful": True}
    if verdict.decision == SWAP and count < settings.min_reference_rows:
        lack = f"{count:,} reference rows are too few to rule out bad data ({settings.min_reference_rows:,} are needed)"
        return verdict.overruled(SWAP, f"{verdict.reason} But {lack}, so a curator must approve."), True, metrics
    return verdict, False, metrics


def _pass_by_predictions(
    verdict: Verdict, new: Choices, old: Choices, rows: Rows, prices: Prices, weight: float, margin: float
) -> Verdict:
    """Pass a gain that is too small to confirm by itself, where better predictions account for it.

    Utility differs only on the few rows that change their model, but squared error is measured on every score.
    """
    after, before = squared_errors(new, old, rows.scores)
    if (measured := verdict.improvement or 0) <= 0 or judge(-after, -before).decision != SWAP:
        return verdict
    expected = float(np.subtract(*utilities(new, old, replace(rows, scores=new.predictions), prices, weight)).mean())
    if (measured + expected) / 2 < UNCONFIRMED_MARGINS * margin:
        return verdict
    reason = (
        f"Better than the active version: utility {measured:+.4f} on {len(rows):,} held-out rows, where "
        f"{expected:+.4f} was expected, and squared error fell significantly, from {before.mean():.4f} to "
        f"{after.mean():.4f}."
    )
    return verdict.overruled(SWAP, reason)


def _metrics(router: Router, prices: Prices, settings: Settings) -> dict[str, Any]:
    report = held_out_report(router, prices, settings.policy)
    figures = {name: getattr(report, name) for name in ("quality", "quality_kept", "relative_cost", "squared_error")}
    return figures | {"rows": len(router.record.keys), "models": len(router.models), "best": report.best}


def choices_of(router: Router, predictions: Array, rows: Rows, prices: Prices, policy: Policy) -> Choices:
    """Route the rows from their predictions. A model that the rows lack is retired, so it is not offered."""
    retired = set(router.models) - set(rows.models)
    rule = router.rule(prices, policy, retired)
    costs = fill_costs(router.priced(prices, retired)[0], select_columns(rows.costs, rows.models, router.models))
    column = np.array([-1 if model in retired else rows.models.index(model) for model in router.models])
    chosen = column[rule.choose(predictions, relative_costs(costs, rule.best))]
    return Choices(select_columns(predictions, router.models, rows.models), chosen, int(column[rule.best]), rule.weight)


def shared_cost_weight(candidate: Choices, active: Choices, policy: Policy) -> float:
    """Return one cost weight for both versions, so that neither wins merely by spending more or less."""
    if policy.kind == "cost_weight":
        return policy.value
    weights = [one.weight for one in (candidate, active) if one.weight is not None]
    return float(np.clip(np.mean(weights), *COST_WEIGHT_RANGE)) if weights else DEFAULT_COST_WEIGHT


def utilities(candidate: Choices, active: Choices, rows: Rows, prices: Prices, weight: float) -> tuple[Array, Array]:
    """Return each row's score − weight × relative cost, under the candidate and under the active version.

    A missing score is estimated doubly robustly among the rows on which the two make the same pair of choices. Where
    few of those rows score one of the pair, the difference is scaled down; where none does, it is 0.
    """
    row, predicted = np.arange(len(rows)), row_means(np.stack([candidate.predictions, active.predictions], 2))
    costs = relative_costs(fill_costs(unit_prices(prices, rows.models), rows.costs), candidate.best)
    pair = np.unique(candidate.chosen * len(rows.models) + active.chosen, return_inverse=True)[1]
    values, evidence = [], np.ones(len(rows))
    for chosen in (candidate.chosen, active.chosen):
        error = rows.scores[row, chosen] - predicted[row, chosen]
        share = (np.bincount(pair, ~np.isnan(error)) / np.bincount(pair))[pair]
        score = predicted[row, chosen] + np.nan_to_num(error) / np.where(share > 0, share, 1)
        values.append(score - weight * costs[row, chosen])
        evidence = np.minimum(evidence, share * MAX_ROWS_PER_SCORE)
    middle, half = (values[0] + values[1]) / 2, evidence * (values[0] - values[1]) / 2
    return middle + half, middle - half


def squared_errors(candidate: Choices, active: Choices, scores: Array) -> tuple[Array, Array]:
    """Return both versions' mean squared errors on each row that scores a model that both know."""
    scores = np.where(np.isnan(candidate.predictions + active.predictions), np.nan, scores)
    some = ~np.isnan(scores).all(1)
    new, old = (row_means(np.square(one.predictions - scores))[some] for one in (candidate, active))
    return new, old


def agreement_slope(router: Router, batch: Rows, *, by_model: bool = False) -> tuple[float, float]:
    """Regress a batch's scores on the router's out-of-sample predictions. Returns the slope and its standard error.

    With both centred, the slope is Σxy / Σx². Its error is clustered by task, and no less than the router's own
    left-out error implies, since a few equal scores have no spread. Both are NaN where the router knows no model.
    `by_model` centres each model on its own mean, which leaves only what differs between tasks.
    """
    batch = batch.for_models(router.models).merged()
    known = ~np.isnan(batch.scores)
    if not known.any():
        return np.nan, np.nan
    axis = 0 if by_model else None
    x, y = (np.where(known, one, 0) for one in (router.out_of_sample(batch), batch.scores))
    x, y = (known * (one - one.sum(axis) / np.maximum(known.sum(axis), 1)) for one in (x, y))
    if (sum_xx := np.square(x).sum()) < 1e-12:
        return np.nan, np.nan
    router_error = np.nanmean(np.square(router.record.predictions - router.record.scores))
    variance = max(np.square((x * (y - x)).sum(1)).sum(), router_error * sum_xx)
    return float((x * y).sum() / sum_xx), float(np.sqrt(variance) / sum_xx)


def screen_batch(router: Router, batch: Rows, *, of_duels: bool = False) -> str:
    """Return why a batch's scores cannot be believed, or "" if they can."""
    slope, error = agreement_slope(router, batch)
    if slope < min(MIN_DUEL_SLOPE if of_duels else MIN_SLOPE, 1 - SLOPE_STANDARD_ERRORS * error):
        return (
            f"Its scores do not follow the active version's predictions: the slope is {slope:.2f} "
            f"(standard error {error:.2f}), where honest scores give about 1. They may be scrambled, reversed, "
            "or on a narrower scale than the reference rows' scores."
        )
    return ""


def _is_shuffled(candidate: Router, batch: Rows) -> bool:
    """Tell whether scores seem to be on the wrong tasks: even a router that learned from them cannot follow them.

    The same is true of honest scores on a subject whose tasks are all alike, so this is no ground for a quarantine.
    """
    slope, error = agreement_slope(candidate, batch, by_model=True)
    return slope < min(0.5, 1 - 2 * error)


def most_harmful(batches: Sequence[int], harm: Callable[[Sequence[int]], float]) -> int:
    """Find the batch that does most harm by halving, since each call of `harm` trains a router."""
    while len(batches) > 1:
        middle = len(batches) // 2
        batches = max(batches[:middle], batches[middle:], key=harm)
    return batches[0]
