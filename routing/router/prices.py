"""Parses, stores and looks up what each model charges."""

from collections.abc import Mapping

from django.db import transaction

from routing.router.formats import MAX_COST, model_name
from routing.router.models import Price
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.readers import Source, read_document
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.text import shorten, storable

Prices = dict[str, dict[str, float]]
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


def prices_of(project: Project) -> Prices:
    rows = Price.objects.filter(project=project.pk).values_list("model", "input", "output")
    return {model: {"input": asked, "output": answered} for model, asked, answered in sorted(rows)}


@transaction.atomic
def set_prices(project: Project, prices: Mapping[str, dict[str, float]], *, actor: str) -> Prices:
    """Set these models' prices, which apply from the next request, and return the prices of all models."""
    before = prices_of(project)
    if changed := {model: price for model, price in sorted(prices.items()) if before.get(model) != price}:
        Price.objects.bulk_create(
            [Price(project=project, model=model, **price) for model, price in changed.items()],
            update_conflicts=True,
            unique_fields=["project", "model"],
            update_fields=["input", "output"],
        )
        audit.record(project, actor, "set prices", shorten(", ".join(changed), 200), prices=changed)
    return before | changed


@transaction.atomic
def remove_price(price: Price, *, actor: str) -> None:
    audit.record(price.project, actor, "removed a price", price.model)
    price.delete()
