"""Simulated rows put straight into a new database, for studies too large to import."""

from typing import Any

import numpy as np


def store(model: Any, shared: dict[str, Any], /, **columns: Any) -> None:
    """Each column is an array or an iterable. The database is new, so the rows get the keys 1, 2, 3 and so on."""
    from django.db import transaction

    from tiebreak.db import bulk

    values = (column.tolist() if isinstance(column, np.ndarray) else column for column in columns.values())
    with transaction.atomic():
        for rows in bulk.chunks(zip(*values, strict=True), 50_000):
            bulk.insert(model, list(columns), rows, **shared)


def names(start: str, numbers: Any) -> Any:
    return np.char.add(start, np.char.zfill(numbers.astype(str), 8))
