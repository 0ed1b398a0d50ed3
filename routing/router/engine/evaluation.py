"""Reports a router's quality and cost on scored rows, with the data for its frontier and calibration plots."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from routing.router.engine import policies
from routing.router.engine.dataset import Array, Rows
from routing.router.engine.policies import Policy, Prices, best_at_weight, candidate_weights, relative_costs
from routing.router.engine.predictor import bin_means
from routing.router.engine.router import DEFAULT_POLICY, TUNING_ROWS, Router
from tiebreak.errors import BadInput

CALIBRATION_BINS = 10
Point = tuple[float, float]


@dataclass(frozen=True)
class Report:
    """A router's figures. Every cost is a share of the cost of sending all rows to the best model."""

    rows: int
    best: str
    best_quality: float
    # These three are under the policy.
    quality: float
    quality_kept: float
    relative_cost: float
    # The least cost of that quality when models get fixed shares of the tasks; None if no such mix reaches it.
    fixed_mix_cost: float | None
    # The share of rows whose chosen model has a score. The quality of the others is estimated.
    coverage: float
    squared_error: float
    calibration_error: float
    # See `apgr`: between the cheapest model and the best. None unless the best costs more and scores higher.
    apgr: float | None
    # {model: {cost, quality, share, scores}}, where share is its part of the traffic.
    models: dict[str, dict[str, float]]
    # [{cost, quality}] by rising cost: the router at every cost weight, and the corners of the best fixed mix.
    frontier: list[dict[str, float]]
    fixed_mix: list[dict[str, float]]
    # [{predicted, actual, count}]
    calibration: list[dict[str, float]]


def evaluate(
    router: Router, rows: Rows, prices: Prices, policy: Policy = DEFAULT_POLICY, exclude: Collection[str] = ()
) -> Report:
    """Evaluate the router on `rows`. Tasks that it was trained on are predicted out of sample too."""
    rows = rows.for_models(router.models)
    rows = rows.take(np.flatnonzero(~np.isnan(rows.scores).all(1)))
    if not len(rows):
        raise BadInput(f"No row scores a model that the router knows: {', '.join(router.models)}.", field="scores")
    return _report(router, router.out_of_sample(rows), rows.scores, rows.costs, prices, policy, exclude)


def held_out_report(
    router: Router, prices: Prices, policy: Policy = DEFAULT_POLICY, exclude: Collection[str] = ()
) -> Report:
    """Evaluate the router at these prices on its stored leave-one-out predictions, so that no data is needed."""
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
    full = policies.doubly_robust_scores(scores, predictions)
    spent = policies.fill_costs(units, np.where(offered, given_costs, np.nan))
    costs, means = relative_costs(spent, best), spent.mean(0)
    spent = spent / (means[best] or means.max() or 1)
    model_cost, model_quality = spent.mean(0), full.mean(0).clip(0, 1)

    def outcome(chosen: Array) -> tuple[float, float]:
        return float(spent[row, chosen].mean()), float(full[row, chosen].mean().clip(0, 1))

    chosen, offers = rule.choose(predictions, costs), (predictions[:, proven], costs[:, proven])
    cost, quality = outcome(chosen)
    frontier = sorted({outcome(proven[best_at_weight(*offers, weight)]) for weight in candidate_weights(*offers, 60)})
    mix = upper_hull(model_cost[proven], model_quality[proven])
    predicted, actual, counts = bin_means(predictions, scores, CALIBRATION_BINS)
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


def upper_hull(costs: Array, qualities: Array) -> list[Point]:
    """Return the corners of the best quality that fixed shares of the models give for each cost, by rising cost."""
    hull: list[Point] = []
    for x, y in sorted(zip(costs.tolist(), qualities.tolist(), strict=True), key=lambda point: (point[0], -point[1])):
        if hull and y <= hull[-1][1]:
            continue
        while len(hull) > 1:
            (x0, y0), (x1, y1) = hull[-2:]
            if (y1 - y0) * (x - x0) > (y - y0) * (x1 - x0):
                break
            hull.pop()
        hull.append((x, y))
    return hull


def cost_of_quality(curve: Sequence[Point], quality: float) -> float | None:
    """Return the cost at which a rising curve of (cost, quality) first reaches `quality`, or None."""
    for at, (x, y) in enumerate(curve):
        if y >= quality - 1e-12:
            return float(np.interp(quality, [curve[at - 1][1], y], [curve[at - 1][0], x])) if at else x
    return None


def apgr(priority: Array, gains: Array) -> float | None:
    """Return the average performance gap recovered, as rows move to the strong model in order of priority.

    `gains` is the strong model's score minus the weak one's. Random order gives 0.5; tied rows move together.
    """
    if gains.sum() <= 0:
        return None
    group = np.unique(-priority, return_inverse=True)[1]
    moved, recovered = (np.append(0, np.bincount(group, weights).cumsum()) for weights in (None, gains))
    return float(np.trapezoid(recovered / gains.sum(), moved / len(gains)))
