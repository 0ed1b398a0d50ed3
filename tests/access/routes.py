"""Who may use each route, and a request to it that works in the world.

A key is a method and a URL's name; an admin action's has the action after them. A string that starts with `$` stands
for that id of the world's.
"""

from dataclasses import dataclass, field

from django.core.files.base import ContentFile

from access.marks import hostile, lines
from access.world import ENDPOINT, JUDGE, MODELS, PASSWORD
from support.agent import chat
from support.rows import row

NOBODY = frozenset()
SUPERUSER = frozenset({"superuser"})
# Who holds TIEBREAK_METRICS_TOKEN.
SCRAPER = frozenset({"scraper"})
CURATOR = frozenset({"curator"})
SERVICES = CURATOR | {"service"}
VIEWERS = CURATOR | {"viewer"}
READERS = SERVICES | VIEWERS
VOTERS = CURATOR | {"annotator", "former curator"}
MEMBERS = VOTERS | READERS
# These two may use a route that shows only what is their own.
ANY_CURATOR = CURATOR | {"rival"}
STAFF = ANY_CURATOR
SIGNED_IN = MEMBERS | {"rival"}
ANYONE = SIGNED_IN | {"anonymous"}

NAME, TEXT = hostile(mark="sent"), lines(mark="sent")


@dataclass(frozen=True)
class Use:
    who: frozenset
    status: int = 200
    # The path's arguments, without the project's slug.
    at: tuple = ()
    # A GET's query, or the body.
    send: dict = field(default_factory=dict)
    query: dict = field(default_factory=dict)
    # By default a GET stores nothing, and any other method must store something.
    writes: bool | None = None
    # A redirect's target starts with this.
    to: str = ""
    # The name of a step in `visiting.PREPARATIONS`.
    after: str = ""


def use(who, *at, status=200, **rest):
    return Use(who, status, at, **rest)


def submit(*at, who=CURATOR, **send):
    """A form that redirects once it has worked."""
    return Use(who, 302, at, send)


def call(status, *at, who=CURATOR, **send):
    return Use(who, status, at, send)


def ask(who, *at, **send):
    """A POST that only answers."""
    return Use(who, 200, at, send, writes=False)


def file():
    return ContentFile(b'{"prompt": "p", "response_a": "a", "response_b": "b"}', name=NAME)


GOLD = {"prompt": TEXT, "response_a": TEXT, "response_b": NAME, "winner": "a", "explanation": TEXT}
LINK = {"name": NAME, "consent": TEXT, "quota": 5, "completion_code": NAME, "id_parameter": "id"}
HOOK = {"url": "https://hooks.invalid/<x-m>", "events": ["study.finished"]}
SERVER = {"url": ENDPOINT, "model": NAME, "limit_name": "max_tokens", "concurrency": 2, "timeout": 9}
SIGN_IN = {"username": "rival", "password": PASSWORD}
NEW_PASSWORD = dict.fromkeys(("password1", "password2", "new_password1", "new_password2"), "another long password")
PAIR = {"a": MODELS[0], "b": MODELS[1]}
SAMPLE = chat(TEXT, "find_trains")

PAGES = {
    "GET healthz": use(ANYONE),
    "GET metrics": use(SCRAPER),
    "GET pages:home": use(SIGNED_IN),
    "GET pages:login": use(ANYONE, send={"next": NAME}),
    "POST pages:login": submit(who=ANYONE, **SIGN_IN),
    "POST pages:logout": use(ANYONE, status=302, writes=False),
    "GET pages:join": use(ANYONE, "$invite_secret"),
    "POST pages:join": use(
        ANYONE, "$invite_secret", status=302, send={"name": NAME, "password": PASSWORD}, to="/p/study/", after="join"
    ),
    "GET pages:enter": use(ANYONE, "$entry_secret", send={"PROLIFIC_PID": "<x-m>\"' x-a=1"}),
    "POST pages:enter": submit("$entry_secret", who=ANYONE, worker_id="new", agreed="on"),
    "GET report": use(ANYONE, "$report_secret"),
    "GET picture": use(VOTERS, "$picture"),
    "GET pages:compare": use(VOTERS),
    "POST pages:compare": submit(who=VOTERS, assignment="$assignment", answer="2", reason=TEXT),
    "POST pages:skip": submit(who=VOTERS, assignment="$assignment", reason=TEXT),
    "GET pages:revise": use(VOTERS, after="vote"),
    "GET pages:explain": use(VOTERS, after="qualify"),
    "GET pages:qualified": use(VOTERS, after="qualify"),
}

ADMIN = {
    "GET admin:login": use(ANYONE - STAFF),
    "POST admin:login": submit(who=ANYONE, **SIGN_IN),
    "POST admin:logout": use(STAFF, status=302, writes=False, to="/"),
    "GET admin:password_change": use(STAFF),
    "POST admin:password_change": submit(who=STAFF, old_password=PASSWORD, **NEW_PASSWORD),
    "GET admin:password_change_done": use(STAFF),
    "GET admin:jsi18n": use(STAFF),
    "GET admin:search": use(STAFF, send={"s": "o", "extended": 1}),
    "GET admin:autocomplete": use(
        ANY_CURATOR, send={"app_label": "annotations", "model_name": "judgment", "field_name": "annotator"}
    ),
    "GET admin:app_list": use(ANY_CURATOR, "annotations"),
    # No model has a page outside the admin.
    "GET admin:view_on_site": use(NOBODY, "$project_type", "$project"),
    "GET admin:auth_user_password_change": use(SUPERUSER, "$user"),
    "POST admin:auth_user_password_change": submit("$user", who=SUPERUSER, usable_password="true", **NEW_PASSWORD),
    **{
        f"GET admin:{name}": use(CURATOR)
        for name in (
            *("index", "invite", "token", "settings", "import", "export", "gold_write", "gold_promote", "entry_link"),
            *("work_report_csv", "adjudication", "queue", "reward", "reliability", "feedback_rules", "webhook"),
            *("feedback_markdown", "take_snapshot", "router", "proxy", "controller", "clear_replay"),
        )
    },
    "POST admin:invite": call(200, role="annotator", name=NAME),
    "POST admin:token": call(200, role="service", name=NAME),
    "POST admin:entry_link": call(200, **LINK),
    "GET admin:features": use(CURATOR),
    "POST admin:features": submit(feature="router", show=""),
    "POST admin:settings": Use(CURATOR, 302, send={"name": NAME}, after="fill settings"),
    "POST admin:import": Use(
        CURATOR, 302, send={"file": file, "kind": "comparisons"}, writes=False, to="/admin/p/study/import/review/"
    ),
    "GET admin:import_review": use(CURATOR, "$ticket"),
    "POST admin:import_review": submit("$ticket", start=1),
    "GET admin:import_progress": use(CURATOR, "$import_job"),
    "GET admin:import_rejects": use(CURATOR, "$rejects"),
    "GET admin:retract": use(CURATOR, "$batch_import"),
    # Its preview writes, and rolls back.
    "POST admin:retract": ask(CURATOR, "$batch_import", reason=NAME),
    "GET admin:restore_import": use(CURATOR, "$retracted"),
    "POST admin:restore_import": ask(CURATOR, "$retracted", reason=NAME),
    "GET admin:correction": use(CURATOR, "$retraction_job"),
    "GET admin:rename": use(CURATOR, send={"old": NAME}),
    "POST admin:rename": ask(CURATOR, annotator="annotator", old="named", new=NAME),
    "GET admin:erase": use(CURATOR, send={"prompt": NAME}),
    "POST admin:erase": ask(CURATOR, containing="Certainly", replace=NAME),
    "GET admin:annotator_kind": use(CURATOR, "$annotator", "model"),
    "POST admin:annotator_kind": submit("$annotator", "model", reason=NAME),
    "GET admin:delete_project": use(CURATOR),
    "POST admin:delete_project": submit(confirm="study"),
    "POST admin:export": ask(CURATOR, format="judgments", container="csv"),
    "GET admin:download": use(CURATOR, "dpo"),
    "POST admin:gold_write": submit(**GOLD),
    "GET admin:gold_edit": use(CURATOR, "$gold"),
    "POST admin:gold_edit": submit("$gold", winner="b"),
    "POST admin:gold_starter": submit(),
    "POST admin:gold_promote": submit(comparisons="$unanimous"),
    "POST admin:refit": Use(CURATOR, 302),
    "POST admin:vote": use(CURATOR, status=302, writes=False, to="/p/study/"),
    "GET admin:leaderboard": use(CURATOR),
    "GET admin:compare": use(CURATOR, send=PAIR | {"by": "annotator"}, after="refit"),
    "GET admin:compare_download": use(CURATOR, send=PAIR, after="refit"),
    "POST admin:compare_collect": Use(CURATOR, 302, send={"action": "collect"}, query=PAIR),
    "GET admin:report_link": use(CURATOR, send=PAIR),
    "POST admin:report_link": Use(CURATOR, send={"days": 3}, query=PAIR),
    "POST admin:reportlink_revoke": submit("$report_link"),
    "GET admin:decide": use(CURATOR, "exclude", query={"ids": "$annotator"}),
    "POST admin:decide": use(CURATOR, "exclude", status=302, query={"ids": "$annotator"}, send={"reason": TEXT}),
    "GET admin:undo_decision": use(CURATOR, query={"entries": "$decision"}),
    "POST admin:undo_decision": Use(CURATOR, 302, send={"reason": TEXT}, query={"entries": "$decision"}),
    "POST admin:annotations_annotator_changelist undo": Use(
        CURATOR, 302, send={"action": "undo", "_selected_action": "$annotator"}, writes=False, to="/admin/p/study/dec"
    ),
    "GET admin:feedback_rival": use(CURATOR, "$row of feedback_event"),
    "POST admin:feedback_rival": submit("$row of feedback_event", response=TEXT, model=NAME),
    "GET admin:anonymise_annotator": use(CURATOR, "$annotator"),
    "POST admin:anonymise_annotator": submit("$annotator", sure="on"),
    "GET admin:decision_outcome": use(CURATOR, send={"ids": "$annotator", "job": "$job", "fit": "$fit"}),
    "GET admin:adjudicate": use(CURATOR, "$ruled"),
    "POST admin:adjudicate": submit("$comparison", answer="a", reason=TEXT),
    "POST admin:reward": ask(CURATOR, prompt=TEXT, response_a=TEXT, response_b=NAME),
    "POST admin:train_reward": submit(),
    "POST admin:reward_curve": submit(),
    "POST admin:update_feedback": submit(beta=0.3),
    "GET admin:feedback_action": use(CURATOR, "$rule"),
    "POST admin:feedback_action": submit("$rule", action=TEXT),
    "POST admin:take_snapshot": submit(name=NAME),
    "POST admin:router": ask(CURATOR, task=TEXT, policy="quality_bar", value=0.5),
    "POST admin:retrain_router": submit(),
    "POST admin:controller": ask(CURATOR, chat=TEXT, tools=f"{NAME}: {NAME}"),
    "POST admin:train_controller": submit(),
    "POST admin:clear_replay": submit(),
    "POST admin:invite_revoke": submit("$invite"),
    "POST admin:token_revoke": submit("$token"),
    "POST admin:entrylink_revoke": submit("$link"),
    "POST admin:jobs_job_retry": Use(CURATOR, 302, ("$cancelled_job",)),
    "POST admin:jobs_job_cancel": submit("$job"),
    "POST admin:versions_modelversion_swap": submit("$version"),
    **{f"GET admin:{name}": use(CURATOR) for name in ("steps", "paste_prompts", "endpoint", "generate", "judge")},
    "GET admin:rewrites": use(CURATOR),
    "POST admin:rewrites": submit(rewrite="$rewrite", decision="accept"),
    "GET admin:criteria": use(CURATOR, after="refit"),
    "GET admin:judges": use(CURATOR, send={"by": "category"}, after="refit"),
    "POST admin:paste_prompts": submit(prompts=TEXT),
    "POST admin:endpoint": submit(name=NAME, **SERVER),
    "GET admin:endpoints_endpoint_edit": use(CURATOR, "$endpoint"),
    "POST admin:endpoints_endpoint_edit": submit("$endpoint", **SERVER),
    "POST admin:endpoints_endpoint_test": use(CURATOR, "$endpoint", status=302, writes=False),
    "POST admin:endpoints_endpoint_remove": submit("$endpoint"),
    "POST admin:generate": ask(CURATOR, endpoints=JUDGE, samples=1),
    "POST admin:judge": ask(CURATOR, endpoint=JUDGE),
    "POST admin:webhook": call(200, **HOOK),
    "GET admin:webhooks_webhook_edit": use(CURATOR, "$webhook"),
    "POST admin:webhooks_webhook_edit": submit("$webhook", **HOOK),
    "POST admin:webhooks_webhook_rotate": call(200, "$webhook"),
    **{f"POST admin:webhooks_webhook_{name}": submit("$webhook") for name in ("test", "switch", "remove")},
    "POST admin:webhooks_delivery_retry": submit("$delivery"),
}


def model_admin(model, *, add=None, change=None, delete=False, who=CURATOR, actions=(), detail=200):
    """`add` and `change` are a form's answers; `add` may instead be the page that takes the form's place."""
    lists = who if who == SUPERUSER else ANY_CURATOR
    row = f"$row of {model}"
    uses = {
        "GET changelist": use(lists),
        "GET change": use(who, row, status=detail),
        "GET history": use(who, row),
        "GET add": use(CURATOR, status=302, to=add) if isinstance(add, str) else use(lists if add else NOBODY),
        "POST change": submit(row, who=who if change else NOBODY, **change or {}),
        "GET delete": use(who if delete else NOBODY, row),
        "POST delete": submit(row, who=who if delete else NOBODY, post="yes"),
    }
    if detail == 302:
        uses["POST change"] = use(who, row, status=302, writes=False)
    if isinstance(add, dict):
        uses["POST add"] = submit(who=who if "project" in add else lists, **add)
    for action, chosen in dict(actions).items():
        send = {"action": action, "_selected_action": chosen or row, "post": "yes"}
        asks_first = model == "annotations_annotator"
        uses[f"POST changelist {action}"] = Use(
            who,
            302,
            send=send,
            writes=not asks_first,
            to="/admin/p/study/decide/" * asks_first,
        )
    return {key.replace(" ", f" admin:{model}_", 1): one for key, one in uses.items()}


DECISIONS = dict.fromkeys(("trust", "watch", "weigh", "suspend", "exclude", "reinstate"))
CATEGORY, PRICE = {"project": "$project", "name": NAME}, {"project": "$project", "model": NAME, "input": 1, "output": 2}
MODEL_ADMINS = [
    *map(model_admin, ("projects_auditentry", "annotations_judgment")),
    *map(model_admin, ("annotations_assignment", "crowds_worker", "ranking_fit", "ranking_strength", "router_route")),
    *map(model_admin, ("versions_modelversion", "versions_gatedecision", "feedback_choice", "webhooks_delivery")),
    *(
        model_admin(model, add="/admin/p/study/import/")
        for model in ("files_import", "annotations_comparison", "annotations_prompt", "annotations_response")
    ),
    model_admin("projects_deletedproject", who=SUPERUSER),
    model_admin("annotations_preferencepair", detail=302),
    model_admin("controller_conversation", add="/admin/p/study/import/"),
    model_admin("projects_project", add={"name": NAME, "slug": "new"}, detail=302),
    model_admin("projects_member", add="/admin/p/study/invite/", change={"role": "annotator"}),
    model_admin("projects_invite", add="/admin/p/study/invite/"),
    model_admin("compare_reportlink"),
    model_admin("projects_token", add="/admin/p/study/token/", change={"monthly_budget": 5}),
    model_admin("proxy_loggedrequest"),
    model_admin("crowds_entrylink", add="/admin/p/study/entry-link/"),
    model_admin("feedback_snapshot", add="/admin/p/study/snapshot/"),
    model_admin("endpoints_endpoint", add="/admin/p/study/endpoint/"),
    model_admin("webhooks_webhook", add="/admin/p/study/webhook/"),
    model_admin("jobs_job", actions={"retry_selected": "$cancelled_job", "cancel_selected": "$job"}),
    model_admin(
        "annotations_gold", add="/admin/p/study/gold/write/", actions={"retire": "$gold", "restore": "$retired_gold"}
    ),
    model_admin("annotations_annotator", add="/admin/p/study/invite/", actions=DECISIONS),
    model_admin("feedback_event", actions={"queue": None}),
    model_admin("feedback_category", add=CATEGORY, change=CATEGORY, delete=True, actions={"delete_selected": None}),
    model_admin("endpoints_price", add=PRICE, change=PRICE, delete=True),
    model_admin("router_batch", actions={"release": "$quarantined", "quarantine": "$batch", "trust": "$batch"}),
    model_admin("controller_replaysample", actions={"remove": None}),
    model_admin(
        "auth_user",
        who=SUPERUSER,
        add={"username": "new", **NEW_PASSWORD},
        change={"username": "new"},
        delete=True,
        actions={"delete_selected": None},
    ),
]

API = {
    "GET api:schema": use(ANYONE),
    "GET api:docs": use(ANYONE),
    "GET api:projects": use(SIGNED_IN),
    "POST api:projects": call(201, who=ANY_CURATOR, slug="new", name=NAME),
    "GET api:project": use(MEMBERS),
    "PATCH api:project": call(200, name=NAME),
    **{
        f"GET api:{name}": use(CURATOR)
        for name in (
            *("members", "tokens", "invites", "audit", "jobs", "annotators", "gold-list", "gold-candidates"),
            *("entry-links", "work-report", "work-report-csv", "decisions", "adjudication", "queue", "webhooks"),
            *("feedback-events", "feedback-choices", "feedback-categories", "router-batches", "router-decisions"),
        )
    },
    **{f"GET api:{name}": use(SERVICES) for name in ("imports", "budget", "prices")},
    **{f"GET api:{name}": use(VIEWERS) for name in ("prompts", "pairs", "gate-decisions", "feedback-snapshots")},
    **{
        f"GET api:{name}": use(READERS)
        for name in (
            *("progress", "leaderboard", "versions", "feedback-reliability", "feedback-sample"),
            *("feedback-policyreport", "feedback-rules", "feedback-rulesmarkdown"),
        )
    },
    **{
        f"GET api:{name}": use(CURATOR, f"${name}")
        for name in ("member", "token", "invite", "annotator", "gold", "webhook", "delivery")
    },
    **{f"GET api:{name}": use(VIEWERS, f"${name}") for name in ("prompt", "judgment")},
    "GET api:comparison": use(READERS, "$sent_comparison"),
    "GET api:comparisons": use(READERS, send={"prompt": "$prompt"}),
    "GET api:judgments": use(VIEWERS, send={"comparison": "$comparison"}),
    "GET api:deliveries": use(CURATOR, send={"webhook": "$webhook"}),
    "GET api:audit-entry": use(CURATOR, "$audit"),
    "GET api:pair": use(VIEWERS, "$unanimous"),
    "GET api:entry-link": use(CURATOR, "$link"),
    "GET api:export": use(VIEWERS, send={"format": "dpo", "container": "csv"}),
    "GET api:feedback-lift": use(VIEWERS, send={"before": "$before", "after": "$after"}),
    "GET api:job": use(READERS, "$leaderboard_job"),
    "GET api:import": use(SERVICES, "$sent_import"),
    "GET api:rejects": use(SERVICES, "$sent_rejects"),
    "GET api:preference": use(READERS, send={"a": "$response_a", "b": "$response_b"}),
    "GET api:prompt-ranking": use(READERS, "$prompt"),
    "GET api:router-decision": use(SERVICES, "$route"),
    "GET api:compare": use(READERS, send=PAIR, after="refit"),
    "POST api:compare-queue": call(200, **PAIR),
    "GET api:compare-collecting": use(READERS, after="collect"),
    "PUT api:compare-collecting": call(200, **PAIR),
    "DELETE api:compare-collecting": Use(CURATOR, 204, after="collect"),
    "GET api:report-links": use(CURATOR),
    "POST api:report-links": call(201, **PAIR),
    "GET api:report-link": use(CURATOR, "$report_link"),
    "DELETE api:report-link": call(204, "$report_link"),
    "POST api:members": call(201, name=NAME, role="annotator"),
    "PATCH api:member": call(200, "$member", role="curator"),
    "POST api:tokens": call(201, name=NAME, role="curator"),
    "DELETE api:token": call(204, "$token"),
    "PUT api:token-budget": call(200, "$token", monthly_budget=5),
    "DELETE api:token-budget": call(204, "$token"),
    "GET api:router-savings": use(READERS),
    "GET api:proxy-request": use(SERVICES, "$route"),
    "GET api:proxy-requests": use(CURATOR),
    "POST api:invites": call(201, role="curator"),
    "DELETE api:invite": call(204, "$invite"),
    "POST api:job-cancel": call(200, "$job"),
    "POST api:job-retry": Use(CURATOR, 202, ("$cancelled_job",)),
    "POST api:imports": call(202, who=SERVICES, rows=[row()]),
    "POST api:retract": call(202, "$batch_import", reason=TEXT),
    "POST api:retract-preview": ask(CURATOR, "$batch_import"),
    "POST api:restore-import": call(202, "$retracted"),
    "POST api:restore-preview": ask(CURATOR, "$retracted"),
    "POST api:rename": call(202, old="named", new=NAME, annotator=True),
    "POST api:rename-preview": ask(CURATOR, old="named", new=NAME, annotator=True),
    "POST api:annotator-kind": call(200, "$annotator", kind="model"),
    "POST api:erase": call(202, containing="Certainly"),
    "POST api:erase-preview": ask(CURATOR, containing="Certainly"),
    "GET api:delete-project": use(CURATOR),
    "POST api:delete-project": call(200, confirm="study"),
    "POST api:assignments": use(VOTERS, status=201, after="vote"),
    "POST api:assignment-judgment": call(201, "$assignment", who=VOTERS, preference=1, reason=TEXT),
    "POST api:assignment-skip": call(204, "$assignment", who=VOTERS, reason=TEXT),
    "POST api:gold-list": call(201, **GOLD),
    "POST api:gold-starter": call(200),
    "POST api:gold-candidates": call(201, comparisons=["$unanimous"]),
    "PATCH api:gold": call(200, "$gold", winner="b"),
    "POST api:entry-links": call(201, **LINK),
    "DELETE api:entry-link": call(204, "$link"),
    "POST api:annotator-anonymise": call(200, "$annotator"),
    "POST api:fit": Use(CURATOR, 202),
    "POST api:decisions": call(200, annotators=["named"], decision="exclude", reason=TEXT),
    "POST api:decision-preview": call(202, annotators=["named"]),
    "POST api:decision-undo": call(200, "$decision", reason=TEXT),
    "PUT api:ruling": call(201, "$comparison", winner="a"),
    "DELETE api:ruling": call(204, "$ruled"),
    **{f"POST api:{name}": call(202) for name in ("simulate", "train-reward", "evaluate-reward", "feedback-train")},
    "POST api:reward-curve": call(202),
    **{f"POST api:{job}-{kind}": call(202) for job, kind in (("retrain", "router"), ("evaluate", "router"))},
    **{f"POST api:{job}-controller": call(202) for job in ("train", "evaluate")},
    "POST api:rollback": call(200, kind="reward"),
    "POST api:activate-version": call(200, "$version"),
    "POST api:reject-version": call(200, "$held"),
    "POST api:reward": ask(SERVICES, prompt=TEXT, response=TEXT),
    "POST api:feedback-events": call(201, who=SERVICES, signal="down", decision_id="$route"),
    "POST api:feedback-choose": call(200, who=SERVICES, task=TEXT),
    "POST api:feedback-queue": call(201, event="$row of feedback_event", response=TEXT),
    "PUT api:feedback-categories": call(200, git={"keywords": [NAME]}),
    "POST api:feedback-snapshots": call(201, name=NAME),
    "PATCH api:feedback-ruleaction": call(200, "$rule", action=TEXT),
    "POST api:route": call(200, who=SERVICES, task=TEXT),
    "POST api:outcomes": call(201, who=SERVICES, decision_id="$route", score=1),
    "POST api:prices": call(200, new={"input": 1, "output": 2}),
    "POST api:release-router-batch": call(200, "$quarantined"),
    "POST api:quarantine-router-batch": call(200, "$batch"),
    "POST api:quarantine-preview": ask(CURATOR, "$batch"),
    "POST api:trust-router-batch": call(200, "$batch"),
    "POST api:controller-predict": ask(SERVICES, **chat(TEXT)),
    "POST api:controller-samples": call(201, who=SERVICES, **SAMPLE),
    "POST api:clear-controller-samples": call(200),
    "GET api:endpoints": use(CURATOR),
    "POST api:endpoints": call(201, name=NAME, **SERVER),
    "GET api:endpoint": use(CURATOR, "$endpoint"),
    "PATCH api:endpoint": call(200, "$endpoint", **SERVER),
    "DELETE api:endpoint": call(204, "$endpoint"),
    "POST api:endpoint-test": ask(CURATOR, "$endpoint"),
    "POST api:generate": call(202, endpoints=[JUDGE]),
    "POST api:judge": call(202, endpoint=JUDGE),
    "GET api:picture": use(MEMBERS, "$picture"),
    "GET api:rewrites": use(VIEWERS),
    "POST api:rewrite-review": call(200, "$rewrite", decision="accept"),
    "GET api:criteria": use(READERS, after="refit"),
    "GET api:judges": use(VIEWERS, send={"by": "category"}, after="refit"),
    "POST api:webhooks": call(201, **HOOK),
    "PATCH api:webhook": call(200, "$webhook", **HOOK),
    "DELETE api:webhook": call(204, "$webhook"),
    "POST api:webhook-rotate": call(200, "$webhook"),
    "POST api:webhook-test": call(202, "$webhook"),
    "POST api:delivery-retry": call(202, "$delivery"),
}

ROUTES = PAGES | ADMIN | API | {key: one for uses in MODEL_ADMINS for key, one in uses.items()}
