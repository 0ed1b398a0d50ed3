import pytest

from annotations.models import Annotator, Judgment, Response
from support.rows import row
from tiebreak.jobs.worker import run
from tiebreak.projects.models import Project


@pytest.fixture
def post(api):
    client = api("curator")

    def send(route, **body):
        """The answer, or its job's result."""
        answer = client.post(f"/api/v1/{route}/", body, format="json")
        if answer.status_code != 202:
            return answer.json()
        run(answer.json()["id"])
        return client.get(answer.json()["url"]).json()["result"]

    return send


@pytest.fixture
def batch(load):
    return load([row(number, winner="a", annotator="x") for number in range(3)])["batch"]


def test_an_import_is_retracted_and_restored(project, post, batch):
    assert (post(f"imports/{batch}/retract/preview")["removed"]["votes"], Judgment.objects.count()) == (3, 3)
    assert (post(f"imports/{batch}/retract", reason="Wrong")["removed"]["votes"], Judgment.objects.count()) == (3, 0)
    assert "retracted already" in str(post(f"imports/{batch}/retract"))
    assert (post(f"imports/{batch}/restore/preview")["restored"]["votes"], Judgment.objects.count()) == (3, 0)
    assert (post(f"imports/{batch}/restore")["restored"]["votes"], Judgment.objects.count()) == (3, 3)
    assert project.audit_entries.get(reason="Wrong").actor == "curator"


def test_a_job_that_is_run_again_changes_nothing_more(project, post, batch):
    post("projects/study/renames", old="model-alpha", new="omega")
    post(f"imports/{batch}/retract")
    jobs, entries = project.jobs.exclude(kind="refit"), project.audit_entries.count()
    post(f"imports/{batch}/restore")
    for job in jobs.filter(kind="rename") | jobs.filter(arguments__undo=True):
        jobs.filter(pk=job.pk).update(status="waiting")
        run(job.pk)
    assert (set(jobs.values_list("status", flat=True)), project.audit_entries.count()) == ({"succeeded"}, entries + 1)


def test_names_and_kinds_are_corrected(post, batch):
    names = {"old": "model-alpha", "new": "omega"}
    assert post("projects/study/renames/preview", **names)["votes"] == 3
    assert not Response.objects.filter(model="omega").exists()
    assert post("projects/study/renames", **names)["responses"] == Response.objects.filter(model="omega").count() == 3
    route = f"annotators/{Annotator.objects.get().pk}/kind"
    assert [
        (post(route, kind="model", dry_run=dry)["votes"], Annotator.objects.get().kind) for dry in (True, False)
    ] == [
        (3, "person"),
        (3, "model"),
    ]


def test_a_preview_of_an_erasure_stores_nothing(project, post, batch):
    assert post("projects/study/erasures/preview", containing="Question 1")["votes"] == 1
    assert "either a text" in str(post("projects/study/erasures"))
    assert not project.jobs.filter(kind="erase").exists()


def test_a_deletion_needs_the_projects_name(post, batch):
    assert "give its short name" in str(post("projects/study/deletion", confirm="yes"))
    assert post("projects/study/deletion", confirm="study")["rows"]["votes"] == 3
    assert not Project.objects.exists()
