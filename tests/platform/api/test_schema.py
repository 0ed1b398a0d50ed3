import io

from django.core.management import call_command
from django.db import transaction
from drf_spectacular.generators import SchemaGenerator

from annotations import curation
from annotations.models import Annotator, Comparison, Gold, Judgment
from learning.feedback import rules
from routing.router.models import Batch
from tiebreak import http
from tiebreak.endpoints.configuration import save_endpoint
from tiebreak.endpoints.models import Endpoint
from tiebreak.projects.models import Project
from tiebreak.webhooks.subscriptions import add_webhook

DEMO = "/api/v1/projects/demo/"


def test_the_schema_is_valid_and_has_no_warnings(tmp_path):
    path = tmp_path / "schema.yml"
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", path)
    assert "/api/v1/assignments/{id}/judgment/" in path.read_text()


def test_the_schema_is_public_json(client):
    paths = client.get("/api/v1/schema/").json()["paths"]
    answers = paths["/api/v1/projects/{slug}/assignments/"]["post"]["responses"]
    assert set(answers) == {"200", "201", "204", "429", "4XX"}


def test_the_docs_page_allows_inline_styles_but_no_inline_scripts(client):
    policy = client.get("/api/v1/docs/")["Content-Security-Policy"].split("; ")
    assert [rule for rule in policy if "unsafe" in rule] == ["style-src 'self' 'unsafe-inline'"]


def test_no_route_is_described_by_a_base_class(client):
    paths = client.get("/api/v1/schema/").json()["paths"]
    assert "description" not in paths["/api/v1/projects/{slug}/prompts/"]["get"]
    assert "description" not in paths["/api/v1/projects/{slug}/assignments/"]["post"]


def test_each_example_on_the_docs_page_is_accepted_in_the_demo_project(api, monkeypatch, vector_size):
    # The address is only judged. Nothing is sent.
    monkeypatch.setattr(http, "resolve", lambda host: ["93.184.215.14"])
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
    settings = examples["/api/v1/projects/{slug}/endpoints/", "post"]
    endpoint = save_endpoint(Endpoint(project=demo), {**settings, "price_in": 1, "price_out": 2}, actor="test")
    settings["name"] = "another"
    rewritten = Judgment.objects.filter(project=demo).earliest("pk").pk
    Judgment.objects.filter(pk=rewritten).update(rewrite="Better.", rewritten="a", review="pending")
    ids = {
        "rewrites": rewritten,
        "endpoints": endpoint.pk,
        "members": demo.members.get(name="demo-service").pk,
        "tokens": demo.members.get(name="demo-service").tokens.get().pk,
        "imports": demo.imports.earliest("pk").pk,
        "webhooks": add_webhook(demo, "https://hooks.invalid/", actor="test").pk,
        "assignments": curator.post(f"{DEMO}assignments/").json()["id"],
        "gold": Gold.objects.earliest("pk").pk,
        "annotators": annotator.pk,
        "decisions": curation.decide(demo, [annotator], "trust", actor="test", reason="A test")[0].pk,
        "comparisons": Comparison.objects.filter(project=demo, gold=None).earliest("pk").pk,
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
