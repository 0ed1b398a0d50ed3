from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import JobContext, enqueue
from tiebreak.jobs.worker import claim
from tiebreak.projects.configuration import find_or_create_project

LIST = "/admin/p/study/jobs/job/"


def test_the_list_shows_progress_and_errors_as_text(signed_in, project, failed):
    JobContext(claim(enqueue("echo", project).pk)).progress(2, 5, "Reading <rows>")
    client = signed_in("curator")
    page = client.get(LIST).text
    assert 'value="40"' in page
    assert "Reading &lt;rows&gt;" in page
    assert "&lt;b&gt;out of luck" in page
    assert "out of luck" not in client.get(LIST, {"kind": "echo"}).text


def test_the_buttons_retry_and_cancel(signed_in, failed):
    client = signed_in("curator")
    page = client.get(f"{LIST}{failed.pk}/change/").text
    assert "Traceback (most recent call last)" in page
    assert "<b>out of luck" not in page
    assert client.get(f"{LIST}{failed.pk}/retry/").status_code == 405

    again = client.post(f"{LIST}{failed.pk}/retry/", follow=True).context["original"]
    assert again.status == "waiting"
    assert client.post(f"{LIST}{again.pk}/cancel/", follow=True).context["original"].status == "cancelled"


def test_an_action_says_what_it_could_not_do(signed_in, project, failed):
    waiting = enqueue("echo", project)
    form = {"action": "cancel_selected", "_selected_action": [waiting.pk, failed.pk]}
    assert "has already failed" in signed_in("curator").post(LIST, form, follow=True).text
    assert [job.status for job in Job.objects.all()] == ["cancelled", "failed"]


def test_a_curator_of_another_project_sees_and_changes_nothing(signed_in, failed):
    client = signed_in("curator", project=find_or_create_project("other"))
    theirs = LIST.replace("study", "other")
    assert "out of luck" not in client.get(theirs).text
    assert client.get(f"{theirs}{failed.pk}/change/").status_code == 302
    assert [client.post(f"{url}{failed.pk}/retry/").status_code for url in (LIST, theirs)] == [404, 404]
    assert Job.objects.count() == 1
