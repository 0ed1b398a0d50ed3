import pytest
from django.core.management import CommandError

from annotations.imports.kinds import GoldImporter
from annotations.models import Comparison, Gold
from support.rows import row
from tiebreak.projects.configuration import find_or_create_project

API = "/api/v1/projects/study/gold/"
WRITTEN = {"prompt": "<i>2 + 2?", "response_a": "4", "response_b": "5", "winner": "a", "explanation": "<i>Sums."}


def swapped(number, **fields):
    one = row(number)
    return one | {f"{part}_{x}": one[f"{part}_{y}"] for part in ("response", "model") for x, y in ("ab", "ba")} | fields


@pytest.fixture
def voted(load):
    """Only the first is unanimous."""
    answers = {1: "bbb", 2: "aab", 3: "aa"}
    load([row(n, winner=w, annotator=f"annotator-{i}") for n, all in answers.items() for i, w in enumerate(all)])
    load([row(3, winner="a")], "--model-labelled", "--annotator", "judge")
    return list(Comparison.objects.order_by("pk").values_list("pk", flat=True))


def test_real_gold_imports_once(real_data, project, command):
    arguments = ("import", "study", real_data / "preferences/llmfao/gold.jsonl", "--kind", "gold")
    assert [command(*arguments)["added"] for _ in range(2)] == [7, 0]
    assert Gold.objects.filter(comparison__wanted=0).exclude(explanation="").count() == 7
    assert not project.judgment_set.exists()


def test_gold_follows_the_stored_order_and_refuses_a_contradiction(load):
    load([row(1)])
    load([swapped(1, winner="a")], "--kind", "gold")
    assert list(Gold.objects.values_list("direction", "comparison__wanted")) == [(-1, 0)]
    assert load([row(1, preference=-1)], "--kind", "gold")["duplicates"] == 1
    for rows, cause in [
        ([row(2, winner="a"), row(1, winner="a")], "line 2: this contradicts"),
        ([row(2, winner="a"), swapped(2, winner="a")], "line 2: this contradicts"),
        ([row(2)], "line 1: gold needs its answer"),
        ([{"model_a": "x", "model_b": "y", "winner": "a"}], "both response texts"),
    ]:
        with pytest.raises(CommandError, match=cause):
            load(rows, "--kind", "gold")
    assert Gold.with_hidden.count() == 1


def test_a_killed_import_leaves_nothing_visible(load, voted, api, monkeypatch):
    def die(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(GoldImporter, "publish", die)
    with pytest.raises(KeyboardInterrupt):
        load([row(1, winner="a"), row(9, winner="a")], "--kind", "gold")
    assert (Gold.objects.count(), Gold.with_hidden.count()) == (0, 2)
    assert list(Comparison.objects.values_list("wanted", flat=True)) == [3, 3, 3]
    assert api("curator").post(f"{API}candidates/", {"comparisons": voted[:1]}, format="json").status_code == 201


def test_starter_gold_is_added_once_and_only_when_asked(project, command):
    assert command("gold", "study") == {"added": 0, "gold": []}
    assert [command("gold", "study", "--starter")["added"] for _ in range(2)] == [6, 0]
    assert set(Gold.objects.values_list("source", flat=True)) == {"starter"}


def test_the_api(project, api, load, voted):
    client = api("curator")
    assert client.get(f"{API}candidates/").json() == [{"comparison": voted[0], "voters": 3, "winner": "b"}]
    assert client.post(f"{API}candidates/", {"comparisons": voted}, format="json").status_code == 409
    [gold] = client.post(f"{API}candidates/", {"comparisons": voted[:1]}, format="json").json()
    assert (gold["winner"], gold["answers"], gold["comparison"]["wanted"]) == ("b", 0, 0)
    load([row(1, preference=p, purpose="gold", annotator=f"other-{p}") for p in (-1, -3, 2)])
    assert [(one["passed"], one["answers"]) for one in client.get(API).json()["results"]] == [(2, 3)]
    url = f"/api/v1/gold/{gold['id']}/"
    assert client.patch(url, {"winner": "a"}, format="json").json()["passed"] == 1
    assert project.audit_entries.filter(action__in=["promoted gold", "edited gold"]).count() == 2
    assert [client.post(API, WRITTEN, format="json").status_code for _ in range(2)] == [201, 409]
    assert client.post(API, WRITTEN | {"response_b": "4"}, format="json").status_code == 400
    assert client.post(f"{API}starter/").json() == {"added": 6}
    assert api("annotator").get(API).status_code == 403
    assert api("curator", project=find_or_create_project("other")).get(url).status_code == 404


def test_the_admin(signed_in, voted):
    web = signed_in("curator")
    page = web.post("/admin/p/study/gold/write/", WRITTEN, follow=True).text
    assert "&lt;i&gt;Sums." in page
    assert "<i>2" not in page
    gold = Gold.objects.get(source="written")
    web.post(f"/admin/p/study/gold/{gold.pk}/edit/", {"winner": "tie", "is_active": "on"})
    web.post("/admin/p/study/annotations/gold/", {"action": "retire", "_selected_action": gold.pk})
    assert Gold.objects.filter(direction=0, is_active=False).exists()
    page = web.get("/admin/p/study/gold/promote/").text
    assert ("Question 1?" in page, "Question 2?" in page) == (True, False)
    web.post("/admin/p/study/gold/promote/", {"comparisons": voted[0]})
    web.post("/admin/p/study/gold/starter/")
    assert web.get("/admin/p/study/annotations/gold/?o=3").context["cl"].result_count == 8
