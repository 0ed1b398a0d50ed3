"""Subqueries that Django has no name for."""

from typing import Any

from django.db.models import Func, IntegerField, QuerySet, Subquery


def count_of(rows: QuerySet[Any]) -> Subquery:
    """Unlike `Count`, it groups by nothing, so no rows give 0."""
    return Subquery(rows.values(total=Func("pk", function="COUNT", output_field=IntegerField())))
