import pytest
from django.core.management import CommandError
from django.db import connection

from tiebreak.projects.configuration import settings_changed
from tiebreak.projects.models import AuditEntry, Project


def test_project_creates_sets_and_audits(command):
    settings = command("project", "new", "--set", "overlap=5", "--set", "guidelines=Prefer a = b")
    assert (settings["overlap"], settings["lease_seconds"], settings["guidelines"]) == (5, 900, "Prefer a = b")
    assert AuditEntry.objects.get().details["changes"]["overlap"] == [3, 5]


def test_a_change_is_followed_outside_its_transaction(project, command):
    depths = []

    def follow(**signal):
        depths.append(len(connection.atomic_blocks))

    follow()
    settings_changed.connect(follow)
    command("project", "study", "--set", "overlap=5")
    settings_changed.disconnect(follow)
    assert depths == [depths[0]] * 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("overlap=0", "overlap=0: .*greater than or equal to 1"),
        ("overlap=many", "whole number"),
        ("scale=nine", "Choose one of graded, simple"),
        ("overlaps=2", "no setting 'overlaps'.* overlap,"),
    ],
)
def test_one_bad_setting_changes_nothing(command, change, cause):
    with pytest.raises(CommandError, match=cause):
        command("project", "new", "--set", "lease_seconds=5", "--set", change)
    assert not Project.objects.exists()
