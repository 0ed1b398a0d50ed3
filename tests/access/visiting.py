"""Makes a request of the table's as someone, and takes back whatever it did."""

import re
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from unittest.mock import patch
from urllib.parse import urlencode

import psycopg
from django.apps import apps
from django.contrib.contenttypes.models import ContentType
from django.db import connection, transaction
from django.test import Client
from django.urls import get_resolver, reverse

from access.routes import VOTERS
from access.world import MODELS
from annotations.changes import refit_if_stale
from annotations.leasing import annotator_for, lease_next
from annotations.models import Assignment
from annotations.voting import Vote, cast_vote
from learning.compare.collecting import start_collecting
from learning.compare.engine.question import Question
from learning.ranking.models import Fit
from tiebreak.projects.configuration import configure, describe, find_project
from tiebreak.projects.models import Member, Project

# Sessions and the vectors of texts are nobody's data.
WRITE = re.compile(r'\s*(INSERT (OR \w+ )?INTO|UPDATE|DELETE FROM) (?!"?(django_session|encoder_))')
# Where those who do not curate the study use the admin's pages that are open to them.
ADMIN_HOMES = {"rival": "other"}


@cache
def patterns():
    """(name, whole route, view) of every URL pattern. The name is None where it has none."""

    def walk(entries, space, start):
        for entry in entries:
            if hasattr(entry, "url_patterns"):
                yield from walk(entry.url_patterns, entry.namespace or space, start + str(entry.pattern))
            else:
                yield entry.name and f"{space}:{entry.name}".lstrip(":"), start + str(entry.pattern), entry.callback

    return list(walk(get_resolver().url_patterns, "", ""))


@cache
def names_project(name):
    if name.startswith("admin:"):
        return name != "admin:login"
    return any(name == one and "<slug:slug>" in route for one, route, _ in patterns())


def filled(value, world, who):
    """With the world's ids in place of their names."""
    if isinstance(value, dict):
        return {name: filled(item, world, who) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [filled(item, world, who) for item in value]
    if callable(value):
        return value()
    if not isinstance(value, str) or value[:1] != "$":
        return value
    if value.startswith("$row of "):
        return max(world.study_rows[apps.get_model(*value.removeprefix("$row of ").split("_"))])
    special = {
        "$assignment": lambda: world.ids.assignments.get(who, world.ids.assignments["annotator"]),
        "$project_type": lambda: ContentType.objects.get_for_model(Project).pk,
        "$fit": lambda: min(world.study_rows[Fit]),
    }
    return special[value]() if value in special else getattr(world.ids, value[1:])


@contextmanager
def undone():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def visit(world, who, key, use, slug=None, **options):
    """The answer, with its `body` and the `writes` that it made."""
    if slug is None:
        slug = ADMIN_HOMES.get(who, "study") if " admin:" in key and who in use.who else "study"
    method, name, *_ = key.split()
    at, send, query = filled([use.at, use.send, use.query], world, who)
    if names_project(name) and not name.startswith("admin:"):
        at = [slug, *at]
    url = reverse(name, args=at) + "?" + urlencode(query | (send if method == "GET" else {}))
    if slug and names_project(name):
        url = re.sub("^/admin/", f"/admin/p/{slug}/", url)
    return fetch(world, who, method, url, None if method == "GET" else send, **options)


@cache
def _client(**options):
    """Shared, since each new one loads the middleware again."""
    return Client(raise_request_exception=False, **options)


def fetch(world, who, method, url, data=None, **options):
    client, writes, extra = _client(**options), [], {}
    savepoints, rolled_back = {}, set()
    client.cookies.clear()
    # Both at once: a session must open no API route, and a token no page.
    if who in world.sessions:
        client.cookies["sessionid"] = world.sessions[who]
    if who in world.tokens:
        extra["headers"] = {"Authorization": f"Bearer {world.tokens[who]}"}
    if url.startswith("/api/") and method != "GET":
        extra["content_type"] = "application/json"

    def note(execute, sql, *arguments):
        result = execute(sql, *arguments)
        if WRITE.match(sql) and (arguments[-1]["cursor"].rowcount or "RETURNING" in sql):
            writes.append(sql[:60])
        elif sql.startswith("SAVEPOINT"):
            savepoints[sql.split()[-1]] = len(writes)
        elif sql.startswith("ROLLBACK TO SAVEPOINT"):
            rolled_back.update(range(savepoints[sql.split()[-1]], len(writes)))
        return result

    def note_copy(cursor, sql, copy=psycopg.Cursor.copy):
        """Bulk inserts on PostgreSQL go round Django's `execute`."""
        writes.append(sql[:60])
        return copy(cursor, sql)

    with connection.execute_wrapper(note), patch.object(psycopg.Cursor, "copy", note_copy):
        answer = getattr(client, method.lower())(url, data, **extra)
        answer.raw = answer.getvalue()
    answer.body, answer.writes = answer.raw.decode(errors="replace"), writes
    # A preview takes the real steps, and rolls them back.
    answer.stored = [sql for at, sql in enumerate(writes) if at not in rolled_back]
    return answer


def prepared(world, who, use):
    """`use`, once the world is in the state that it needs."""
    return (use.after and PREPARATIONS[use.after](world, who, use)) or use


def _vote(world, who, use):
    if who in world.ids.assignments:
        assignment = Assignment.objects.get(pk=world.ids.assignments[who])
        cast_vote(assignment.annotator, assignment, Vote(1))


def _qualify(world, who, use):
    """They start afresh, and pass a round of one question."""
    if who in world.ids.assignments:
        configure(find_project("study"), {"qualification_size": 1}, actor="test")
        earlier = Assignment.objects.get(pk=world.ids.assignments[who]).annotator
        member = earlier.member
        earlier.name, earlier.member = "earlier", None
        earlier.save()
        assignment, _ = lease_next(annotator := annotator_for(Member.objects.get(pk=member.pk)))
        right = assignment.comparison.gold.direction
        cast_vote(annotator, assignment, Vote(-right if assignment.flipped else right))


def _join(world, who, use):
    """An annotator's link gives nothing to those who may vote already."""
    return replace(use, writes=who not in VOTERS)


def _fill_settings(world, who, use):
    present = {name: value for name, value in describe(find_project("study")).items() if value is not False}
    return replace(use, send=present | use.send | {"guidelines": ""})


def _refit(world, who, use):
    refit_if_stale(find_project("study"))


def _collect(world, who, use):
    start_collecting(find_project("study"), Question(*MODELS[:2]), actor="test")


PREPARATIONS = {
    "refit": _refit,
    "collect": _collect,
    "vote": _vote,
    "qualify": _qualify,
    "join": _join,
    "fill settings": _fill_settings,
}
