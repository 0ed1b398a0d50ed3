"""Two projects. `study` has rows of every kind, with marked and hostile text in every field that users fill."""

import io
import json
from types import SimpleNamespace

from django.contrib.auth.models import User
from django.core.files.base import ContentFile
from django.core.management import call_command
from django.test import Client

from access.marks import hostile, lines
from annotations import adjudication, curation
from annotations.crowds.entry import admit, create_link
from annotations.generation.models import Generation
from annotations.leasing import annotator_for, lease_next
from annotations.models import Annotator, Comparison, Gold, Judgment
from annotations.voting import Vote, cast_vote, skip
from learning.compare import links
from learning.compare.engine.question import Question
from learning.feedback import categories, reliability, rules
from learning.feedback.decisions import choose
from learning.versions.models import ModelVersion
from routing.controller import replay
from routing.controller.replay import parse_live_samples
from routing.proxy.models import LoggedRequest
from routing.router import batches
from routing.router.formats import parse_task
from routing.router.models import Batch
from routing.router.serving import ActiveRouter
from support.agent import FRESH, IMPORTED
from support.feedback import contest, thumb
from support.picture_rows import asking, key_of
from support.routing import PRICES, scored
from support.rows import row
from tiebreak.endpoints.configuration import save_endpoint
from tiebreak.endpoints.models import Endpoint
from tiebreak.endpoints.prices import set_prices
from tiebreak.erasure.deletion import delete_project
from tiebreak.files.options import ImportOptions
from tiebreak.files.retraction import start_retraction
from tiebreak.files.uploads import start_import
from tiebreak.jobs.queue import cancel, enqueue
from tiebreak.jobs.worker import run
from tiebreak.projects.configuration import configure, find_or_create_project
from tiebreak.projects.credentials import issue_token
from tiebreak.projects.invites import create_invite
from tiebreak.projects.members import add_member, change_member
from tiebreak.projects.models import Project
from tiebreak.webhooks import subscriptions

ACTOR = hostile("actor")
PASSWORD = "correct horse battery"
MODELS = [hostile(f"mdl{number}") for number in range(3)]
CATEGORY = hostile("topic")
JUDGE, ENDPOINT = hostile("vtr9"), "https://models.invalid/classified<x-m>\"'/v1"
HOOK = "https://hooks.invalid/classified<x-m>\"'"


def sign_in(world, who, user):
    client = Client()
    client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
    world.sessions[who] = client.cookies["sessionid"].value
    return client


def add_person(world, project, who, role, name):
    user = User.objects.create_user(name, password=PASSWORD)
    member = add_member(project, name, role, actor=name, user=user)
    world.tokens[who] = issue_token(project, name, role, actor=name)[1]
    return member, sign_in(world, who, user)


def load(project, rows, kind="comparisons", name=None, sender=None):
    file = ContentFile("".join(json.dumps(one) + "\n" for one in rows).encode(), name=name or lines("file")[:70])
    job = start_import(project, file, ImportOptions(kind, skip_bad=True), actor=name or ACTOR, sender=sender)
    run(job.pk)
    job.refresh_from_db()
    assert job.status == "succeeded", job.error
    return job


def command(*arguments):
    call_command(*arguments, "--json", stdout=io.StringIO(), stderr=io.StringIO())


def renamed(document, **names):
    text = json.dumps(document)
    for old, new in names.items():
        text = text.replace(f'"{old}"', json.dumps(new))
    return json.loads(text)


def build_other():
    world, other = SimpleNamespace(sessions={}, tokens={}), find_or_create_project("other")
    add_person(world, other, "rival", "curator", "rival")
    load(other, [row(number, winner="a", annotator="ann") for number in range(2)], name="theirs")
    return world


def build_study(world):
    project = find_or_create_project("study")
    settings = {"name": hostile(), "guidelines": lines(), "currency": "<x-m>", "price_per_vote": 0.1, "gold_rate": 0}
    quick = {"reward_epochs": 2, "controller_epochs": 2, "router_use_votes": False}
    # The leases must outlast the slowest run of the tests.
    configure(project, settings | quick | {"lease_seconds": 10**6}, actor=ACTOR)
    configure(project, {"rewrites": True}, actor=ACTOR)
    ids = world.ids = SimpleNamespace()
    _votes(project, ids)
    _people(world, project, ids)
    _endpoints(project, ids)
    _feedback(project, ids)
    _models(project, ids)
    ids.webhook = (webhook := subscriptions.add_webhook(project, HOOK, actor=ACTOR)).pk
    ids.delivery = subscriptions.send_test(webhook).pk
    command("fit", "study")
    # Or a request for the same work would join one of them, and store nothing.
    project.jobs.filter(status="waiting").delete()
    cancel(job := enqueue("simulate", project, {"seed": 1}))
    ids.cancelled_job, ids.job = job.pk, enqueue("simulate", project, {"seed": 2}).pk
    ids.leaderboard_job = enqueue("leaderboard", project, {"query": {}}).pk
    ids.project, ids.audit = project.pk, project.audit_entries.latest("pk").pk


def _comparison(number, **fields):
    call = {"type": "function", "function": {"name": hostile("tool"), "arguments": hostile()}}
    chat = [
        {"role": "user", "content": lines(number), "name": hostile()},
        {"role": "assistant", "content": "", "tool_calls": [call], "name": MODELS[0]},
        {"role": "tool", "content": lines()},
    ]
    return {
        "prompt": chat if number % 2 else lines(number),
        **{"response_a": f"{lines()} Certainly {number}", "response_b": f"{lines()} Sorry, I cannot {number}"},
        **{"model_a": MODELS[number % 3], "model_b": MODELS[(number + 1) % 3], "category": CATEGORY},
        "metadata": {hostile("mta"): lines("mta")},
        **fields,
    }


def _votes(project, ids):
    rows = [_comparison(number, id=hostile(f"mta{number}")) for number in range(100, 106)]
    for number in range(30):
        for voter in range(3):
            winner = "b" if (number, voter) in ((0, 1), (1, 2)) else "a"
            vote = {"winner": winner, "annotator": hostile(f"vtr{voter}"), "reason": lines("vtr"), "shown_left": "a"}
            rows.append(_comparison(number, **vote))
    rows.append(_comparison(2, winner="a", annotator="named"))
    written = {"criteria": {"safety": -1}, "rewrite": lines("vtr"), "prompt": asking("red", lines())["prompt"]}
    rows.append(_comparison(600, winner="a", annotator=hostile("vtr1"), **written))
    job = load(project, [*rows, _comparison(0, preference=lines())])
    ids.import_job, ids.rejects, ids.batch_import = job.pk, job.result["rejects_file"], project.imports.get().pk
    load(project, [_comparison(number, winner="a", reason=lines("gld")) for number in (200, 201)], "gold")
    ids.gold, ids.retired_gold = Gold.objects.filter(project=project).order_by("pk").values_list("pk", flat=True)
    Gold.objects.filter(pk=ids.retired_gold).update(is_active=False)
    voted = Comparison.objects.filter(project=project, votes__gte=3).order_by("pk")
    first, ruled, *_, unanimous = voted
    adjudication.rule(ruled, "b", actor=ACTOR, reason=lines("vtr"))
    ids.comparison, ids.ruled, ids.unanimous, ids.prompt = first.pk, ruled.pk, unanimous.pk, unanimous.prompt_id
    ids.response_a, ids.response_b = unanimous.response_a_id, unanimous.response_b_id
    ids.rewrite, ids.picture = Judgment.objects.exclude(rewrite="").get().pk, key_of("red")
    ids.judgment = Judgment.objects.filter(project=project).earliest("pk").pk
    watched = Annotator.objects.get(name=hostile("vtr0"))
    [decision] = curation.decide(project, [watched], "watch", actor=ACTOR, reason=lines())
    ids.annotator, ids.decision = watched.pk, decision.pk
    ids.retracted = load(project, [_comparison(400, winner="a")]).result["batch"]
    ids.retraction_job = start_retraction(project.imports.get(pk=ids.retracted), undo=False, actor=ACTOR).pk
    run(ids.retraction_job)
    delete_project(Project.objects.create(slug="gone", name=hostile()), actor=ACTOR)


def _people(world, project, ids):
    ids.assignments = {}
    for role in ("curator", "annotator"):
        member, client = add_person(world, project, role, role, hostile(role))
        annotator = annotator_for(member)
        skip(annotator, lease_next(annotator)[0], lines(role))
        cast_vote(annotator, lease_next(annotator)[0], Vote(2, reason=lines("vtr" if role == "curator" else "")))
        ids.assignments[role] = lease_next(annotator)[0].pk
        if role == "curator":
            file = ContentFile(json.dumps(_comparison(300, **{hostile(): 1})).encode(), name=hostile())
            review = client.post(f"/admin/p/{project.slug}/import/", {"file": file, "kind": "comparisons"})
            ids.ticket = review.url.split("/")[-2]
    ids.member, ids.user = member.pk, member.user_id
    add_person(world, project, "viewer", "viewer", hostile("viewer"))
    service, _ = add_person(world, project, "service", "service", hostile("service"))
    sent = load(project, [_comparison(500, winner="a"), _comparison(0, preference=lines())], sender=service)
    ids.sent_job, ids.sent_import, ids.sent_rejects = sent.pk, sent.result["batch"], sent.result["rejects_file"]
    ids.sent_comparison = Comparison.objects.get(batch=ids.sent_import).pk
    former, _ = add_person(world, project, "former curator", "curator", "former")
    change_member(former, role="annotator", is_active=True, actor=ACTOR)
    ids.assignments["former curator"] = lease_next(annotator_for(former))[0].pk
    sign_in(world, "superuser", User.objects.create_superuser("root", password=PASSWORD))
    ids.token = issue_token(project, hostile("token"), "service", actor=ACTOR, monthly_budget=1)[0].pk
    create_invite(project, actor=ACTOR, name=hostile("invited"))
    invite, ids.invite_secret = create_invite(project, actor=ACTOR)
    terms = {"name": hostile(), "consent": lines(), "completion_code": hostile(), "screened_out_code": hostile()}
    link, ids.entry_secret = create_link(
        project, actor=ACTOR, quota=1, return_url="https://example.com/<x-m>\"'", **terms
    )
    worker = admit(link, hostile("worker"), hostile(), hostile())
    sign_in(world, "worker", worker.member.user)
    ids.invite, ids.link = invite.pk, link.pk
    question = Question(*MODELS[:2], by=["annotator", "category"])
    shared, ids.report_secret = links.create_link(project, question, days=1, texts=False, actor=ACTOR)
    ids.report_link = shared.pk


def _endpoints(project, ids):
    settings = {"url": ENDPOINT, "model": hostile(), "key": "key", "system_prompt": lines()}
    settings |= {"name": JUDGE, "parameters": {hostile(): lines()}, "price_in": 1, "price_out": 2}
    ids.endpoint = save_endpoint(Endpoint(project=project), settings, actor=ACTOR).pk
    command("judge", "study", "--endpoint", JUDGE, "--limit", "5")
    about = {"prompt_id": ids.prompt, "endpoint": MODELS[0], "outcome": "failed", "error": lines()}
    Generation.objects.create(project=project, **about)


def _feedback(project, ids):
    config = {CATEGORY: {"keywords": [hostile()], "tools": [hostile()], "action": lines()}}
    categories.replace_categories(project, categories.parse_config(config), actor=ACTOR)
    told = {"category": CATEGORY, "context": lines(), "tags": [hostile()], "whatWentWrong": lines(), "prompt": lines()}
    events = [one | told | {"response": lines(one["signal"])} for one in contest(*MODELS[:2], rounds=8)]
    events.append(thumb("down", id="event-1", model=MODELS[1], last_tool=hostile(), response=lines("last"), **told))
    load(project, events, "feedback")
    command("feedback", "study", "--train")
    ids.before, ids.after = (reliability.take_snapshot(project, hostile(number)).pk for number in range(2))
    ids.choice = choose(project, task=lines(), category=CATEGORY).decision_id
    ids.rule = rules.rule_id(CATEGORY)


def _models(project, ids):
    models = {"cheap": MODELS[0], "dear": MODELS[1]}
    set_prices(project, renamed(PRICES, **models), actor=ACTOR)
    labels = {"category": CATEGORY, "source": hostile(), "tier": hostile()}
    load(project, renamed(scored(120, **labels), **models), "scores")
    command("router", "retrain", "study")
    Batch.objects.filter(project=project).update(reference=False)
    load(project, renamed(scored(2, seed=5, **labels), **models), "scores")
    ids.batch, held = (
        (project_batches := Batch.objects.filter(project=project)).earliest("pk").pk,
        project_batches.latest("pk"),
    )
    batches.quarantine(held, actor=ACTOR, reason=lines())
    ids.quarantined = held.pk
    ids.route = ActiveRouter(project, {}).route([parse_task({"task": lines(), "tier": hostile()})], 0)["routes"][0][
        "decision_id"
    ]
    counts = dict.fromkeys(("prompt_tokens", "completion_tokens", "cached_tokens", "cost", "failed_cost", "seconds"), 1)
    about = {"decision_id": ids.route, "token_id": ids.token, "how": "routed", "ending": "answered", "estimated": False}
    names = {"model": MODELS[0], "routed": MODELS[0], "failures": f"{MODELS[1]}: 503"}
    LoggedRequest.objects.create(project=project, **about, **names, **counts)
    for _ in range(2):
        command("reward", "train", "study", "--force")
    ids.version = ModelVersion.objects.filter(project=project, kind="reward").earliest("pk").pk
    ids.held = ModelVersion.objects.create(project=project, kind="router", number=9, settings={}, metrics={}).pk
    names = {"get_weather": hostile("tool"), "demo-large": hostile(), "demo-small": hostile(2), "Gladly.": lines()}
    load(project, renamed(IMPORTED[:100], **names), "conversations")
    replay.add(project, parse_live_samples(renamed(FRESH[:1], **names, **{"Find trains": lines()})))
    command("controller", "train", "study")
