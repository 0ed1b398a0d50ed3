"""Migrations that change stored votes."""

import pytest
from django.core.management import call_command
from django.db import connection, transaction

from annotations.models import Answer, Comparison, Judgment
from annotations.voting import Vote, cast_vote
from learning.ranking.models import current_fit
from support.crowd import new_annotator, vote_on_next
from support.rows import row
from tiebreak.files import retraction
from tiebreak.files.models import Import, RetractedRow
from tiebreak.projects.models import Project


@pytest.mark.django_db(transaction=True)
def test_each_collected_vote_and_revision_becomes_an_answer(project, load):
    load([row(0), row(1), row(2), row(3, winner="a")])
    voter = new_annotator(project)
    vote_on_next(voter)
    task = vote_on_next(voter).assignment
    for preference in (-1, 3):
        cast_vote(voter, task, Vote(preference))
    retracted = Import.objects.get(pk=load([row(4, winner="b")])["batch"])
    retraction.retract(retracted, actor="test")
    for copy in RetractedRow.objects.all():
        RetractedRow.objects.filter(pk=copy.pk).update(data=copy.data.replace('"answer_id"', '"assignment_id"'))
    votes = Judgment.objects.order_by("pk").values_list("pk", "answer__assignment", "superseded", "preference")
    before = list(votes)

    call_command("migrate", "annotations", "0006", verbosity=0)
    try:
        # As a restore does it: in the transaction that wrote the rows.
        with connection.constraint_checks_disabled(), transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("UPDATE annotations_judgment SET count = 1")
            connection.check_constraints()
            cursor.execute("SELECT id, assignment_id, superseded, preference FROM annotations_judgment ORDER BY id")
            assert list(cursor.fetchall()) == before
            call_command("migrate", "annotations", "0007", verbosity=0)
    finally:
        call_command("migrate", verbosity=0)

    assert (list(votes.all()), Answer.objects.count()) == (before, 4)
    cast_vote(voter, task, Vote(1))
    history = task.answers.order_by("pk").values_list("superseded", "judgments__superseded", "judgments")
    assert [one[:2] for one in history] == [(True, True)] * 3 + [(False, False)]
    assert [one[2] for one in history] == sorted(one[2] for one in history)
    # The new vote has not taken the id that the retracted one comes back under.
    assert retraction.restore(retracted, actor="test")["restored"]["votes"] == 1
    assert Judgment.objects.filter(answer=None).count() == 2


@pytest.mark.django_db(transaction=True)
def test_judges_that_were_pooled_are_counted_apart_again(project, load, command):
    load([row(0, winner="a", annotator="ann"), row(0, winner="b", annotator="gpt", annotator_kind="model")])
    vote_on_next(new_annotator(project))
    command("fit", "study")
    Project.objects.update(settings={"count_model_votes": True, "overlap": 3})
    Comparison.objects.update(votes=3)
    call_command("migrate", "annotations", "0012", verbosity=0)
    call_command("migrate", verbosity=0)
    project.refresh_from_db()
    assert (project.settings, Comparison.objects.get().votes, current_fit(project)) == ({"overlap": 3}, 2, None)
    assert list(Judgment.objects.order_by("pk").values_list("reached_by", flat=True)) == ["", "", "selection"]
