"""Letting a worker in. Their id only ever finds a `Worker` of the link's project, never a name or an account."""

import secrets

from django.contrib.auth.models import User
from django.db import transaction

from annotations.budget import votes_left
from annotations.crowds.models import EntryLink, Worker
from annotations.leasing import annotator_for
from tiebreak.errors import Conflict
from tiebreak.projects.invites import link_only_user
from tiebreak.projects.members import add_member
from tiebreak.projects.models import Project, Role

ACTOR = "entry link"


def known_worker(link: EntryLink, worker_id: str) -> Worker | None:
    """From any link of the project, so that nobody votes twice under one id. They keep their first terms."""
    workers = Worker.objects.select_related("member__user").exclude(worker_id="")
    return workers.filter(project=link.project, worker_id=worker_id).first()


def check_room(link: EntryLink) -> None:
    full = link.max_workers is not None and link.workers.count() >= link.max_workers
    if full or votes_left(link.project) == 0:
        raise Conflict("This study has all the workers it needs. Please return it, so that it frees your place.")


@transaction.atomic
def admit(link: EntryLink, worker_id: str, study_id: str = "", session_id: str = "") -> Worker:
    """For someone who has just consented. A known id resumes."""
    # Newcomers queue here, so that neither the cap nor an id is taken twice.
    Project.objects.select_for_update(no_key=True).get(pk=link.project_id)
    if worker := known_worker(link, worker_id):
        return worker
    check_room(link)
    member = add_member(link.project, f"worker-{secrets.token_hex(6)}", Role.ANNOTATOR, actor=ACTOR)
    link_only_user(member)
    ids = {"worker_id": worker_id, "study_id": study_id, "session_id": session_id}
    return Worker.objects.create(project=link.project, link=link, member=member, annotator=annotator_for(member), **ids)


def account_of(worker: Worker) -> User:
    """Refused once the account is more than a worker's, as it is with a password, a token or a link of its own."""
    member = worker.member
    if member is None or not member.is_active:
        raise Conflict("This id no longer gives access to the study.")
    if member.tokens.filter(revoked=None).exists() or member.invites.filter(revoked=None).exists():
        raise Conflict("This id now has its own way in. Use the link or token that you were sent.")
    return link_only_user(member)
