import random

import pytest
from django.core.management import CommandError

from annotations import curation
from annotations.models import Annotator, Comparison, PreferencePair
from learning.ranking.models import latest_fit
from learning.trust import conduct
from learning.trust.admin import decisions
from support.disputed import swayed_study
from support.rows import row
from tiebreak.admin.pages import suggest
from tiebreak.jobs.worker import run
from tiebreak.projects.configuration import find_or_create_project

LIST = "/admin/p/study/annotations/annotator/"
STUDY = "/api/v1/projects/study/"


@pytest.fixture
def lefty(load, command):
    load(swayed_study())
    command("fit", "study")
    return Annotator.objects.get(name="lefty")


@pytest.mark.parametrize("mode", ["online", "streaming"])
def test_the_preview_equals_what_the_refit_then_does(project, load, command, mode):
    command("project", "study", "--set", f"update_mode={mode}")
    rng = random.Random(3)
    models = [f"model-{number}" for number in range(8)]
    rows = []
    for number in range(150):
        a, b = rng.sample(models, 2)
        for who in rng.sample(range(5), rng.choice([1, 2, 3, 3])):
            preference = rng.choice([-2, -1, 1, 2, 3, 3]) * (1 if a < b else -1)
            vote = {"annotator": f"annotator-{who}", "preference": preference, "time": f"2020-0{1 + number % 3}-01"}
            rows.append(row(number, model_a=a, model_b=b, **vote))
    # Two ties hold this pair back.
    tied = {"model_a": models[0], "model_b": models[1], "time": "2020-03-01"}
    rows += [row(150, annotator=f"annotator-{who}", preference=3 * (who == 2), **tied) for who in range(3)]
    load(rows)
    command("fit", "study")

    def state():
        full = {one.pk for one in Comparison.objects.all() if one.votes >= one.wanted}
        return dict(PreferencePair.objects.values_list("pk", "chosen")), full, latest_fit(project)

    old, full, before = state()
    excluding = ("curate", "study", "annotator-0", "annotator-1", "--decision", "exclude")
    preview = command(*excluding, "--preview")
    assert state() == (old, full, before)
    command(*excluding, "--reason", "A test")
    new, still_full, after = state()
    changes = {
        "flipped": {pk for pk in old.keys() & new.keys() if old[pk] != new[pk]},
        "lost": old.keys() - new.keys(),
        "gained": new.keys() - old.keys(),
    }
    for name, keys in changes.items():
        assert preview[name]["count"] == len(keys) > 0
        assert {example["comparison"] for example in preview[name]["examples"]} <= keys
    assert preview["reopened"] == len(full - still_full) > 0
    assert preview["votes"] == before.judgments - after.judgments
    for when, fit in (("before", before), ("after", after)):
        foreseen = {one["name"]: (one[f"rank_{when}"], one[f"rating_{when}"]) for one in preview["models"]}
        assert foreseen == {one["name"]: (one["rank"], one["rating"]) for one in fit.leaderboard["models"]}


def test_a_preview_may_leave_no_votes_at_all(load, command):
    load([row(winner="a", annotator="annotator-1")])
    preview = command("curate", "study", "annotator-1", "--decision", "exclude", "--preview")
    assert (preview["pairs_after"], preview["lost"]["count"], preview["ranks_moved"]) == (0, 1, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nobody --decision trust --reason r", "no annotator called 'nobody'"),
        ("lefty --decision trust", "Give a reason"),
        ("lefty --decision weigh --reason r --weight nan", "from 0 to 1"),
        ("lefty --decision watch --preview", "goes with --decision exclude"),
    ],
)
def test_the_command_refuses_bad_input(load, command, arguments, message):
    load([row(winner="a", annotator="lefty")])
    with pytest.raises(CommandError, match=message):
        command("curate", "study", *arguments.split())


def test_the_riskiest_come_first_with_why(project, lefty, signed_in):
    web = signed_in("curator")
    page = web.get(LIST)
    assert page.context["cl"].result_list[0] == lefty
    assert "Picked left in 100% of 60 votes" in page.text
    counts = {
        "flag=review": 1,
        "flag=one_sided": 1,
        "flag=random": 0,
        "status__exact=active": 4,
        "kind__exact=model": 0,
    }
    assert {query: web.get(f"{LIST}?{query}").context["cl"].result_count for query in counts} == counts
    assert suggest(project).text == "lefty picked left in 100% of 60 votes, where others would in 53%."


def test_conduct_is_measured_against_the_others(lefty):
    votes = conduct.latest_votes(lefty)
    assert [vote.agreed for vote in votes] == [True, False] * 20 + [None] * 20
    assert conduct.timing(votes) == [0, 0, 0, 0, 60, 0, 0, 0]
    assert [vote.against for vote in conduct.most_disputed(votes, 50)] == [3] * 20
    assert [value for _, value in conduct.trends(votes)[0].points] == pytest.approx([60, 40] * 4)


def test_a_bulk_decision_needs_a_reason_and_can_be_undone(project, lefty, signed_in):
    web, keys = signed_in("curator"), [lefty.pk, Annotator.objects.get(name="annotator-1").pk]
    url = web.post(LIST, {"action": "weigh", "_selected_action": keys}).url
    assert list(web.post(url, {"weight": 0.3, "reason": " "}).context["form"].errors) == ["reason"]
    assert signed_in("curator", "other", find_or_create_project("other")).get(url).status_code == 404
    assert "Rebuilding the results" in web.post(url, {"weight": 0.3, "reason": "Sloppy"}, follow=True).text
    assert {one.pk for one in Annotator.objects.filter(fixed_weight=0.3)} == set(keys)
    assert suggest(project).button != "Review annotators"
    (entry,) = web.get(f"{LIST}{lefty.pk}/change/").context["history"]
    web.post(f"/admin/p/study/decisions/undo/?entries={entry.pk}", {"reason": "A mistake"})
    assert Annotator.objects.get(pk=lefty.pk).fixed_weight is None
    assert "later decision" in web.post(f"/admin/p/study/decisions/undo/?entries={entry.pk}", {"reason": "Again"}).text


def test_a_large_preview_is_a_job(lefty, signed_in, monkeypatch):
    monkeypatch.setattr(decisions, "INLINE_JUDGMENTS", 10)
    web = signed_in("curator")
    url = web.get(f"/admin/p/study/decide/exclude/?ids={lefty.pk}").url
    run(web.get(url).context["job"].pk)
    assert web.get(url).context["preview"]["votes"] == 60


def test_the_api_previews_decides_and_undoes(lefty, api):
    curator, body = api("curator"), {"annotators": ["lefty"], "decision": "exclude", "reason": "One-sided"}
    (flagged,) = curator.get(STUDY + "annotators/?flag=one_sided").json()["results"]
    assert flagged["profile"]["verdict"] == "always_left"
    job = curator.post(STUDY + "decisions/preview/", {"annotators": ["lefty"]}, format="json")
    run(job.json()["id"])
    assert curator.get(job["Location"]).json()["result"]["votes"] == 60
    assert api("annotator").post(STUDY + "decisions/", body, format="json").status_code == 403
    (entry,) = curator.post(STUDY + "decisions/", body, format="json").json()["results"]
    assert curator.get(STUDY + "decisions/").json()["results"] == [entry]
    undo = f"/api/v1/decisions/{entry['id']}/undo/"
    assert [curator.post(undo, {"reason": "No"}, format="json").status_code for _ in "12"] == [200, 409]
    assert Annotator.objects.get(name="lefty").status == "active"


def test_anonymising_needs_a_confirmation(load, signed_in):
    load([row(winner="a", annotator="lefty")])
    web, url = signed_in("curator"), f"/admin/p/study/decisions/anonymise/{Annotator.objects.get().pk}/"
    web.post(url)
    assert Annotator.objects.get().name == "lefty"
    assert "lefty" not in web.post(url, {"sure": "on"}, follow=True).text


def test_the_overview_calls_a_judges_votes_model_labelled(load, command, signed_in):
    load([row(n, winner="a", annotator="annotator-1") for n in range(4)])
    load([row(n, winner=side, annotator="judge") for n, side in enumerate("aaab")])
    Annotator.objects.filter(name="judge").update(kind="model")
    command("fit", "study")
    page = signed_in("curator").get("/admin/p/study/").text
    assert "Judge models, whose votes never count as people's" in page
    assert "Agrees with people on 75% of 4 votes" in page


def test_a_record_sees_no_consensus_where_half_the_others_tie(load):
    load([row(annotator=name, winner=winner) for name, winner in (("one", "a"), ("two", "a"), ("three", "tie"))])
    assert [vote.agreed for vote in conduct.latest_votes(Annotator.objects.get(name="one"))] == [False]


def test_a_bulk_exclusion_is_undone_at_once(project, lefty, signed_in):
    web, keys = signed_in("curator"), list(Annotator.objects.values_list("pk", flat=True))
    url = web.post(LIST, {"action": "exclude", "_selected_action": keys}).url
    undo = web.post(url, {"reason": "Too hasty"}, follow=True).context["undo"]
    assert web.post(LIST, {"action": "undo", "_selected_action": keys}).url == undo
    assert "Undo 4 decisions" in web.get(undo).text
    web.post(undo, {"reason": "A mistake"})
    assert set(Annotator.objects.values_list("status", flat=True)) == {"active"}


def test_a_stale_page_asks_before_it_replaces_a_decision(lefty, signed_in, command):
    web, url = signed_in("curator"), f"/admin/p/study/decide/trust/?ids={lefty.pk}"
    assert 'name="seen" value="0"' in web.get(url).text
    command("curate", "study", "lefty", "--decision", "suspend", "--reason", "Cheats")
    asked = web.post(url, {"reason": "Fine", "seen": 0})
    assert "decided “suspend annotator” for lefty: Cheats" in asked.text
    assert Annotator.objects.get(pk=lefty.pk).status == "suspended"
    web.post(url, {"reason": "Fine", "seen": asked.context["last"].pk})
    assert Annotator.objects.get(pk=lefty.pk).status == "trusted"


def test_a_decision_that_lands_while_the_form_waits_for_its_lock_is_not_replaced(
    project, lefty, signed_in, monkeypatch
):
    def overtaken(annotator):
        monkeypatch.undo()
        curation.decide(project, [annotator], "suspend", actor="another", reason="Cheats")

    monkeypatch.setattr(curation, "lock_annotator", overtaken)
    asked = signed_in("curator").post(f"/admin/p/study/decide/trust/?ids={lefty.pk}", {"reason": "Fine", "seen": 0})
    assert "another decided “suspend annotator” for lefty: Cheats" in asked.text
    assert Annotator.objects.get(pk=lefty.pk).status != "trusted"


def test_a_list_says_when_it_drops_an_unknown_filter(lefty, signed_in):
    assert "a filter that this list lacks" in signed_in("curator").get(f"{LIST}?staus=active", follow=True).text
