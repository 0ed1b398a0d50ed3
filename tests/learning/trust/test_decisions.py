import pytest

from annotations import curation
from annotations.models import Annotator, Comparison, Judgment, PreferencePair
from support.crowd import new_annotator
from support.rows import row
from support.simulated import as_rows, simulated_votes
from tiebreak.errors import BadInput, Conflict
from tiebreak.projects.models import AuditEntry

ROWS = as_rows(simulated_votes(honest=4, bad=("fan", "always_left"), comparisons=70, each=40))


@pytest.fixture
def results(command):
    def gather(slug, leaving_out=""):
        command("fit", slug)
        pairs = PreferencePair.objects.filter(project__slug=slug)
        voted = Comparison.objects.filter(project__slug=slug, votes__gt=0)
        return {
            "boards": [command("leaderboard", slug, *flags) for flags in ([], ["--plain"])],
            "pairs": set(pairs.values_list("chosen__text", "rejected__text", "margin", "probability", "votes")),
            "annotators": [one for one in command("annotators", slug)["annotators"] if one["name"] != leaving_out],
            "places": set(voted.values_list("key", "votes", "wanted")),
        }

    return gather


def decide(project, name, decision, **more):
    annotators = [Annotator.objects.get(project=project, name=name)]
    return curation.decide(project, annotators, decision, actor="curator", reason="Checked by hand", **more)


def test_excluding_equals_never_importing_and_reinstating_restores(project, load, command, jsonl, results):
    load(ROWS)
    command("import", "without", jsonl([vote for vote in ROWS if vote["annotator"] != "fan"]))
    before, never = results("study"), results("without")
    assert before["boards"] != never["boards"]
    decide(project, "fan", "exclude")
    excluded = results("study", leaving_out="fan")
    for board in excluded["boards"]:
        assert [(one["reason"], one["votes"]) for one in board["left_out"] if one["reason"] == "excluded"] == [
            ("excluded", 40)
        ]
        board["left_out"] = [one for one in board["left_out"] if one["reason"] != "excluded"]
    assert excluded == never
    assert Judgment.objects.filter(project=project).count() == len(ROWS)
    decide(project, "fan", "reinstate")
    assert results("study") == before


def test_the_riskiest_comes_first_and_weighs_nothing(load, command):
    load(ROWS)
    first = command("annotators", "study")["annotators"][0]
    assert (first["name"], first["votes"], first["weight"], first["flags"]) == ("always_left", 40, 0, ["one_sided"])


def test_a_hurried_vote_is_stored_but_trains_only_if_the_settings_allow(load, command):
    load([row(winner="a", seconds=0.2)])
    assert (command("fit", "study")["pairs"], Judgment.objects.get().quality) == (0, "low")
    assert command("leaderboard", "study", "--plain")["votes"] == 1
    command("project", "study", "--set", "min_seconds=0")
    assert (command("fit", "study")["pairs"], Judgment.objects.get().quality) == (1, "high")


def test_automatic_suspension_is_a_setting_and_yields_to_a_curator(project, load, command):
    load(ROWS)
    spammer = new_annotator(project, "always_left")

    def status_after_fit():
        command("fit", "study")
        return Annotator.objects.get(pk=spammer.pk).status

    assert status_after_fit() == "active"
    command("project", "study", "--set", "auto_suspend=true")
    assert status_after_fit() == "suspended"
    entry = AuditEntry.objects.get(actor="trust model")
    assert "picked left in 100% of 40 votes" in entry.reason
    curation.undo(entry, actor="curator", reason="Their screen was broken")
    assert status_after_fit() == "active"


def test_a_decision_needs_a_reason_and_only_the_latest_can_be_undone(project, load):
    load([row(winner="a", annotator="x")])
    with pytest.raises(BadInput, match="reason"):
        curation.decide(project, Annotator.objects.all(), "watch", actor="curator", reason=" ")
    with pytest.raises(BadInput, match="weight"):
        decide(project, "x", "weigh", weight=float("nan"))
    (first,), (second,) = decide(project, "x", "weigh", weight=0.3), decide(project, "x", "watch")
    with pytest.raises(Conflict):
        curation.undo(first, actor="curator", reason="A slip")
    for entry in (second, first):
        curation.undo(entry, actor="curator", reason="A slip")
    assert Annotator.objects.values_list("status", "fixed_weight").get() == ("active", None)


def test_only_reinstating_lifts_an_exclusion_and_it_restores_what_was(project, load):
    load([row(winner="a", annotator="x", count=3)])
    assert Comparison.objects.get().votes == 1
    decide(project, "x", "weigh", weight=0.3)
    states = []
    for decision in ("watch", "exclude", "suspend", "watch", "reinstate", "reinstate"):
        decide(project, "x", decision)
        states.append(Annotator.objects.values_list("status", "fixed_weight").get())
    assert states == [("watched", 0.3), *[("excluded", 0.3)] * 3, ("watched", 0.3), ("active", None)]
