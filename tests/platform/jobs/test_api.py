from tiebreak.jobs.queue import enqueue
from tiebreak.jobs.worker import run
from tiebreak.projects.configuration import find_or_create_project


def test_a_job_can_be_cancelled_retried_and_polled(api, project):
    client = api("curator")
    job = enqueue("echo", project, {"n": 1})
    assert client.post(f"/api/v1/jobs/{job.pk}/retry/").status_code == 409
    assert client.post(f"/api/v1/jobs/{job.pk}/cancel/").json()["status"] == "cancelled"

    again = client.post(f"/api/v1/jobs/{job.pk}/retry/")
    assert (again.status_code, again["Location"], again.json()["active"]) == (202, again.json()["url"], True)
    run(again.json()["id"])
    polled = client.get(again["Location"]).json()
    assert (polled["status"], polled["percent"], polled["result"]) == ("succeeded", 100, {"n": 1})


def test_the_list_is_newest_first_and_keeps_tracebacks_back(api, project, failed):
    client, waiting = api("curator"), enqueue("echo", project)
    assert [job["id"] for job in client.get("/api/v1/projects/study/jobs/").json()["results"]] == [
        waiting.pk,
        failed.pk,
    ]
    page = client.get("/api/v1/projects/study/jobs/?status=failed")
    assert [job["error"] for job in page.json()["results"]] == [failed.error]
    assert b"Traceback" not in page.content


def test_who_may_see_and_change_a_job(api, project):
    url = f"/api/v1/jobs/{enqueue('echo', project).pk}/"
    stranger = api("curator", project=find_or_create_project("other"))
    for client, codes in [(api("annotator"), (403, 403)), (api("service"), (404, 403)), (stranger, (404, 404))]:
        assert (client.get(url).status_code, client.post(url + "cancel/").status_code) == codes
    assert stranger.get("/api/v1/projects/other/jobs/").json()["results"] == []
