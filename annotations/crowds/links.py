"""Making and finding entry links."""

from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse

from annotations.crowds.models import EntryLink, Worker
from annotations.crowds.platforms import default_return_url
from tiebreak.errors import BadInput
from tiebreak.projects import audit, credentials
from tiebreak.projects.models import Project
from tiebreak.text import storable

TERMS = (
    *("name", "consent", "quota", "max_workers"),
    *("completion_code", "screened_out_code", "return_url", "id_parameter"),
)


@transaction.atomic
def create_link(project: Project, *, actor: str, **terms: Any) -> tuple[EntryLink, str]:
    """`terms` are among `TERMS`. The secret cannot be read again."""
    given = {name: storable(value.strip()) if isinstance(value, str) else value for name, value in terms.items()}
    link = EntryLink(project=project, **given)
    if "return_url" not in given:
        link.return_url = default_return_url(link.id_parameter)
    try:
        link.clean_fields()
    except ValidationError as error:
        field, problems = next(iter(error.message_dict.items()))
        raise BadInput(f"{field}: {problems[0]}", field=field) from error
    secret = credentials.save_with_new_secret(link)
    audit.record(project, actor, "created entry link", link, quota=link.quota)
    return link, secret


def find_link(secret: str) -> EntryLink:
    """Return the link even if it is revoked, since it still serves those who came through it."""
    link = EntryLink.objects.select_related("project").filter(digest=credentials.digest(secret)).first()
    if link is None:
        raise BadInput("This link is not valid. Check that you copied all of it.")
    return link


def entry_url(secret: str, base_url: str) -> str:
    """`base_url` serves where TIEBREAK_URL is not set."""
    return (settings.TIEBREAK_URL or base_url.rstrip("/")) + reverse("pages:enter", args=[secret])


def return_url(worker: Worker) -> str:
    """Return the address at which a worker hands in their code, or an empty text if there is none."""
    url = worker.link.return_url
    for name in ("code", "worker_id", "study_id", "session_id"):
        url = url.replace(f"{{{name}}}", quote(getattr(worker, name), safe=""))
    return url
