"""Two routers on the same rows, both out of sample."""

from dataclasses import dataclass

import numpy as np

from routing.router.engine.arrays import Array, row_means
from routing.router.engine.costs import Prices, filled_costs, relative, unit_prices
from routing.router.engine.policies import Policy
from routing.router.engine.router import Router
from routing.router.engine.rows import Rows, columns

MAX_ROWS_PER_SCORE = 20
# What the best model's cost is worth in score, where the policy does not say, and the range that it may say.
USUAL_RATE, LEAST_RATE, GREATEST_RATE = 0.1, 0.02, 1.0


@dataclass(frozen=True, eq=False)
class Served:
    """What a router does with some rows, in the terms of their models."""

    predictions: Array  # NaN for a model that it does not know
    chosen: Array
    best: int
    weight: float | None


def serve(router: Router, predictions: Array, rows: Rows, prices: Prices, policy: Policy) -> Served:
    """A model that the rows do not have is retired, so it is not offered."""
    gone = set(router.models) - set(rows.models)
    rule = router.rule(prices, policy, gone)
    costs = filled_costs(router.priced(prices, gone)[0], columns(rows.costs, rows.models, router.models))
    place = np.array([-1 if model in gone else rows.models.index(model) for model in router.models])
    chosen = place[rule.choose(predictions, relative(costs, rule.best))]
    return Served(columns(predictions, router.models, rows.models), chosen, int(place[rule.best]), rule.weight)


def exchange_rate(candidate: Served, active: Served, policy: Policy) -> float:
    """One price of cost in score for both, so that neither wins by spending more or less."""
    if policy.kind == "cost_weight":
        return policy.value
    weights = [one.weight for one in (candidate, active) if one.weight is not None]
    return float(np.clip(np.mean(weights), LEAST_RATE, GREATEST_RATE)) if weights else USUAL_RATE


def utilities(candidate: Served, active: Served, rows: Rows, prices: Prices, rate: float) -> tuple[Array, Array]:
    """Each row's score − rate × relative cost, under the candidate and under the active version.

    A missing score is estimated doubly robustly among the rows on which the two make the same pair of choices.
    Where few of those rows score one of the pair, the difference is scaled down; where none does, it is 0.
    """
    row, guess = np.arange(len(rows)), row_means(np.stack([candidate.predictions, active.predictions], 2))
    costs = relative(filled_costs(unit_prices(prices, rows.models), rows.costs), candidate.best)
    pair = np.unique(candidate.chosen * len(rows.models) + active.chosen, return_inverse=True)[1]
    values, evidence = [], np.ones(len(rows))
    for chosen in (candidate.chosen, active.chosen):
        error = rows.scores[row, chosen] - guess[row, chosen]
        share = (np.bincount(pair, ~np.isnan(error)) / np.bincount(pair))[pair]
        score = guess[row, chosen] + np.nan_to_num(error) / np.where(share > 0, share, 1)
        values.append(score - rate * costs[row, chosen])
        evidence = np.minimum(evidence, share * MAX_ROWS_PER_SCORE)
    middle, half = (values[0] + values[1]) / 2, evidence * (values[0] - values[1]) / 2
    return middle + half, middle - half


def squared_errors(candidate: Served, active: Served, scores: Array) -> tuple[Array, Array]:
    """Mean squared errors on each row that has a score for a model that both know."""
    scores = np.where(np.isnan(candidate.predictions + active.predictions), np.nan, scores)
    some = ~np.isnan(scores).all(1)
    new, old = (row_means(np.square(one.predictions - scores))[some] for one in (candidate, active))
    return new, old
