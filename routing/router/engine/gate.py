"""A retrain, and whether its result may replace the active version."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from learning.stats.gate import BELOW_THRESHOLD, NO_DATA, NO_IMPROVEMENT, REGRESSION, SWAP, Verdict, judge
from routing.router.engine.arrays import Array
from routing.router.engine.comparison import Served, exchange_rate, serve, squared_errors, utilities
from routing.router.engine.costs import Prices, unit_prices
from routing.router.engine.evaluation import held_out_report
from routing.router.engine.policies import Policy
from routing.router.engine.predictor import Progress, quiet
from routing.router.engine.router import Router
from routing.router.engine.rows import Rows, columns, stacked
from routing.router.engine.screening import is_shuffled, objection
from routing.router.engine.training import train

# Honest rows on new subjects raise the squared error on the old ones by up to about 3%.
TOLERATED_RISE = 0.04
# A gain that the paired test cannot confirm must be this many margins.
UNCONFIRMED_MARGINS = 1.8


@dataclass(frozen=True)
class Settings:
    # The policy that is served, under which the versions are compared.
    policy: Policy = field(default_factory=Policy)
    margin: float = 0.005
    # Tasks that the active version was not trained on, or whose scores have changed since.
    min_new_rows: int = 10
    min_reference_rows: int = 300
    update_calibrators: bool = True


class Retrained(NamedTuple):
    # None where nothing was trained.
    router: Router | None
    verdict: Verdict
    # The verdict is `swap`, but a curator must approve.
    hold: bool
    # Safe as JSON.
    metrics: dict[str, Any]


def retrain(
    rows: Rows,
    active: Router | None,
    prices: Prices,
    settings: Settings | None = None,
    progress: Progress = quiet,
    *,
    active_vectors: Array | None = None,
    screened: bool = False,
) -> Retrained:
    """`rows` are all that may be learned from, old and new, reference and production.

    With no active version the reference rows alone give the first. `metrics["waiting_rows"]` then counts the
    production rows left out: call again, with the first as `active`, to put them through the gate.
    `active_vectors` are the rows' vectors under the active version's encoder, where that is another one.
    Production rows on new tasks are screened as one batch, unless the caller has `screened` each of its batches.
    """
    settings = settings or Settings()
    everything, rows = rows, rows.scored()
    if not len(rows):
        return Retrained(None, Verdict(NO_DATA, "No row has a score to learn from."), False, {"rows": 0})
    unit_prices(prices, rows.models)
    if active is None:
        return _first(rows, prices, settings, progress)
    stacked((rows.vectors if active_vectors is None else active_vectors)[:1], active.size)
    training = rows.merged()
    new = int((~np.isin(training.digests(), active.record.digests)).sum())
    if new < settings.min_new_rows:
        reason = f"There are {new:,} new rows, and a retrain needs {settings.min_new_rows:,}."
        return Retrained(None, Verdict(BELOW_THRESHOLD, reason), False, {"rows": len(training), "new_rows": new})
    rows = rows if active_vectors is None else replace(everything, vectors=active_vectors).scored()
    fresh = ~rows.reference & ~np.isin(rows.keys, active.record.keys)
    if not screened and (reason := objection(active, rows.take(fresh))):
        return Retrained(None, Verdict(REGRESSION, reason), False, {"rows": len(training), "new_rows": new})
    candidate = train(training, None if settings.update_calibrators else active.calibrators, progress)
    metrics = _metrics(candidate, prices, settings) | {"new_rows": new}
    if not set(active.models) & set(candidate.models):
        reason = "The active version knows none of these models, so the two cannot be compared. A curator must approve."
        return Retrained(candidate, Verdict(SWAP, reason), True, metrics)
    progress(0.9, "Comparing with the active version")
    del training
    verdict, hold, compared = _compare(candidate, active, rows, prices, settings)
    if verdict.decision == SWAP and not hold and is_shuffled(candidate, rows.take(fresh)):
        doubt = "the new scores do not follow their tasks, as if rows had been joined wrongly"
        verdict, hold = verdict.overruled(SWAP, f"{verdict.reason} But {doubt}, so a curator must approve."), True
    return Retrained(candidate, verdict, hold, metrics | compared)


def _first(rows: Rows, prices: Prices, settings: Settings, progress: Progress) -> Retrained:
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
    judged, policy = rows.merged(trusting=True), settings.policy
    new = serve(candidate, candidate.record.predictions.astype(np.float64), judged, prices, policy)
    old = serve(active, active.out_of_sample(judged), judged, prices, policy)
    rate = exchange_rate(new, old, policy)
    verdict = judge(*utilities(new, old, judged, prices, rate), margin=settings.margin, metric="utility")
    if verdict.decision == NO_IMPROVEMENT:
        verdict = _by_predictions(verdict, new, old, judged, prices, rate, settings.margin)

    reference, trusted = rows.take(rows.reference).merged(), np.full(judged.scores.shape, np.nan)
    trusted[np.searchsorted(judged.keys, reference.keys)] = columns(reference.scores, rows.models, judged.models)
    after, before = squared_errors(new, old, trusted)
    count = len(after)
    metrics: dict[str, Any] = {"reference_rows": count, "cost_weight": rate, "harmful": False}
    if count:
        metrics |= {"reference_error": float(after.mean()), "active_reference_error": float(before.mean())}
    if judge(-after, -before).decision == REGRESSION and after.mean() > (1 + TOLERATED_RISE) * before.mean():
        rise = f"from {before.mean():.4f} to {after.mean():.4f}"
        reason = f"Squared error on {count:,} reference rows rose significantly, {rise}."
        return verdict.overruled(REGRESSION, reason), False, metrics | {"harmful": True}
    if verdict.decision == SWAP and count < settings.min_reference_rows:
        lack = f"{count:,} reference rows are too few to rule out bad data ({settings.min_reference_rows:,} are needed)"
        return verdict.overruled(SWAP, f"{verdict.reason} But {lack}, so a curator must approve."), True, metrics
    return verdict, False, metrics


def _by_predictions(
    verdict: Verdict, new: Served, old: Served, rows: Rows, prices: Prices, rate: float, margin: float
) -> Verdict:
    """Pass a gain that is too small to confirm by itself, where better predictions account for it.

    Utility differs only on the few rows that change their model, but squared error is measured on every score.
    """
    after, before = squared_errors(new, old, rows.scores)
    if (measured := verdict.improvement or 0) <= 0 or judge(-after, -before).decision != SWAP:
        return verdict
    expected = float(np.subtract(*utilities(new, old, replace(rows, scores=new.predictions), prices, rate)).mean())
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
