"""Deleting a project that has a row in every table."""

from unittest.mock import patch

import pytest
from django.apps import apps
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.management import CommandError
from django.db import connection

from access.marks import MARK
from support.killing import dying
from tiebreak import job_processes
from tiebreak.erasure.deletion import delete_project
from tiebreak.files.models import StoredChunk, StoredFile
from tiebreak.files.uploads import Upload
from tiebreak.projects.configuration import find_or_create_project, find_project
from tiebreak.projects.models import DeletedProject, Project

# What is not a project's.
KEPT = ("auth", "sessions", "contenttypes", "admin", "axes", "encoder")
# Stored files go only once the deletion is committed.
APART = {DeletedProject, StoredFile, StoredChunk}


def test_without_yes_it_only_counts(world, command):
    assert command("project", "study", "--delete")["rows"]["votes"] > 90
    assert find_project("study").imports.exists()


@pytest.mark.parametrize("killed", [False, True])
def test_nothing_of_it_stays_and_nothing_else_goes(world, command, killed):
    if killed:
        with pytest.raises(KeyboardInterrupt):
            delete_project(find_project("study"), actor="test", progress=dying("Deleting", 4))
    others = command("project", "other", "--delete")["rows"]
    assert command("project", "study", "--delete", "--yes")["deleted"]
    for model in {one for one in apps.get_models() if one._meta.app_label not in KEPT} - APART:
        assert not model._base_manager.filter(pk__in=world.study_rows.get(model, ())).exists(), model
        assert MARK not in str(list(model._base_manager.values())), model
    assert command("project", "other", "--delete")["rows"] == others
    assert DeletedProject.objects.get(slug="study").actor == ("test" if killed else "command line")
    connection.check_constraints()


def test_a_killed_deletion_is_recorded_leaves_nothing_in_reach_and_is_finished_by_the_sweep(world, command):
    project = find_project("study")
    with pytest.raises(KeyboardInterrupt):
        delete_project(project, actor="test", progress=dying("Deleting", 2))
    with pytest.raises(CommandError, match=r"no project 'study' \(projects: other\)"):
        command("leaderboard", "study")
    assert (DeletedProject.objects.latest("pk").slug, project.members.filter(is_active=True).count()) == ("study", 0)
    assert not project.invites.filter(revoked=None).exists()
    with patch.object(job_processes, "DELETING_SECONDS", 600):
        job_processes.sweep()
    assert not Project._base_manager.filter(pk=project.pk).exists()


@pytest.mark.django_db(transaction=True)
def test_its_uploads_go_with_it(command):
    kept = [Upload.keep(find_or_create_project(slug), ContentFile(b"{}", name="rows")) for slug in ("ours", "theirs")]
    command("project", "ours", "--delete", "--yes")
    assert [default_storage.exists(one.stored) for one in kept] == [False, True]


def test_a_project_that_does_not_exist_is_not_made_in_order_to_be_deleted(db, command):
    with pytest.raises(CommandError, match="There is no project 'typo'"):
        command("project", "typo", "--delete", "--yes")
