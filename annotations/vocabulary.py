"""The names by which a project's votes and comparisons are filtered: models, categories, annotators and flags."""

from typing import Any

from django.db import connection
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from annotations.models import Annotator, Judgment, Prompt, Response
from tiebreak.projects.models import Project
from tiebreak.projects.vocabulary import Vocabulary, stored

# A vote keeps its own category, which need not be its prompt's.
CATEGORIES = Vocabulary("category", stored(Prompt, "category"), stored(Judgment, "category"))
MODELS = Vocabulary("model", stored(Response, "model"))
ANNOTATORS = Vocabulary("annotator", stored(Annotator, "name"))
RANKINGS = Vocabulary("ranking", stored(Judgment, "ranking"))
# The trust model, on a higher floor, adds them.
FLAGS = Vocabulary("flag")


MAX_LISTED = 500
# Each step jumps along the index to the next value, which DISTINCT does on neither database.
_DISTINCT_SQL = """
    WITH RECURSIVE seen (label) AS (SELECT ({first}) UNION ALL SELECT ({next}) FROM seen WHERE label IS NOT NULL)
    SELECT label FROM seen WHERE label IS NOT NULL LIMIT %s
"""


def model_names(project: Project) -> list[str]:
    return _distinct(Response.objects.filter(project=project), "model")


def categories(project: Project) -> list[str]:
    return _distinct(Prompt.objects.filter(project=project), "category")


def _distinct(rows: QuerySet[Any], column: str) -> list[str]:
    """Return up to `MOST` values of an indexed column, in order, without reading every row."""
    (first, first_values), (following, following_values) = (
        rows.filter(**{f"{column}__gt": last}).order_by(column).values(column)[:1].query.sql_with_params()
        for last in ("", RawSQL("seen.label", ()))
    )
    with connection.cursor() as cursor:
        cursor.execute(
            _DISTINCT_SQL.format(first=first, next=following), [*first_values, *following_values, MAX_LISTED]
        )
        return [label for (label,) in cursor.fetchall()]
