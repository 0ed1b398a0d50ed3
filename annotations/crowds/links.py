"""Making and finding entry links."""

from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse

from annotations.crowds.models import EntryLink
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
    try:
        link.clean_fields()
    except ValidationError as error:
        field, problems = next(iter(error.message_dict.items()))
        raise BadInput(f"{field}: {problems[0]}", field=field) from error
    secret = credentials.save_with_new_secret(link)
    audit.record(project, actor, "created entry link", link, quota=link.quota)
    return link, secret


def find_link(secret: str) -> EntryLink:
    link = EntryLink.objects.select_related("project").filter(digest=credentials.digest(secret)).first()
    if link is None:
        raise BadInput("This link is not valid. Check that you copied all of it.")
    if link.revoked:
        raise BadInput("This study has closed. If you have worked on it, your answers are recorded under your id.")
    return link


def entry_url(secret: str, base_url: str) -> str:
    """`base_url` serves where TIEBREAK_URL is not set."""
    return (settings.TIEBREAK_URL or base_url.rstrip("/")) + reverse("pages:enter", args=[secret])


def return_url(link: EntryLink, code: str) -> str:
    return link.return_url.replace("{code}", quote(code, safe=""))
