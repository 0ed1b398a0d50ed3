"""Keeps a project's pictures in step with its rows.

A picture is served while a visible row shows it, kept unseen while only a hidden row or a retracted import's copy has
it, and otherwise deleted. Nothing is counted along the way: the rows are asked, so no change to them can be missed.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import orjson
from django.db import transaction
from django.db.models import Q, QuerySet

from tiebreak.db import bulk
from tiebreak.files.models import HIDDEN, Import, Imported, RetractedRow
from tiebreak.images import store
from tiebreak.images.models import StoredPicture
from tiebreak.images.picture import KEY_IN_JSON
from tiebreak.images.reading import Pictures
from tiebreak.progress import Progress
from tiebreak.projects.models import Project
from tiebreak.projects.text_places import Place, all_places

PICTURES_PER_WRITE = 8


def store_hidden(batch: Import, pictures: Pictures, progress: Progress) -> list[str]:
    """Store the pictures of the rows that an import has written, and return their keys for `show`.

    So none is stored for a row that was rejected, or left out because of an erasure.
    """
    if not pictures:
        return []
    places = [place for place in _places() if issubclass(place.model, Imported)]
    written = (key for place in places for key in _keys(place, place.rows(batch.project).filter(batch=batch)))
    keys = [key for key in dict.fromkeys(written) if key in pictures]
    for count, some in enumerate(bulk.chunks(keys, PICTURES_PER_WRITE)):
        progress(done := count * PICTURES_PER_WRITE, len(keys), f"Storing pictures: {done:,}")
        with bulk.short_write():
            store.save(batch.project, (pictures[key] for key in some), visible=False)
    return keys


def show(project: Project, keys: list[str]) -> None:
    """Serve these pictures. Call it in the transaction that makes their rows visible."""
    for some in bulk.chunks(keys):
        StoredPicture.objects.filter(project=project, key__in=some).update(visible=True)


def sweep(project: Project) -> int:
    """Show, hide and delete pictures as the rows now stand, and count those deleted. Hold the project's import lock."""
    stored = list(StoredPicture.objects.filter(project=project).values_list("pk", "key", "visible"))
    if not stored:
        return 0
    seen, kept = set[str](), set[str]()
    for place in _places():
        seen.update(_keys(place, place.model._default_manager.filter(**{place.project_path: project.pk})))
        if issubclass(place.model, Imported):
            kept.update(_keys(place, place.rows(project).filter(batch__in=project.imports.filter(HIDDEN))))
            kept.update(_keys_in_copies(project, place))
    for is_seen in (True, False):
        changed = (pk for pk, key, visible in stored if visible != is_seen == (key in seen))
        for some in bulk.chunks(changed):
            StoredPicture.objects.filter(pk__in=bulk.listed(some)).update(visible=is_seen)
    unused = [pk for pk, key, _ in stored if key not in seen and key not in kept]
    for some in bulk.chunks(unused, 20 * PICTURES_PER_WRITE):
        with transaction.atomic():
            bulk.delete(StoredPicture.objects.filter(pk__in=bulk.listed(some)))
    return len(unused)


def rows_showing(project: Project, keys: Collection[str], *, but_not: Collection[tuple[type, int]]) -> Counter[str]:
    """Count, by their places' labels, the rows that have any of these pictures. `but_not` holds models and ids."""
    found: Counter[str] = Counter()
    for place in _places() if keys else ():
        having = Q(*((f"{column}__contains", key) for column in place.pictures for key in keys), _connector=Q.OR)
        ids = place.rows(project).filter(having).values_list("pk", flat=True)
        found.update(place.label for pk in ids if (place.model, pk) not in but_not)
    return found


def _places() -> list[Place]:
    return [place for place in all_places() if place.pictures]


def _keys(place: Place, rows: QuerySet[Any]) -> Iterator[str]:
    return (key for column in place.pictures for _, keys in store.keys_by_row(rows, column) for key in keys)


def _keys_in_copies(project: Project, place: Place) -> Iterator[str]:
    copies = RetractedRow.objects.filter(batch__project=project, table=place.model._meta.db_table)
    for page in bulk.pages(copies.filter(data__contains="picture-"), "data", size=store.PAGE):
        for row in (orjson.loads(data) for _, data in page):
            yield from (key for column in place.pictures for key in KEY_IN_JSON.findall(row.get(column) or ""))
