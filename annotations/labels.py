"""The model names and categories of a project, found without reading its rows."""

from django.db import connection

from annotations.models import Prompt, Response
from tiebreak.projects.models import Project

MOST = 500
# Each step jumps along the index to the next value, which DISTINCT does on neither database.
_AFTER = """
    SELECT {column} FROM {table}
    WHERE project_id = %s AND {column} > {last}
        AND (batch_id IS NULL OR batch_id NOT IN (SELECT id FROM files_import WHERE published IS NULL))
    ORDER BY {column} LIMIT 1
"""
_ALL = """
    WITH RECURSIVE seen (label) AS (SELECT ({first}) UNION ALL SELECT ({next}) FROM seen WHERE label IS NOT NULL)
    SELECT label FROM seen WHERE label IS NOT NULL LIMIT %s
"""


def model_names(project: Project) -> list[str]:
    return _labels(project, Response._meta.db_table, "model")


def categories(project: Project) -> list[str]:
    return _labels(project, Prompt._meta.db_table, "category")


def _labels(project: Project, table: str, column: str) -> list[str]:
    first, following = (_AFTER.format(table=table, column=column, last=last) for last in ("''", "seen.label"))
    with connection.cursor() as cursor:
        cursor.execute(_ALL.format(first=first, next=following), [project.pk, project.pk, MOST])
        return [label for (label,) in cursor.fetchall()]
