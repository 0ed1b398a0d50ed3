"""How a router does on scored rows, with the data for the frontier and calibration plots."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from routing.router.engine.arrays import Array
from routing.router.engine.calibration import binned
from routing.router.engine.costs import Prices, filled_costs, relative
from routing.router.engine.frontier import apgr, cost_of_quality, upper_hull
from routing.router.engine.policies import Policy, by_weight
from routing.router.engine.router import DEFAULT_POLICY, TUNING_ROWS, Router
from routing.router.engine.rows import Rows
from routing.router.engine.tuning import completed, telling_weights
from tiebreak.errors import BadInput

CALIBRATION_BINS = 10
Points = list[dict[str, float]]


@dataclass(frozen=True)
class Report:
    """Every cost is a share of what sending all rows to the best model costs."""

    rows: int
    best: str
    best_quality: float
    # Under the policy.
    quality: float
    quality_kept: float
    relative_cost: float
    # What the best fixed mix pays for that quality; None if no mix reaches it.
    fixed_mix_cost: float | None
    # The share of rows whose chosen model has a score. The quality of the others is estimated.
    coverage: float
    squared_error: float
    calibration_error: float
    # Between the cheapest model and the best; None unless the best is dearer and better.
    apgr: float | None
    # {model: {cost, quality, share, scores}}, where share is its part of the traffic.
    models: dict[str, dict[str, float]]
    # [{cost, quality}] by rising cost: the router at every cost weight, and the corners of the best fixed mix.
    frontier: Points
    fixed_mix: Points
    # [{predicted, actual, count}]
    calibration: Points

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def evaluate(
    router: Router, rows: Rows, prices: Prices, policy: Policy = DEFAULT_POLICY, exclude: Collection[str] = ()
) -> Report:
    """Tasks that the router was trained on are scored out of sample too."""
    rows = rows.for_models(router.models)
    rows = rows.take(np.flatnonzero(~np.isnan(rows.scores).all(1)))
    if not len(rows):
        raise BadInput(f"No row scores a model that the router knows: {', '.join(router.models)}.", field="scores")
    return _report(router, router.out_of_sample(rows), rows.scores, rows.costs, prices, policy, exclude)


def held_out_report(
    router: Router, prices: Prices, policy: Policy = DEFAULT_POLICY, exclude: Collection[str] = ()
) -> Report:
    """On its own training rows, each left out in turn. It needs no data, and follows the prices given."""
    record = router.record
    predictions, scores = (part[:TUNING_ROWS].astype(np.float64) for part in (record.predictions, record.scores))
    return _report(router, predictions, scores, np.full(scores.shape, np.nan), prices, policy, exclude)


def _report(
    router: Router,
    predictions: Array,
    scores: Array,
    given_costs: Array,
    prices: Prices,
    policy: Policy,
    exclude: Collection[str],
) -> Report:
    rule, (units, offered) = router.rule(prices, policy, exclude), router.priced(prices, exclude)
    row, best, proven = np.arange(len(scores)), rule.best, np.flatnonzero(rule.proven)
    full, spent = completed(scores, predictions), filled_costs(units, np.where(offered, given_costs, np.nan))
    costs, means = relative(spent, best), spent.mean(0)
    spent = spent / (means[best] or means.max() or 1)
    model_cost, model_quality = spent.mean(0), full.mean(0).clip(0, 1)

    def outcome(chosen: Array) -> tuple[float, float]:
        return float(spent[row, chosen].mean()), float(full[row, chosen].mean().clip(0, 1))

    chosen, offers = rule.choose(predictions, costs), (predictions[:, proven], costs[:, proven])
    cost, quality = outcome(chosen)
    frontier = sorted({outcome(proven[by_weight(*offers, weight)]) for weight in telling_weights(*offers, 60)})
    mix = upper_hull(model_cost[proven], model_quality[proven])
    predicted, actual, counts = binned(predictions, scores, CALIBRATION_BINS)
    weak, top = proven[model_cost[proven].argmin()], float(model_quality[best])
    return Report(
        rows=len(row),
        best=router.models[best],
        best_quality=top,
        quality=quality,
        quality_kept=quality / top if top else 1.0,
        relative_cost=cost,
        fixed_mix_cost=cost_of_quality(mix, quality),
        coverage=float((~np.isnan(scores[row, chosen])).mean()),
        squared_error=float(np.nanmean(np.square(predictions - scores))),
        calibration_error=float(np.average(np.abs(predicted - actual), weights=counts)),
        apgr=apgr(predictions[:, best] - predictions[:, weak], full[:, best] - full[:, weak]),
        models={
            router.models[at]: {
                "cost": float(model_cost[at]),
                "quality": float(model_quality[at]),
                "share": float((chosen == at).mean()),
                "scores": int((~np.isnan(scores[:, at])).sum()),
            }
            for at in np.flatnonzero(offered)
        },
        frontier=[{"cost": x, "quality": y} for x, y in frontier],
        fixed_mix=[{"cost": x, "quality": y} for x, y in mix],
        calibration=[
            {"predicted": float(x), "actual": float(y), "count": int(count)}
            for x, y, count in zip(predicted, actual, counts, strict=True)
        ],
    )
