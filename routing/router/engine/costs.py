"""What a call costs."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from routing.router.engine.arrays import Array
from tiebreak.errors import BadInput

# {model: {"input": ..., "output": ...}} in USD per million tokens, as in a prices file.
Prices = Mapping[str, Mapping[str, float]]
OUTPUT_PER_INPUT = 3


def unit_prices(prices: Prices, models: Sequence[str]) -> Array:
    """(models,): input + 3 × output."""
    if missing := [model for model in models if not {"input", "output"} <= set(prices.get(model, ()))]:
        message = f"No price for {', '.join(map(repr, missing))}. Give each model an input and an output price."
        raise BadInput(message, field="prices", details={"models": missing})
    for model in models:
        if not all(0 <= prices[model][side] < math.inf for side in ("input", "output")):
            raise BadInput(f"The prices of {model!r} must be finite and at least 0.", field="prices")
    return np.array([prices[model]["input"] + OUTPUT_PER_INPUT * prices[model]["output"] for model in models], float)


def filled_costs(units: Array, given: Array) -> Array:
    """(rows, models). A gap is the model's price times the row's size, which the costs that it gives imply.

    A row that gives none is as large as the average row that does.
    """
    known = ~np.isnan(given)
    spent, listed = np.nansum(given, 1), known @ units
    sized = (listed > 0) & (spent > 0)
    size = np.full(len(given), spent[sized].sum() / listed[sized].sum() if sized.any() else 1.0)
    size[sized] = spent[sized] / listed[sized]
    return np.where(known, given, size[:, None] * units)


def relative(costs: Array, best: int) -> Array:
    """As a share of the best model's cost, or of the dearest's where the best is free."""
    base = costs[..., best, None]
    base = np.where(base > 0, base, costs.max(-1, keepdims=True))
    return np.asarray(costs / np.where(base > 0, base, 1))
