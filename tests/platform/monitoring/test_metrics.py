from datetime import timedelta

import pytest
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from annotations.leasing import lease_next
from learning.versions.models import ModelVersion
from learning.versions.swapping import activate
from support.crowd import new_annotator, vote_on_next
from support.rows import row
from tiebreak.jobs.models import Job
from tiebreak.monitoring import health
from tiebreak.webhooks.events import queue_delivery

TOKEN = "a-token-for-prometheus"


@pytest.fixture
def scrape(client, settings):
    settings.METRICS_TOKEN = TOKEN

    def samples():
        text = client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}", "Host": "10.1.2.3"}).text
        found = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return {(one.name.removeprefix("tiebreak_"), *sorted(one.labels.values())): one.value for one in found}

    return samples


def test_metrics_need_the_token_and_are_off_without_one(client, settings, api):
    assert client.get("/metrics", headers={"Authorization": "Bearer "}).status_code == 404
    settings.METRICS_TOKEN = TOKEN
    for header in ("", "Bearer ", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN}x", "Bearer é"):
        assert client.get("/metrics", headers={"Authorization": header}).status_code == 401
    assert api("curator").get("/metrics").status_code == 401


def test_requests_are_counted_under_bounded_labels(client, scrape, db):
    before = scrape()
    for number in range(3):
        client.get(f"/join/secret-{number}/")
        client.generic(f"METHOD{number}", f"/nowhere-{number}/")
    after = scrape()
    grown = {key[1:]: value - before.get(key, 0) for key, value in after.items() if key[0] == "requests_total"}
    assert {key: value for key, value in grown.items() if value} == {
        ("403", "GET", "pages:join"): 3,
        ("404", "none", "other"): 3,
        ("200", "GET", "metrics"): 1,
    }
    assert after["request_seconds_count", "pages:join"] >= 3


def test_the_state_of_the_study_is_reported(project, scrape, load, command, django_capture_on_commit_callbacks):
    votes_before = scrape().get(("votes_total", "study"), 0)
    load([row(0, winner="a"), row(1), row(2)])
    with django_capture_on_commit_callbacks(execute=True):
        vote_on_next(new_annotator(project))
    command("fit", "study")
    lease_next(new_annotator(project, "second"))
    activate(ModelVersion.objects.create(project=project, kind="toy", number=4, settings={}, metrics={}), actor="test")
    queue_delivery(project.webhooks.create(url="http://a.test/", events=[]), "webhook.test", {})
    project.webhooks.get().deliveries.update(last_attempt=timezone.now(), error="Refused.")
    Job.objects.filter(kind="deliver_webhooks").update(run_after=timezone.now() - timedelta(hours=2))
    found = scrape()
    assert found["votes_total", "study"] == votes_before + 1
    assert 7200 <= found["job_wait_seconds", "default"] < 9000
    assert (
        found["job_heartbeat_timestamp_seconds",]
        == Job.objects.get(status="succeeded", kind="refit").heartbeat.timestamp()
    )
    expected = {
        ("database_up",): 1,
        ("fitted_votes", "study"): 2,
        ("open_leases", "study"): 1,
        ("jobs", "refit", "succeeded"): 1,
        ("jobs", "deliver_webhooks", "waiting"): 1,
        ("job_wait_seconds", "training"): 0,
        ("job_silence_seconds",): 0,
        ("active_version", "study", "toy"): 4,
        ("webhook_deliveries", "pending", "study"): 1,
        ("webhooks_failing",): 1,
    }
    assert {key: found.get(key) for key in expected} == expected


def test_a_scrape_reads_no_votes_and_outlasts_the_database(scrape, db, django_assert_max_num_queries, monkeypatch):
    with django_assert_max_num_queries(12) as queries:
        scrape()
    assert not any("annotations_judgment" in one["sql"] or "annotations_comparison" in one["sql"] for one in queries)

    def refuse():
        raise TimeoutError

    monkeypatch.setattr(health, "_query_database", refuse)
    with django_assert_max_num_queries(0):
        assert scrape()["database_up",] == 0
