"""The bodies that the docs page fills in are accepted as they stand, in the demo project."""

import io

from django.core.management import call_command
from django.db import transaction
from drf_spectacular.generators import SchemaGenerator

from annotations import curating
from annotations.models import Annotator, Comparison, Gold
from learning.feedback import rules
from routing.router.models import Batch
from tiebreak.projects.models import Project
from tiebreak.webhooks import addresses
from tiebreak.webhooks.managing import add_webhook

DEMO = "/api/v1/projects/demo/"


def test_each_example_is_accepted(api, monkeypatch, vector_size):
    # The address is only judged. Nothing is sent.
    monkeypatch.setattr(addresses, "resolve", lambda host: ["93.184.215.14"])
    vector_size(256)
    call_command("demo", stdout=io.StringIO(), stderr=io.StringIO())
    demo = Project.objects.get(slug="demo")
    curator = api("curator", project=demo)
    paths = SchemaGenerator().get_schema(public=True)["paths"]
    examples = {
        (route, method): body["example"]
        for route, operations in paths.items()
        for method, operation in operations.items()
        if (body := operation.get("requestBody", {}).get("content", {}).get("application/json"))
    }
    curator.post(f"{DEMO}feedback/", examples["/api/v1/projects/{slug}/feedback/", "post"])
    annotator = Annotator.objects.get(project=demo, name="simulated-01")
    ids = {
        "members": demo.members.get(name="demo-service").pk,
        "imports": demo.imports.earliest("pk").pk,
        "webhooks": add_webhook(demo, "https://hooks.invalid/", actor="test").pk,
        "assignments": curator.post(f"{DEMO}assignments/").json()["id"],
        "gold": Gold.objects.earliest("pk").pk,
        "annotators": annotator.pk,
        "decisions": curating.decide(demo, [annotator], "trust", actor="test", reason="A test")[0].pk,
        "comparisons": Comparison.objects.filter(gold=None).earliest("pk").pk,
        "versions": demo.versions.earliest("pk").pk,
        "router-batches": Batch.objects.earliest("pk").pk,
    }
    # This body is ids, which the reader fills in like those in a path.
    candidate = curator.get(f"{DEMO}gold/candidates/").json()[0]["comparison"]
    examples["/api/v1/projects/{slug}/gold/candidates/", "post"] = {"comparisons": [candidate]}
    refused = {}
    for (route, method), example in examples.items():
        url = route.format(slug="demo", id=ids.get(route.split("/")[3]), rule=rules.rule_id("git"))
        with transaction.atomic():
            answer = getattr(curator, method)(url, example)
            transaction.set_rollback(True)
        # 409 is about the project's state, such as having no earlier version to go back to.
        if answer.status_code >= 400 and answer.status_code != 409:
            refused[route] = answer.json()
    assert len(examples) > 40
    # To prefill the confirmation would defeat it.
    assert list(refused.pop("/api/v1/projects/{slug}/deletion/")) == ["confirm"]
    assert refused == {}
