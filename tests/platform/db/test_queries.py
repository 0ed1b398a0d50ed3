from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from tiebreak.db.queries import prepared
from tiebreak.projects.configuration import configure
from tiebreak.projects.members import add_member
from tiebreak.projects.models import Member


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
