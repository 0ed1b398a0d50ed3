import pytest
from django.apps import apps
from django.contrib.auth.models import User

from annotations.adjudication import curator_of, rule
from annotations.crowds.anonymisation import anonymise
from annotations.crowds.entry import admit, create_link
from annotations.curation import decide
from annotations.leasing import annotator_for
from annotations.models import Annotator, Comparison, Judgment
from support.crowd import vote_on_next
from support.rows import row
from tiebreak.errors import Conflict
from tiebreak.projects import audit
from tiebreak.projects.configuration import find_or_create_project
from tiebreak.projects.credentials import issue_token, member_for_token
from tiebreak.projects.members import add_member


def tables_with(text):
    return [model.__name__ for model in apps.get_models() if text in str(list(model._base_manager.values()))]


def test_an_imported_name_goes_for_good_and_results_stay(project, load, command):
    rows = [
        row(number, winner="aab"[number % 3], annotator=name, metadata={"by": name}, reason=f"Said {name}.")
        for number in range(6)
        for name in ("forget-me", "annotator-2")
    ]
    load(rows)
    decide(project, [Annotator.objects.get(name="forget-me")], "watch", actor="test", reason="forget-me is fast")
    before = command("leaderboard", "study")
    alias = command("anonymise", "study", "forget-me")["name"]
    assert load(rows)["added"] == 0
    assert command("leaderboard", "study") == before
    assert Judgment.objects.filter(annotator__name=alias).count() == 6
    assert tables_with("forget-me") == []
    assert command("anonymise", "study", alias)["name"] == alias


def test_a_members_account_and_tokens_go(project, load, signed_in, api):
    load([row()])
    web = signed_in("annotator", "forget-me")
    token, secret = issue_token(project, "forget-me", "annotator", actor="forget-me")
    annotator = annotator_for(web.member)
    vote_on_next(annotator)
    route = f"/api/v1/annotators/{annotator.pk}/anonymise/"
    assert api("curator", project=find_or_create_project("other")).post(route).status_code == 404
    assert api("curator").post(route).status_code == 200
    assert tables_with("forget-me") == tables_with(token.prefix) == []
    assert (member_for_token(secret), web.get("/").status_code, Judgment.objects.count()) == (None, 302, 1)


def test_a_curators_name_leaves_their_rulings(project, load, signed_in):
    load([row()])
    signed_in("curator", "curator-2")
    annotator = annotator_for(signed_in("curator", "forget-me").member)
    for winner in "ab":
        rule(Comparison.objects.get(), winner, actor="forget-me")
    alias = anonymise(annotator, actor="curator-2").name
    assert [curator_of(ruling) for ruling in Judgment.objects.all()] == [alias] * 2
    assert tables_with("forget-me") == []


def test_a_workers_ids_go_and_a_namesake_is_left_alone(project, command):
    link, _ = create_link(project, actor="admin", consent="Yes?", quota=1, completion_code="C")
    name = admit(link, "admin", "study-77", "session-77").annotator.name
    command("anonymise", "study", "admin")
    assert tables_with("-77") == tables_with(name) == []
    assert project.audit_entries.filter(actor="admin").exists()
    assert [one["worker_id"] for one in command("work-report", "study")["workers"]] == [""]
    assert not User.objects.exists()


def test_a_number_for_a_name_leaves_other_numbers_alone(project, load):
    load([row(winner="a", annotator="7")])
    entry = audit.record(project, "test", "watch annotator", "7", reason="7 votes")
    alias = anonymise(Annotator.objects.get(), actor="test").name
    entry.refresh_from_db()
    assert (entry.subject, entry.reason) == (alias, "7 votes")


def test_the_last_curator_and_an_account_in_use_elsewhere_stay(project, signed_in):
    with pytest.raises(Conflict, match="last curator"):
        anonymise(annotator_for(signed_in("curator").member), actor="test")
    member = signed_in("annotator").member
    add_member(find_or_create_project("other"), "annotator", "annotator", actor="test", user=member.user)
    anonymise(annotator_for(member), actor="test")
    assert [each.project.slug for each in User.objects.get(username="annotator").memberships.all()] == ["other"]


@pytest.mark.parametrize("is_retracted", [False, True])
def test_a_name_that_is_a_word_never_spoils_an_accepted_rewrite(project, load, command, is_retracted):
    said = {"winner": "a", "annotator": "will", "rewrite": "It will rain.", "review": "accepted"}
    chat = [{"role": "system", "content": "Forecast:\nWill it?"}, {"role": "user", "content": "Well?"}]
    others = (
        {"prompt": "Will it rain?"},
        {"prompt": chat},
        {"response_a": "It will snow."},
        {},
        {"review": "rejected"},
    )
    batch, report = load([row(at, **said | more) for at, more in enumerate(others)])["batch"], {}
    if is_retracted:
        load([row(9, winner="a", annotator="will")])
        command("retract", "study", batch)
    alias = anonymise(Annotator.objects.get(), actor="test", report=report).name
    if is_retracted:
        command("retract", "study", batch, "--undo")
    assert list(Judgment.objects.exclude(rewrite="").order_by("pk").values_list("rewrite", "review")) == [
        *[("It will rain.", "accepted")] * 3,
        *((f"It {alias} rain.", "pending"), (f"It {alias} rain.", "rejected")),
    ]
    assert report == ({} if is_retracted else {"rewrites_pending": 1})


def test_the_command_and_the_api_count_the_rewrites_that_are_pending_again(load, command, api):
    load([row(winner="a", annotator=name, rewrite=f"By {name}.", review="accepted") for name in ("one-1", "two-2")])
    assert command("anonymise", "study", "one-1")["rewrites_pending"] == 1
    route = f"/api/v1/annotators/{Annotator.objects.get(name='two-2').pk}/anonymise/"
    assert api("curator").post(route).json()["rewrites_pending"] == 1
