"""A project's stored pictures. They are in the database, so that every host has them and they change with its rows."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet

from tiebreak import chat
from tiebreak.db import bulk
from tiebreak.errors import Conflict
from tiebreak.images.models import PictureChunk, StoredPicture
from tiebreak.images.picture import KEY_IN_JSON, Picture
from tiebreak.projects.models import Project

CHUNK_BYTES = 2**19
PAGE = 500


@transaction.atomic
def save(project: Project, pictures: Iterable[Picture], *, visible: bool = True) -> None:
    """Store those that the project lacks. Only `tiebreak.files.pictures` hides or removes one."""
    for picture in pictures:
        stored, is_new = StoredPicture.objects.get_or_create(
            project=project, key=picture.key, defaults={"visible": visible}
        )
        if is_new:
            starts = range(0, len(picture.data), CHUNK_BYTES)
            chunks = [(start, picture.data[start : start + CHUNK_BYTES]) for start in starts]
            bulk.insert(PictureChunk, ("start", "data"), chunks, picture=stored)
        elif visible and not stored.visible:
            StoredPicture.objects.filter(pk=stored.pk).update(visible=True)


def shown(project: Project) -> QuerySet[StoredPicture]:
    return StoredPicture.objects.filter(project=project, visible=True)


def find(project: Project, key: str) -> Picture | None:
    """Return a picture, unless no visible row of the project shows it."""
    chunks = PictureChunk.objects.filter(picture__in=shown(project).filter(key=key)).order_by("start")
    data = b"".join(chunks.values_list("data", flat=True))
    return Picture(key, data) if data else None


def load(project: Project, key: str) -> Picture:
    """Return the picture of a row that was just read."""
    if (picture := find(project, key)) is None:
        raise Conflict("A picture was erased or retracted meanwhile. Try again.")
    return picture


def with_data_urls(project: Project, messages: list[chat.Message]) -> list[dict[str, Any]]:
    """Return messages in OpenAI's shape, with each picture as an `image_url` part that holds it."""
    return chat.with_parts(messages, lambda key: chat.url_part(load(project, key).data_url))


def has_pictures(column: str) -> Q:
    """Match the rows that have a picture's key as a value in a column of JSON."""
    return Q(**{f"{column}__contains": '"picture-'}) & Q(**{f"{column}__regex": KEY_IN_JSON.pattern})


def keys_by_row(rows: QuerySet[Any], column: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the id of each row that has pictures in a column of JSON, with their keys."""
    for page in bulk.pages(rows.filter(has_pictures(column)), column, size=PAGE):
        yield from ((pk, KEY_IN_JSON.findall(text)) for pk, text in page)
