"""Stores and looks up what each model charges. An endpoint's price is that of its name."""

from collections.abc import Mapping

from django.db import transaction

from tiebreak.endpoints.models import Price
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.text import shorten

Prices = dict[str, dict[str, float]]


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
