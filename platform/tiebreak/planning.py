"""Tells SQLite's query planner that a project has many rows.

Untold, it expects ten for any value of any index, and so may read a whole project to find one comparison's votes.
The figures are fixed rather than measured: those of a new, empty study would mislead it for as long as a server runs.
"""

from typing import Any

from django.db import connections

TABLE_ROWS, PROJECT_ROWS = 1_000_000, 50_000
# A partial index is taken to hold one row in this many, and any other column to narrow a search to this many.
FEW = 10

BY_PROJECT = """
    SELECT t.name, i.name, i.partial, i."unique", (SELECT COUNT(*) FROM pragma_index_info(i.name))
    FROM sqlite_master t, pragma_index_list(t.name) i, pragma_index_info(i.name) c
    WHERE t.type = 'table' AND c.seqno = 0 AND c.name = 'project_id'
"""


def describe_indexes(using: str, **signal: Any) -> None:
    """Runs after every migration."""
    connection = connections[using]
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        figures = []
        for table, index, partial, unique, columns in cursor.execute(BY_PROJECT).fetchall():
            share = FEW if partial else 1
            rows = [TABLE_ROWS // share, PROJECT_ROWS // share, *[FEW] * (columns - 1)]
            if unique:
                rows[-1] = 1
            figures.append((table, index, " ".join(map(str, rows))))
        # This makes the table of figures if need be, and has the connection read it.
        cursor.execute("ANALYZE sqlite_master")
        cursor.execute("DELETE FROM sqlite_stat1")
        cursor.executemany("INSERT INTO sqlite_stat1 VALUES (%s, %s, %s)", figures)
        cursor.execute("ANALYZE sqlite_master")
