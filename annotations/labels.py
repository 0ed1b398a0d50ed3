"""The model names and categories of a project, found without reading its rows."""

from typing import Any

from django.db import connection
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from annotations.models import Prompt, Response
from tiebreak.projects.models import Project

MOST = 500
# Each step jumps along the index to the next value, which DISTINCT does on neither database.
_ALL = """
    WITH RECURSIVE seen (label) AS (SELECT ({first}) UNION ALL SELECT ({next}) FROM seen WHERE label IS NOT NULL)
    SELECT label FROM seen WHERE label IS NOT NULL LIMIT %s
"""


def model_names(project: Project) -> list[str]:
    return _labels(Response.objects.filter(project=project), "model")


def categories(project: Project) -> list[str]:
    return _labels(Prompt.objects.filter(project=project), "category")


def _labels(rows: QuerySet[Any], column: str) -> list[str]:
    (first, first_values), (following, following_values) = (
        rows.filter(**{f"{column}__gt": last}).order_by(column).values(column)[:1].query.sql_with_params()
        for last in ("", RawSQL("seen.label", ()))
    )
    with connection.cursor() as cursor:
        cursor.execute(_ALL.format(first=first, next=following), [*first_values, *following_values, MOST])
        return [label for (label,) in cursor.fetchall()]
