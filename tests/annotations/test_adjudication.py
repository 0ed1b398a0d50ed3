import pytest

from annotations import adjudication
from annotations.leasing import lease_next
from annotations.models import Comparison, Gold, Judgment, PreferencePair
from annotations.voting import skip
from support.crowd import new_annotator
from support.rows import row
from tiebreak.errors import Conflict
from tiebreak.projects.configuration import find_or_create_project


@pytest.fixture
def comparisons(project, load):
    """Disputed, agreed, disputed and skipped."""
    ballots = enumerate(["aab", "aaa", "abb"])
    load([row(n, winner=side, annotator=f"voter-{who}") for n, sides in ballots for who, side in enumerate(sides)])
    load([row(3)])
    skipper = new_annotator(project)
    skip(skipper, lease_next(skipper)[0], "Not <my> language")
    return list(Comparison.objects.order_by("pk"))


def test_the_queue_holds_split_and_skipped_comparisons(project, comparisons, command):
    first, _, third, skipped = comparisons
    assert list(adjudication.queue(project)) == [first, third, skipped]
    assert list(adjudication.queue(project, "skipped")) == [skipped]
    command("curate", "study", "voter-2", "--decision", "weigh", "--weight", 0.2, "--reason", "A test")
    assert list(adjudication.queue(project, "disputed")) == [third]
    Gold.objects.create(project=project, comparison=third, direction=1)
    assert list(adjudication.queue(project)) == [skipped]
    with pytest.raises(Conflict, match="gold"):
        adjudication.rule(third, "a", actor="curator")


def test_a_ruling_outranks_the_votes_until_it_is_withdrawn(project, comparisons, command):
    first = comparisons[0]

    def outcome():
        command("fit", "study")
        first.refresh_from_db()
        return PreferencePair.objects.filter(pk=first.pk).values_list("chosen", flat=True).first(), first.wanted

    assert [adjudication.rule(first, "b", actor="curator")[1] for _ in "12"] == [True, False]
    assert outcome() == (first.response_b_id, 0)
    adjudication.rule(first, "both_bad", actor="curator")
    assert outcome() == (None, 0)
    adjudication.withdraw(first, actor="curator")
    assert outcome() == (first.response_a_id, 3)
    assert Judgment.objects.filter(purpose="ruling", superseded=True).count() == 2
    assert project.audit_entries.filter(details__comparison=first.pk, actor="curator").count() == 3


def test_ruling_in_the_admin_brings_the_next(comparisons, signed_in):
    web = signed_in("curator")
    first, _, third, skipped = (f"/admin/p/study/adjudication/{one.pk}/" for one in comparisons)
    assert len(web.get("/admin/p/study/adjudication/").context["rows"]) == 3
    assert "The winner is one of" in web.post(first, {"answer": "c"}).text
    assert web.post(first, {"answer": "b", "reason": "Clearer"}).url.startswith(third)
    assert web.post(third, {"answer": "pass"}).url.startswith(skipped)
    assert "Not &lt;my&gt; language" in web.get(skipped).text
    assert "Ruled by curator" in web.get(first).text
    assert Judgment.objects.rulings().get().reason == "Clearer"
    assert (
        signed_in("curator", "other", find_or_create_project("other")).post(first, {"answer": "a"}).status_code == 404
    )


def test_the_api_lists_rules_and_withdraws(comparisons, api):
    curator, url = api("curator"), f"/api/v1/comparisons/{comparisons[0].pk}/ruling/"
    queue = "/api/v1/projects/study/adjudication/"
    assert [curator.put(url, {"winner": "b"}, format="json").status_code for _ in "12"] == [201, 200]
    assert [one["causes"] for one in curator.get(queue).json()["results"]] == [["disputed"], ["skipped"]]
    assert list(curator.get(queue + "?cause=odd").json()) == ["cause"]
    assert api("annotator").delete(url).status_code == 403
    assert [curator.delete(url).status_code for _ in "12"] == [204, 409]


@pytest.mark.parametrize("metadata", ["a note", ["curator"], {"round": 2}])
def test_an_imported_ruling_may_have_any_metadata(load, metadata):
    load([row(winner="a", purpose="ruling", metadata=metadata)])
    assert adjudication.curator_of(Judgment.objects.rulings().get()) == "a curator"
