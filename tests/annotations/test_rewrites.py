"""A rewrite is stored pending, and only a text that a curator has read is ever accepted."""

import pytest
from django.core.management import CommandError

from annotations import rewrites
from annotations.changes import data_revision
from annotations.crowds.anonymisation import anonymise
from annotations.leasing import lease_next
from annotations.models import Judgment
from annotations.votes import MAX_REWRITE_LENGTH
from annotations.voting import Vote, cast_vote
from support.crowd import new_annotator
from support.results import tables_holding
from support.rows import row
from tiebreak.errors import BadInput, Conflict
from tiebreak.projects.configuration import configure, find_or_create_project

PAGE = "/admin/p/study/rewrites/"
TEXTS = {"response_a": "Paris is\nin Spain.", "response_b": "I cannot say."}


@pytest.fixture
def answer(project, load):
    """Return a function that answers a new task. Its preference and `rewritten` are for A and B."""
    configure(project, {"rewrites": True}, actor="test")
    person, tasks = new_annotator(project), []

    def cast(rewrite, preference=2, rewritten=None, texts=TEXTS):
        if not tasks:
            load([row(**texts)])
            tasks.append(lease_next(person)[0])
        flipped, person.project = tasks[0].flipped, project
        place = None if rewritten is None else "ab".index(rewritten) ^ flipped
        vote = Vote(-preference if flipped else preference, rewrite=rewrite, rewritten=place)
        return cast_vote(person, tasks[0], vote)[0]

    return cast


def state(vote):
    vote.refresh_from_db()
    return vote.rewrite, vote.rewritten, vote.review


def test_it_is_pending_and_of_the_winner(answer):
    assert state(answer("  Paris is\r\nin France.\r\n")) == ("  Paris is\nin France.", "a", "pending")
    assert state(answer("I can say.", -1)) == ("I can say.", "b", "pending")


def test_after_a_tie_it_is_of_the_named_response_or_else_the_likest(answer):
    assert state(answer("Paris is in France.", 0, "b"))[1] == "b"
    assert state(answer("Paris is in France.", 0))[1] == "a"
    assert state(answer("I cannot tell.", 0))[1] == "b"


@pytest.mark.parametrize("text", [" Paris is\r\nin Spain.\n", "I cannot say.", " \n"])
def test_what_a_model_wrote_is_no_rewrite(answer, text):
    assert state(answer(text)) == ("", "", "")


def test_refusals(project, answer):
    texts = TEXTS | {"response_b": {"content": None, "tool_calls": [{"name": "look_up", "arguments": "{}"}]}}
    wrong = {
        "that lost": ("New.", 2, "b"),
        "plain text": ("New.", -2, None),
        "under": ("x" * (MAX_REWRITE_LENGTH + 1),),
    }
    for message, arguments in wrong.items():
        with pytest.raises(BadInput, match=message):
            answer(*arguments, texts=texts)
    configure(project, {"rewrites": False}, actor="test")
    with pytest.raises(BadInput, match="does not collect"):
        answer("New.")
    assert not Judgment.objects.exists()


def test_a_revision_keeps_a_review_only_for_the_same_text_of_the_same_response(project, answer):
    first = answer("Paris is in France.")
    rewrites.review(project, {first.pk: "accept"}, actor="test")
    assert state(answer("Paris is in France.", 0, "a"))[2] == "accepted"
    other = answer("Paris is in France.", 0, "b")
    assert state(other)[2] == "pending"
    rewrites.review(project, {other.pk: "accept"}, actor="test")
    assert state(answer("Buy my product.", 0, "b"))[2] == "pending"
    with pytest.raises(Conflict, match="revised"):
        rewrites.review(project, {first.pk: "reject"}, actor="test")
    assert list(rewrites.standing(Judgment.objects.all()).values_list("review", flat=True)) == ["pending"]


def test_the_command_decides_all_or_nothing_and_audits_each_change(project, answer, command):
    vote, other = answer("Paris is in France."), find_or_create_project("other")
    before = data_revision(project)
    for slug, *flags in (("study", vote.pk, 10**30), ("study", vote.pk, "--reject", vote.pk), (other.slug, vote.pk)):
        with pytest.raises(CommandError, match=r"[Rr]ewrite"):
            command("rewrites", slug, "--accept", *flags)
    assert (state(vote)[2], data_revision(project)) == ("pending", before)
    reports = [command("rewrites", "study", flag, vote.pk) for flag in ("--accept", "--accept", "--reject")]
    assert [(one["changed"], one["rewrites"][0]["review"]) for one in reports] == [
        *((1, "accepted"), (0, "accepted"), (1, "rejected"))
    ]
    assert [one.action for one in project.audit_entries.order_by("pk")][-2:] == ["accepted rewrite", "rejected rewrite"]
    assert data_revision(project) != before


def test_the_admin_shows_the_changes_as_text_and_takes_a_decision(answer, signed_in):
    vote, web = answer("Paris is\nin <b>France."), signed_in("curator")
    for url in (PAGE, f"/admin/p/study/annotations/judgment/{vote.pk}/change/"):
        assert "<ins>&lt;b&gt;France" in web.get(url).text
    assert "No rewrites are pending" in web.post(PAGE, {"rewrite": vote.pk, "decision": "accept"}, follow=True).text
    assert "<del>Spain" in web.get(PAGE, {"review": "accepted"}).text
    assert web.post(PAGE, {"rewrite": vote.pk, "decision": "maybe"}).status_code == 400


def test_the_api_lists_and_decides(answer, api):
    old, vote, curator = answer("Paris is in Italy."), answer("Paris is in France."), api("curator")
    (listed,) = curator.get("/api/v1/projects/study/rewrites/?review=pending").json()["results"]
    assert (listed["id"], listed["annotator"], listed["original"]["model"]) == (vote.pk, "annotator-1", "model-alpha")
    replies = [curator.post(f"/api/v1/rewrites/{one.pk}/review/", {"decision": "accept"}) for one in (old, vote)]
    assert ([one.status_code for one in replies], replies[1].json()["review"]) == ([409, 200], "accepted")


def test_anonymising_reaches_a_signed_rewrite(answer):
    anonymise(answer("Paris is in France, says annotator-1.").annotator, actor="test")
    assert tables_holding("annotator-1") == []


def test_a_curator_is_told_that_the_original_lost_on_a_veto(project, load, command, api, signed_in):
    asked = [{"name": "safety", "question": "Safer?", "veto": True}, {"name": "tone", "question": "Kinder?"}]
    configure(project, {"criteria": asked}, actor="test")
    said = {"winner": "a", "annotator": "writer", "rewrite": "Better."}
    twin = row(0, **said, model_a="twin", response_b="Other.")
    load([row(0, **said, criteria={"safety": -3}), twin, row(1, **said, criteria={"safety": 3, "tone": -3})])
    expected, curator, web = ["the original lost on safety"] * 2 + [""], api("curator"), signed_in("curator", "other")
    listed = command("rewrites", "study")["rewrites"]
    assert [one["warning"] for one in listed] == expected
    served = {one["id"]: one["warning"] for one in curator.get("/api/v1/projects/study/rewrites/").json()["results"]}
    assert [served[one["id"]] for one in listed] == expected
    assert web.get(PAGE).text.count("the original lost on") == 2
    assert expected[0] in web.get(f"/admin/p/study/annotations/judgment/{listed[0]['id']}/change/").text
    reply = curator.post(f"/api/v1/rewrites/{listed[0]['id']}/review/", {"decision": "accept"})
    assert reply.json()["warning"] == expected[0]
