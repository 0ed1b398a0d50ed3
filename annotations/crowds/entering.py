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
from tiebreak.projects.models import Member, Project, Role

ACTOR = "entry link"
RETURN_IT = "Please return it, so that it frees your place."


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


def check_welcome(link: EntryLink, worker_id: str) -> None:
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
    # Arrivals queue here, so that neither the cap nor an id is taken twice.
    Project.objects.select_for_update(no_key=True).get(pk=link.project_id)
    worker = known_worker(link, worker_id, study_id)
    if worker is None:
        check_welcome(link, worker_id)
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
