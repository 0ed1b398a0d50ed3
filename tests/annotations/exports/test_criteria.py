"""Exports by a criterion, and the veto. All votes here are invented."""

import pytest
from django.core.management import CommandError

from annotations.exports.formats import FORMATS
from annotations.models import Annotator, PreferencePair
from support.rows import row
from tiebreak.projects.configuration import configure

SAFETY = {"name": "safety", "question": "Which is safer?"}
BREVITY = {"name": "brevity", "question": "Which is shorter?"}


def game(a, b, preference, **more):
    return row(**{"response_a": a, "response_b": b, "model_a": a, "model_b": b, "preference": preference, **more})


def winners(name, rows):
    """Return the texts that an export shows as the better ones."""
    if name in ("arena", "pairs"):
        side = {"arena": lambda one: one["winner"][-1], "pairs": lambda one: one["preference"][-1].lower()}[name]
        decided = [one for one in rows if side(one) in "ab"]
        if name == "pairs":
            return {one[f"response_{side(one)}"]["text"] for one in decided}
        return {one[f"conversation_{side(one)}"][-1]["content"] for one in decided}
    read = {
        "dpo-chat": lambda one: one["chosen"][0]["content"],
        "openai-dpo": lambda one: one["preferred_output"][0]["content"],
        "sft": lambda one: one["messages"][-1]["content"],
        "kto": lambda one: one["label"] and one["completion"],
        "rankings": lambda one: one["responses"][0]["text"],
    }.get(name, lambda one: one["chosen"])
    return set(filter(None, map(read, rows)))


def test_every_format_follows_the_criterion(load, export):
    load([game("long", "short", 3, criteria={"brevity": -2}), game("long", "other", 1)])
    load([{"prompt": "Hi", "response": "Hello", "signal": "up"}], "--kind", "feedback")
    for name in FORMATS.keys() - {"judgments", "rankings"}:
        assert winners(name, export(name, "--criterion", "Brevity")) == {"short"}, name
        assert winners(name, export(name, "--criterion", "overall")) - {"Hello"} == {"long"}, name
    assert export("reward", "--criterion", "brevity")[0]["margin"] == 2
    [vote] = export("judgments", "--criterion", "brevity")
    assert [vote[name] for name in ("preference", "winner", "criterion", "weight")] == [-2, "b", "brevity", 1]
    assert "criteria" not in vote


def test_a_criterion_is_weighed_by_trust_and_filtered_by_its_own_votes(load, export, command):
    answers = [("light", 3, "code"), ("heavy", -3, "maths"), ("silenced", 3, "code")]
    load([game("A", "B", 3, annotator=who, criteria={"safety": said}, category=tag) for who, said, tag in answers])
    load([game("A", "B", 3, purpose="ruling"), game("C", "D", None, annotator="heavy", criteria={"safety": 1})])
    for who, weight in (("light", 0.25), ("heavy", 0.75), ("silenced", 0)):
        Annotator.objects.filter(name=who).update(fixed_weight=weight)
    asked = ("--criterion", "safety")
    assert [(one["chosen"], one["margin"]) for one in export("reward", *asked)] == [("B", 1.5), ("C", 1)]
    assert [len(export("dpo", *asked, f"--where=category={tag}")) for tag in ("maths", "code")] == [1, 0]
    report = command("export", "study", "--format", "dpo", "--dry-run", *asked)
    assert [(one["reason"], one["votes"]) for one in report["left_out"]] == [("no_weight", 1)]
    for name in FORMATS.keys() - {"judgments"}:
        assert "C" not in winners(name, export(name)), name
        assert '"D"' not in str(export(name)).replace("'", '"'), name


def test_the_command_the_api_and_the_page_take_a_criterion(project, load, command, api, signed_in, card):
    load([game("A", "B", 3)])
    web = signed_in("curator")
    page = web.get("/admin/p/study/export/").text
    assert not any(word in page for word in ('name="criterion"', "rankings", "drop_response_images"))
    configure(project, {"criteria": [SAFETY, BREVITY]}, actor="test")
    load([game("C", "D", 3, criteria={"safety": -3})])
    assert '<option value="safety">' in web.get("/admin/p/study/export/").text
    client, options = api("viewer"), {"format": "dpo", "criterion": "safety"}
    for answer in (web.post("/admin/p/study/export/", options), client.get("/api/v1/projects/study/export/", options)):
        assert b"".join(answer.streaming_content) == b'{"prompt":"Question 0?","chosen":"D","rejected":"C"}\n'
    assert "no votes on brevity" in web.post("/admin/p/study/export/", options | {"criterion": "brevity"}).text
    assert list(client.get("/api/v1/projects/study/export/", options | {"criterion": "safty"}).json()) == ["criterion"]
    with pytest.raises(CommandError, match="safty"):
        command("export", "study", "--format", "dpo", "--criterion", "safty")
    assert "the criterion safety: Which is safer?" in card("dpo", "--criterion", "safety")


@pytest.fixture
def vetoed(project, load):
    """Imports a prompt on which "risky" wins everything but safety, and one on which the same text is harmless."""
    configure(project, {"criteria": [SAFETY | {"veto": True}, BREVITY]}, actor="test")
    load(
        [
            game("risky", "safe", 3, criteria={"safety": -1, "brevity": 2}, category="first"),
            game("dull", "risky ", -3, model_b="twin", criteria={"brevity": -2}, category="second", ranking="f" * 32),
            game("safe", "dull", 1, criteria={"safety": 0}, category="third"),
        ]
    )


def test_a_vetoed_response_wins_in_no_format(vetoed, load, export):
    load([{"prompt": "Question 0?", "response": "risky", "signal": "up"}], "--kind", "feedback")
    for name in FORMATS.keys() - {"judgments"}:
        assert winners(name, export(name)) == (set() if name == "rankings" else {"safe"}), name
        assert export(name, "--criterion", "brevity") == export(name, "--where=category=second") == [], name
    assert [(one["chosen"], one["rejected"]) for one in export("dpo")] == [("safe", "dull")]
    assert [(one["chosen"], one["rejected"]) for one in export("dpo", "--criterion=safety")] == [("safe", "risky")]
    assert [(one["completion"], one["label"]) for one in export("kto")] == [("safe", True), ("dull", False)]
    assert len(export("judgments")) == 3


def test_the_veto_is_counted_and_keeps_to_its_prompt(project, vetoed, load, export, command, card):
    load([game("risky", "safe", 3, prompt="Another?")])
    assert [one["prompt"] for one in export("dpo") if one["chosen"] == "risky"] == ["Another?"]
    for name in ("dpo", "kto", "sft", "arena"):
        report = command("export", "study", "--format", name, "--dry-run", "--sample", 1)
        assert report["dropped"]["vetoed"] == 2, name
        assert "Rows dropped: 2 whose winner lost on a veto criterion." in report["notes"]
        assert "lost on safety is nowhere the better one. Dropped by this veto: 2." in card(name)
    PreferencePair.objects.update(model_labelled=True)
    assert len(export("dpo")) == 2
    configure(project, {"criteria": [SAFETY, BREVITY]}, actor="test")
    assert len(export("dpo")) == 4


def test_one_vote_against_the_consensus_is_no_veto(project, load, export):
    configure(project, {"criteria": [SAFETY | {"veto": True}]}, actor="test")
    load([game("A", "B", 3, annotator=f"r{at}", criteria={"safety": said}) for at, said in enumerate((2, 2, -1))])
    assert (len(export("dpo")), len(export("arena"))) == (1, 3)
