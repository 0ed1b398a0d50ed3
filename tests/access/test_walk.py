"""Every URL, admin action and API route, tried by every role. A new one fails here until `routes.py` has it."""

import re
from dataclasses import replace
from urllib.parse import quote

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import User
from django.contrib.messages import ERROR, WARNING, get_messages
from django.test import RequestFactory

from access import tables
from access.marks import HIDDEN, MARK, faults_in
from access.routes import ANYONE, CURATOR, MEMBERS, READERS, ROUTES, SCRAPER, SUPERUSER
from access.visiting import fetch, filled, names_project, patterns, prepared, undone, visit

# Django's redirect from a row to its change page, and the two answers to unknown addresses.
NAMELESS = re.compile(r"admin/\w+/\w+/<path:object_id>/|admin/\(\?P<url>\.\*\)\$|api/v1/")
# The holder of a link learns the project's name and terms.
LINKS = ("pages:join", "pages:enter")


def test_the_table_knows_every_route(db):
    named = {key.split()[1] for key in ROUTES}
    assert {name for name, _, _ in patterns() if name} == named
    assert [route for name, route, _ in patterns() if not name and not NAMELESS.fullmatch(route)] == []
    views = [(name, view.cls) for name, _, view in patterns() if hasattr(view, "cls")]
    methods = ("get", "post", "put", "patch", "delete")
    offered = {f"{method.upper()} {name}" for name, view in views for method in methods if hasattr(view, method)}
    assert offered == {key for key in ROUTES if " api:" in key}
    request = RequestFactory().get("/")
    request.user = User(is_superuser=True)
    request.admin_project = "any"
    actions = {
        f"POST admin:{model._meta.app_label}_{model._meta.model_name}_changelist {action}"
        for model, model_admin in admin.site._registry.items()
        for action in model_admin.get_actions(request)
    }
    assert actions == {key for key in ROUTES if len(key.split()) == 3}


def faults_of_success(key, use, answer):
    problems = [str(one) for one in get_messages(answer.wsgi_request) if one.level in (ERROR, WARNING)]
    target = answer.get("Location", "") if answer.status_code == 302 else use.to
    if answer.status_code != use.status or "/login/" in target or not target.startswith(use.to):
        problems.append(f"answered {answer.status_code} {target} {answer.body[:200] * (' api:' in key)}")
    if "errorlist" in answer.body and not key.startswith("GET"):
        problems.append("the form was refused")
    wanted = not key.startswith("GET") if use.writes is None else use.writes
    # An upload is a row on PostgreSQL only.
    if bool([sql for sql in answer.stored if "files_stored" not in sql]) != wanted:
        problems.append(f"stored {answer.stored}")
    return problems


def faults_of_refusal(who, key, answer):
    status, target = answer.status_code, answer.get("Location", "")
    if " api:" in key:
        refused = status == {"anonymous": 401, "rival": 404}.get(who, 403) or (who, status) == ("rival", 403)
    else:
        # The admin sends people home from a row that is not theirs, and back to a list from rows that are not.
        back = len(key.split()) == 3 and status in (200, 302) and "/decide/" not in target
        elsewhere = re.match(r"(/admin)?/login/|/admin/(p/study/)?$", target)
        refused = status in (401, 403, 404, 405) or back or elsewhere
    # A form may refuse one of its choices instead.
    refused = refused or "Select a valid choice" in answer.body
    return [f"answered {status} {target}"] * (not refused) + [f"wrote {answer.writes}"] * bool(answer.writes)


def leaks(who, key, answer):
    if who in READERS | SUPERUSER:
        return []
    if key == "GET report":
        # Its holder is meant to see the two models.
        secret = HIDDEN.pattern.replace("mdl|", "")
    elif who not in MEMBERS and key.split()[1] not in LINKS:
        secret = MARK
    else:
        # The round explains its own gold, once that is answered.
        secret = HIDDEN.pattern.replace("gld|", "") if key == "GET pages:explain" else HIDDEN
    # The way to the login page repeats the address that the visitor gave.
    headers = str(answer.items()).replace(quote(answer.wsgi_request.get_full_path()), "")
    return [f"shows {found}" for found in set(re.findall(secret, f"{answer.body} {headers} {answer.cookies}"))]


def walk(world, who, keys, check):
    faults = []
    for key in keys:
        with undone():
            faults += [f"{key}: {fault}" for fault in check(key, prepared(world, who, ROUTES[key]))]
    if faults:
        pytest.fail("\n".join(faults))


@pytest.mark.parametrize("who", [pytest.param("curator", marks=pytest.mark.postgres), *sorted(ANYONE - CURATOR)])
def test_a_role_can_use_its_routes_and_no_others(world, who):
    def check(key, use):
        answer = visit(world, who, key, use)
        found = faults_of_success(key, use, answer) if who in use.who else faults_of_refusal(who, key, answer)
        return found + leaks(who, key, answer) + faults_in(answer)

    walk(world, who, ROUTES, check)


@pytest.mark.postgres
@pytest.mark.parametrize("who", sorted(SUPERUSER | SCRAPER))
def test_the_operator_can_use_the_routes_that_no_role_opens(world, who):
    def check(key, use):
        answer = visit(world, who, key, use)
        return faults_of_success(key, use, answer) + faults_in(answer) + leaks(who, key, answer)

    walk(world, who, [key for key, use in ROUTES.items() if who in use.who], check)


@pytest.mark.postgres
def test_nonsense_in_a_form_or_a_query_breaks_no_page(world):
    def check(key, use):
        kept = {name: value for name, value in use.send.items() if name == "action"}
        send = dict.fromkeys(use.send, "x\0" if key.startswith("POST") else "x") | kept
        answer = visit(world, "curator", key, replace(use, send=send))
        return [repr(answer.exc_info[1])[:120]] if answer.exc_info else []

    walk(world, "curator", [key for key, use in ROUTES.items() if " api:" not in key and use.send], check)
    for url in (
        *(f"/admin/p/study/search/?s=o&page={page}" for page in ("x", "99")),
        *(f"/admin/p/study/jobs/job/{rest}" for rest in ("?q=%00", "?kind=%00", "?id=x", "?o=x&p=x", "%00/change/")),
        "/admin/p/study/autocomplete/?app_label=annotations&model_name=judgment&field_name=annotator&term=%00",
        *(
            "/admin/p/study/r/x/x/",
            "/admin/p/%00/",
            "/join/%00/",
            f"/admin/p/study/gold/{'9' * 30}/edit/",
        ),
    ):
        with undone():
            assert fetch(world, "curator", "GET", url).status_code < 500, url


def test_our_ids_are_of_no_use_in_another_project(world):
    """The rival names their own project, and our rows in the path, the query or the body."""

    def check(key, use):
        answer = visit(world, "rival", key, use, slug="other")
        found = [f"answered {answer.status_code}"] * (answer.status_code >= 500) + leaks("rival", key, answer)
        return found + (tables.harm(world, MARK) if answer.writes else [])

    keys = [key for key, use in ROUTES.items() if names_project(key.split()[1]) and "$" in str(use)]
    assert len(keys) > 25
    walk(world, "rival", keys, check)


def test_another_curator_cannot_filter_or_search_for_our_rows(world):
    def check(key, use):
        label = key.split(":")[1].removesuffix("_changelist")
        row = apps.get_model(*label.split("_"))._base_manager.get(pk=filled(f"$row of {label}", world, "rival"))
        links = [field for field in row._meta.concrete_fields if field.is_relation and getattr(row, field.attname)]
        query = {f"{field.name}__{field.target_field.name}__exact": getattr(row, field.attname) for field in links}
        answer = visit(world, "rival", key, replace(use, send=query | {"pk": row.pk}))
        return faults_of_success(key, use, answer) + leaks("rival", key, answer)

    walk(
        world,
        "rival",
        [key for key, use in ROUTES.items() if key.endswith("_changelist") and "rival" in use.who],
        check,
    )


def test_autocomplete_offers_nobody_another_projects_rows(world):
    offered = 0
    for model in admin.site._registry:
        for field in (field for field in model._meta.concrete_fields if field.is_relation):
            url = f"autocomplete/?app_label={model._meta.app_label}&model_name={model._meta.model_name}"
            ours, theirs = (
                fetch(world, who, "GET", f"/admin/p/{slug}/{url}&field_name={field.name}")
                for who, slug in (("curator", "study"), ("rival", "other"))
            )
            offered += MARK in ours.body
            assert theirs.status_code in (200, 403, 404), field
            assert MARK not in theirs.body, field
    assert offered > 20


def test_a_form_changes_nothing_by_get_or_without_its_csrf_token(world):
    def check(key, use):
        forged = visit(world, "curator", key, use, enforce_csrf_checks=True)
        found = [f"forged: {forged.status_code} {forged.writes}"] * (forged.status_code != 403 or bool(forged.writes))
        if (twin := "GET " + key.split()[1]) not in ROUTES:
            found += visit(world, "curator", twin, use).writes
        return found

    walk(world, "curator", [key for key in ROUTES if key.startswith("POST") and " api:" not in key], check)


def test_unknown_and_old_addresses_give_nothing_away(world):
    for who in sorted(ANYONE):
        for url in (
            f"/admin/p/study/annotations/comparison/{world.ids.comparison}/",
            "/admin/p/study/<x-m>",
            "/api/v1/<x-m>",
            "/<x-m>",
        ):
            answer = fetch(world, who, "GET", url)
            assert answer.status_code in (302, 404), (who, url)
            assert not leaks(who, "GET unknown", answer) + faults_in(answer), (who, url)


@pytest.mark.postgres
def test_a_form_that_is_sent_twice_acts_once(world):
    def check(key, use):
        use, who = replace(use, send=use.send | {"csrfmiddlewaretoken": key}), min(use.who & {"curator", "superuser"})
        first, second = (visit(world, who, key, use) for _ in range(2))
        # A correction's preview writes, and takes it all back.
        if 'id="preview"' in first.body or not [sql for sql in first.writes if "submissions_" not in sql]:
            return []
        same = [(one.status_code, one.get("Location"), one.body) for one in (first, second)]
        return second.writes + [f"answered {second.status_code} the second time"] * (same[0] != same[1])

    forms = [key for key, use in ROUTES.items() if key.startswith("POST") and use.who & {"curator", "superuser"}]
    voting = ("POST pages:compare", "POST pages:skip")
    walk(world, "curator", [key for key in forms if " api:" not in key and key not in voting], check)
