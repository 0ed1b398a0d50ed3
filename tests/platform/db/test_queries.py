from datetime import timedelta

import pytest
from django.contrib.sessions.backends.db import SessionStore as DjangosSessions
from django.db import IntegrityError, transaction
from django.db.models import F
from django.utils import timezone

from tiebreak.db import queries
from tiebreak.db.queries import prepared
from tiebreak.db.sessions import SessionStore
from tiebreak.projects.configuration import configure
from tiebreak.projects.members import add_member
from tiebreak.projects.models import Invite, Member


def fields(row):
    return {name: value for name, value in vars(row).items() if name != "_state"}


def test_it_gives_what_the_queryset_gives_and_is_built_once(project, signed_in, django_assert_num_queries):
    configure(project, {"overlap": 2}, actor="test")
    signed_in("curator", "it's 100% {a} %s")
    add_member(project, "no user", "service", actor="test")
    built = []

    @prepared
    def members(name, since):
        built.append(name)
        return Member.objects.filter(created__gt=since, name=name).select_related("project", "user")

    earlier = timezone.now() - timedelta(minutes=1)
    for expected in Member.objects.select_related("project", "user"):
        with django_assert_num_queries(1):
            found = members.get(expected.name, earlier)
            assert (fields(found), fields(found.project)) == (fields(expected), fields(expected.project))
            assert (found.user and fields(found.user)) == (expected.user and fields(expected.user))
        assert members.first(expected.name, expected.created) is None
        assert members.count(expected.name, expected.created - timedelta(microseconds=1)) == 1
    assert len(built) == 1


def test_values_are_converted(project):
    member = add_member(project, "someone", "service", actor="test")
    columns = prepared(lambda pk: Member.objects.filter(pk=pk).values_list("is_active", "created"))
    flat = prepared(lambda pk: Member.objects.filter(pk=pk).values_list("project__settings", flat=True))
    assert columns.all(member.pk) == [(True, member.created)]
    assert flat.all(member.pk) == [{}]


@pytest.mark.parametrize("build", [Member.objects.values, lambda: Member.objects.annotate(twin=F("name"))])
def test_other_shapes_are_refused(db, build):
    with pytest.raises(TypeError, match="values_list"):
        prepared(lambda: build()).all()


def test_arguments_may_be_keywords_or_defaults(project):
    @prepared
    def names(project, role="service", *, name):
        return Member.objects.filter(project=project, role=role, name=name).values_list("name", flat=True)

    add_member(project, "program", "service", actor="test")
    assert names.all(project.pk, name="program") == ["program"]
    assert names.get(name="program", role="service", project=project.pk) == "program"
    assert names.first(project.pk, role="viewer", name="program") is None
    assert names.count(project.pk, name="program") == 1
    with pytest.raises(TypeError, match="nmae"):
        names.all(project.pk, name="program", nmae="program")


def test_constants_stay_text_and_a_statement_works_past_the_servers_first_plans(project):
    name = "100% $1 %s it's"
    member = add_member(project, name, "service", actor="test")
    named = prepared(lambda pk: Member.objects.filter(project=pk, name=name).values_list("pk", flat=True))
    assert [named.all(pk) for pk in (project.pk, 2**62) * 6] == [[member.pk], []] * 6


def test_writes_store_what_the_orm_would(project):
    values = {"project": project, "digest": "a", "prefix": "%s", "expires": timezone.now()}
    queries.insert(invite := Invite(**values))
    twin = Invite.objects.create(**values | {"digest": "b", "created": invite.created})
    invite.expires, invite.role = None, "curator"
    queries.update(invite, "role")
    queries.add_one(invite, "uses")
    expected = fields(twin) | {"id": invite.pk, "digest": "a", "role": "curator", "uses": 1}
    assert fields(Invite.objects.get(pk=invite.pk)) == expected
    assert Invite.objects.get(pk=twin.pk).uses == 0
    with pytest.raises(IntegrityError), transaction.atomic():
        queries.insert(Invite(**values))


@pytest.mark.parametrize("key", ["a" * 32, "a" * 31 + "\0", "é" * 32])
def test_sessions_are_djangos_own(db, key):
    (theirs := DjangosSessions()).update({"a": 1})
    theirs.save()
    assert SessionStore(theirs.session_key).load() == {"a": 1}
    unknown = SessionStore(key)
    assert (unknown.load(), unknown.session_key) == ({}, None)
    theirs.set_expiry(-1)
    theirs.save()
    assert SessionStore(theirs.session_key).load() == {}
