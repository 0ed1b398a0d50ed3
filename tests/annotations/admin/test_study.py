import json
from datetime import timedelta

import pytest
from django.utils import timezone

from annotations.admin.overview import votes_per_day
from annotations.models import Comparison
from support.rows import row
from tiebreak.admin.pages import suggest
from tiebreak.projects.configuration import configure


def test_the_next_step_follows_the_study(project, load):
    assert suggest(project).button == "Import a file"
    load([row()])
    assert suggest(project).button == "Write guidelines"
    configure(project, {"guidelines": "Be fair."}, actor="test")
    assert suggest(project).button == "Invite annotators"
    load([row(winner="a", count=3)])
    assert suggest(project).button == "Export the results"


@pytest.mark.parametrize("age", [0, 400])
def test_votes_per_day_sums_counts_and_sets_undated_votes_apart(project, load, age):
    last = timezone.now() - timedelta(days=age)
    earlier = last - timedelta(days=2)
    load([row(1, winner="a", time=last.isoformat(), count=4), row(2, winner="b", time=earlier.isoformat())])
    load([row(3, winner="tie", count=7)])
    chart = votes_per_day(None, project)
    assert [count for _, count in chart["days"][-3:]] == [1, 0, 4]
    assert (chart["total"], chart["undated"]) == (5, 7)


def test_a_comparison_shows_rendered_texts_beside_its_votes(load, signed_in):
    votes = [{"preference": 2, "annotator": "annotator-1"}, {"winner": "b", "count": 2}, {"winner": "both_bad"}]
    load([row(response_a="**Bold** claim", **vote) for vote in votes])
    page = signed_in("curator").get(f"/admin/p/study/annotations/comparison/{Comparison.objects.get().pk}/change/")
    for text in ("Question 0?", "<strong>Bold</strong>", "Second answer", "annotator-1", "A better", "B wins"):
        assert text in page.text
    assert {name: count for name, _, count in page.context["tally"]} == {"a": 1, "b": 2, "tie": 0, "both_bad": 1}


def test_filters_and_search_narrow_the_lists(load, signed_in):
    load([row(1, winner="a", count=3, model_b="model-gamma"), row(2, winner="tie"), row(3)])
    web, prompt = signed_in("curator"), Comparison.objects.earliest("pk").prompt_id
    expected = {
        "comparison/?state=open": 2,
        "comparison/?model=model-gamma": 1,
        "comparison/?q=answer+to+2.&state=complete": 0,
        f"comparison/?prompt__id__exact={prompt}": 1,
        "judgment/?winner=tie": 1,
        "judgment/?model=model-alpha": 2,
        "response/?model=model-beta": 2,
        "response/?q=Second": 3,
    }
    assert {
        url: web.get(f"/admin/p/study/annotations/{url}").context["cl"].result_count for url in expected
    } == expected


def test_a_download_includes_votes_that_were_not_fitted_yet(load, signed_in):
    load([row(winner="b", count=3)])
    web = signed_in("curator")
    assert "/admin/p/study/export/dpo/" in web.get("/admin/p/study/export/").text
    response = web.get("/admin/p/study/export/dpo/")
    assert "study-dpo.jsonl" in response["Content-Disposition"]
    assert json.loads(response.getvalue())["chosen"] == "Second answer to 0."
    assert "There is no format" in web.get("/admin/p/study/export/nothing/", follow=True).text


def test_the_buttons_refit_and_let_a_superuser_vote(project, admin_client):
    assert admin_client.get("/admin/p/study/refit/").status_code == 405
    admin_client.post("/admin/p/study/refit/")
    assert project.jobs.get().kind == "refit"
    assert admin_client.post("/admin/p/study/vote/", follow=True).redirect_chain == [("/p/study/", 302)]
    assert project.members.get().role == "curator"


def test_pairs_without_texts_are_called_that_and_give_no_empty_download(load, command, signed_in):
    load([{"prompt_id": f"q{n}", "model_a": "x", "model_b": "y", "winner": "a"} for n in range(3)])
    command("fit", "study")
    web = signed_in("curator")
    assert "but no texts to train on" in web.get("/admin/p/study/").text
    said = web.get("/admin/p/study/export/dpo/", follow=True).text
    assert "The dpo file would be empty." in said
    assert "3 on comparisons without texts" in said
    assert web.get("/admin/p/study/export/arena/").getvalue().count(b"\n") == 3
