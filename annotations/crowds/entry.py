"""Making entry links, and admitting the workers who arrive through them.

A worker's id only ever finds a `Worker` of the link's project, never a name or an account.
"""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse

from annotations.budget import votes_left
from annotations.crowds.models import ID_LENGTH, PROLIFIC_ID, EntryLink, Worker
from annotations.leasing import annotator_for
from tiebreak.errors import BadInput, Conflict
from tiebreak.projects import audit, credentials
from tiebreak.projects.invites import link_only_user
from tiebreak.projects.members import add_member
from tiebreak.projects.models import Member, Project, Role
from tiebreak.text import storable

PROLIFIC_RETURN = "https://app.prolific.com/submissions/complete?cc={code}"
# Prolific's names, then MTurk's.
STUDY_PARAMETERS = ("STUDY_ID", "hitId")
SESSION_PARAMETERS = ("SESSION_ID", "assignmentId")
# MTurk's assignmentId for someone who is looking at a task and has not accepted it.
MTURK_PREVIEW = "ASSIGNMENT_ID_NOT_AVAILABLE"
# The fields of a link that a curator sets.
TERMS = (
    *("name", "consent", "quota", "max_workers"),
    *("completion_code", "screened_out_code", "return_url", "id_parameter"),
)
ACTOR = "entry link"
RETURN_IT = "Please return it, so that it frees your place."


@transaction.atomic
def create_link(project: Project, *, actor: str, **terms: Any) -> tuple[EntryLink, str]:
    """Create a link with these `TERMS`. Returns it and its secret, which cannot be read again."""
    given = {name: storable(value.strip()) if isinstance(value, str) else value for name, value in terms.items()}
    link = EntryLink(project=project, **given)
    if "return_url" not in given:
        link.return_url = PROLIFIC_RETURN if link.id_parameter == PROLIFIC_ID else ""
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
    return credentials.full_url(reverse("pages:enter", args=[secret]), base_url)


def return_url(worker: Worker) -> str:
    """Return the address at which a worker hands in their code, or an empty text if there is none."""
    url = worker.link.return_url
    for name in ("code", "worker_id", "study_id", "session_id"):
        url = url.replace(f"{{{name}}}", quote(getattr(worker, name), safe=""))
    return url


@dataclass(frozen=True)
class Arrival:
    """The ids that came with a link. One that is missing or unusable is empty."""

    worker_id: str
    study_id: str
    session_id: str

    @property
    def is_preview(self) -> bool:
        return self.session_id == MTURK_PREVIEW


def read_arrival(query: Mapping[str, object], id_parameter: str) -> Arrival:
    def first_id(*names: str) -> str:
        return next(filter(is_id, (str(query.get(name, "")).strip() for name in names)), "")

    return Arrival(first_id(id_parameter), first_id(*STUDY_PARAMETERS), first_id(*SESSION_PARAMETERS))


def is_id(text: str) -> bool:
    """Tell an id from a placeholder that the platform left unfilled, which would put every worker in one account."""
    return 0 < len(text) <= ID_LENGTH and text.isprintable() and not {"{", "}"} & set(text)


def records_of(project: Project, worker_id: str) -> list[Worker]:
    """Return one person's rows from all of the project's links, the latest first. The id's case does not matter."""
    workers = project.workers.select_related("annotator__project", "link").exclude(worker_id="")
    alike = list(workers.filter(worker_id__iexact=worker_id).order_by("-pk"))
    # A database from 0.1.0 may hold two people whose ids differ only in case. Each keeps their own.
    exact = [one for one in alike if one.worker_id == worker_id]
    return exact or [one for one in alike if one.worker_id == alike[-1].worker_id]


def known_worker(link: EntryLink, worker_id: str, study_id: str = "") -> Worker | None:
    """Return the work that this arrival resumes. Another study or HIT on the same link is new work."""
    on_link = (one for one in records_of(link.project, worker_id) if one.link_id == link.pk)
    return next((one for one in on_link if not study_id or one.study_id in ("", study_id)), None)


def check_may_enter(link: EntryLink, worker_id: str) -> None:
    """Raise `Conflict` unless this person may start new work through the link."""
    if link.revoked:
        raise Conflict(f"This study has closed, and that id has not taken part in it. {RETURN_IT}")
    full = link.max_workers is not None and link.workers.count() >= link.max_workers
    if full or votes_left(link.project) == 0:
        raise Conflict(f"This study has all the workers it needs. {RETURN_IT}")
    for latest in records_of(link.project, worker_id)[:1]:
        if not latest.annotator.may_vote or latest.qualification.state == "failed":
            raise Conflict(f"You took part in an earlier study of this project, and cannot join this one. {RETURN_IT}")


@transaction.atomic
def admit(link: EntryLink, worker_id: str, study_id: str = "", session_id: str = "") -> Worker:
    """Start or resume the work of someone who has consented. Their answers count towards it from now on."""
    # Arrivals take turns, so that the cap is never passed and no id is enrolled twice.
    Project.objects.select_for_update(no_key=True).get(pk=link.project_id)
    worker = known_worker(link, worker_id, study_id)
    if worker is None:
        check_may_enter(link, worker_id)
        worker = _enrol(link, worker_id, study_id, session_id)
    # Looking up the code of finished work must not interrupt other work.
    if worker.member_id is None and worker.finished is None:
        worker.member = _member_of(worker)
        Worker.objects.filter(member=worker.member).update(member=None)
        worker.save(update_fields=["member"])
    return worker


def account_of(worker: Worker) -> User:
    """Return the account that a worker's id signs in to."""
    return link_only_user(_member_of(worker))


def _enrol(link: EntryLink, worker_id: str, study_id: str, session_id: str) -> Worker:
    worker = Worker(project=link.project, link=link, study_id=study_id, session_id=session_id)
    if earlier := records_of(link.project, worker_id):
        worker.worker_id, worker.annotator = earlier[0].worker_id, earlier[0].annotator
    else:
        member = add_member(link.project, f"worker-{secrets.token_hex(6)}", Role.ANNOTATOR, actor=ACTOR)
        link_only_user(member)
        worker.worker_id, worker.annotator, worker.member = worker_id, annotator_for(member), member
    worker.save()
    return worker


def _member_of(worker: Worker) -> Member:
    """Return their membership, unless it is now more than a worker's: it has a password, a token or its own link."""
    member = Member.objects.filter(worker__annotator=worker.annotator_id, is_active=True).first()
    if member is None:
        raise Conflict("This id no longer gives access to the study.")
    if member.tokens.filter(revoked=None).exists() or member.invites.filter(revoked=None).exists():
        raise Conflict("This id now has its own way in. Use the link or token that you were sent.")
    link_only_user(member)
    return member
