"""The control by which a page's votes are filtered and split. Its template is `admin/annotations/slices.html`."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from django.db.models import Max, Min

from annotations import ledger
from annotations.models import Judgment
from annotations.stored_slices import ProjectSlicer
from annotations.totals import has_many_votes
from tiebreak.db import bulk
from tiebreak.projects.models import Project
from tiebreak.text import shorten

# The choices come from this many votes of a large project.
SAMPLE = 2000
MAX_FIELDS, MAX_VALUES = 100, 200


def slice_controls(
    project: Project, where: Sequence[str], by: Sequence[str], *, several: bool = True
) -> dict[str, Any]:
    """Return the template's `slicing`, given the page's parameters. `several` allows more than one `by`."""
    is_sample = has_many_votes(project)
    found = ProjectSlicer(project, _sample(project) if is_sample else None).values()
    labels = {
        ("import", str(pk)): f"{pk}: {PurePath(files).name}" for pk, files in project.imports.values_list("pk", "files")
    }

    def choice(name: str, value: str) -> dict[str, str]:
        return {"filter": f"{name}={value}", "field": name, "label": shorten(labels.get((name, value), value))}

    fields = [
        {
            "name": name,
            "choices": [choice(name, value) for value in values[:MAX_VALUES]],
            "has_more": is_sample or len(values) > MAX_VALUES,
        }
        for name, values in list(found.items())[:MAX_FIELDS]
    ]
    by = list(dict.fromkeys(filter(None, by)))
    return {
        "fields": fields,
        "filters": [choice(*one.partition("=")[::2]) | {"filter": one} for one in dict.fromkeys(where)],
        "splits": [*by, ""] if several or not by else by,
        "names": list(dict.fromkeys([*(one["name"] for one in fields), *by])),
    }


def _sample(project: Project) -> list[int]:
    """Return the newest votes, and some from all through the project, without reading the rest."""
    rows, half = Judgment.with_hidden.filter(project=project), SAMPLE // 2
    first, last = (rows.aggregate(end=end("pk"))["end"] for end in (Min, Max))
    # An odd step does not fall in with votes that alternate.
    spread = range(first, last, (last - first) // half | 1)
    newest = rows.order_by("-pk").values_list("pk", flat=True)[:half]
    return list(ledger.standing(project).filter(pk__in=bulk.listed([*spread, *newest])).values_list("pk", flat=True))
