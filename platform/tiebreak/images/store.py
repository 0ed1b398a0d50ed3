"""Reading a project's stored pictures."""

from tiebreak import chat
from tiebreak.errors import Conflict
from tiebreak.images.models import StoredPicture
from tiebreak.images.picture import Picture
from tiebreak.projects.models import Project


def find(project: Project, key: str) -> Picture | None:
    """Return a picture, unless no visible row of the project shows it."""
    data = StoredPicture.objects.filter(project=project, key=key, visible=True).values_list("data", flat=True).first()
    return None if data is None else Picture(key, bytes(data))


def load(project: Project, key: str) -> Picture:
    """Return the picture of a row that was just read."""
    if (picture := find(project, key)) is None:
        raise Conflict("A picture was erased or retracted meanwhile. Try again.")
    return picture


def with_data_urls(project: Project, messages: list[chat.Message]) -> list[dict[str, object]]:
    """Return messages in OpenAI's shape, with each picture as an `image_url` part that holds it."""
    return chat.with_parts(messages, lambda key: chat.url_part(load(project, key).data_url))
