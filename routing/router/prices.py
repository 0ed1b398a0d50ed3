"""Parses a file or a request that gives what each model charges."""

from routing.router.formats import MAX_COST, model_name
from tiebreak import values
from tiebreak.endpoints.prices import Prices
from tiebreak.errors import BadInput
from tiebreak.files.readers import Source, read_document
from tiebreak.text import shorten, storable

EXAMPLE = '{"MODEL": {"input": 0.15, "output": 0.6}}, in USD per million tokens'
MAX_PRICES = 5000
MAX_FILE_BYTES = 4 * 2**20


def parse_prices(given: object) -> Prices:
    if not isinstance(given, dict) or not 0 < len(given) <= MAX_PRICES:
        raise BadInput(f"prices must be like {EXAMPLE}, for 1 to {MAX_PRICES:,} models")
    prices: Prices = {}
    for model, price in given.items():
        name = model_name(storable(model))
        prices[name] = {}
        for side in ("input", "output"):
            place = f"the {side} price of {shorten(name)!r}"
            found = values.number({place: price.get(side)}, place, 0, MAX_COST) if isinstance(price, dict) else None
            if found is None:
                raise BadInput(f"{place} is missing; prices are like {EXAMPLE}")
            prices[name][side] = found
    return prices


def read_prices(source: Source) -> Prices:
    return read_document(source, parse_prices, MAX_FILE_BYTES)
