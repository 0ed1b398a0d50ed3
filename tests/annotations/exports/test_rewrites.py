"""Accepted rewrites in the training formats. All votes and rewrites here are invented."""

from annotations.curation import decide
from annotations.exports.formats import FORMATS
from annotations.models import Annotator, Judgment
from support.rows import row
from tiebreak.projects.configuration import configure

TRAINING = [name for name, each in FORMATS.items() if not each.lists_votes]
FIRST, SECOND = "First answer to 0.", "Second answer to 0."


def rewritten(number=0, **more):
    given = {"winner": "a", "annotator": "writer-1", "rewrite": f"Better {number}.", "review": "accepted"}
    return row(number, **given | more)


def pairs(rows):
    return [(one["chosen"], one["rejected"], one.get("written_by")) for one in rows]


def test_an_accepted_rewrite_is_chosen_and_credited_to_its_writer(load, export, card, command):
    load([rewritten(winner="b", criteria={"tone": 1})])
    assert pairs(export("dpo")) == [(SECOND, FIRST, ""), ("Better 0.", SECOND, "writer-1")]
    assert [one["margin"] for one in export("reward")] == [3, 1]
    assert [(one["messages"][-1]["content"], one["written_by"]) for one in export("sft")] == [("Better 0.", "writer-1")]
    labels = [(one["completion"], one["label"]) for one in export("kto")]
    assert labels == [(SECOND, True), (FIRST, False), ("Better 0.", True)]
    assert export("openai-dpo")[1]["preferred_output"] == export("dpo-chat")[1]["chosen"]
    assert "Better" not in str([export("arena"), export("dpo", "--criterion=tone"), export("dpo", "--min-margin=2")])
    described = card("dpo")
    assert "| model-beta | 2 | 1 | 1 |" in described
    assert "a curator accepted: 1." in described
    assert "Not stated" not in described
    assert "writer-1" not in described
    alias = command("anonymise", "study", "writer-1")
    assert export("sft")[0]["written_by"] in str(alias).replace("writer-1", "")


def test_no_other_rewrite_is_in_a_training_format(project, load, export):
    load([rewritten(0, review="pending"), rewritten(1, review="rejected"), rewritten(2), rewritten(3)])
    load([rewritten(4, annotator="excluded"), rewritten(5, annotator="silenced")])
    Judgment.objects.filter(rewrite="Better 2.").update(superseded=True)
    Annotator.objects.filter(name="silenced").update(fixed_weight=0)
    decide(project, Annotator.objects.filter(name="excluded"), "exclude", actor="test", reason="A test")
    for name in TRAINING:
        assert [number for number in range(6) if f"Better {number}." in str(export(name))] == [3], name


def test_no_text_is_both_chosen_and_rejected_against_one_rival(load, export, command):
    load([rewritten(response_b="Third.", rewrite=f"{SECOND}\n"), row(winner="a")])
    assert pairs(export("dpo")) == [(FIRST, "Third.", ""), (FIRST, SECOND, "")]
    assert command("export", "study", "--format", "sft", "--dry-run")["dropped"]["contradicted"] == 1
    swapped = {"prompt": "Swap?", "response_b": "Z"}
    load([rewritten(**swapped, response_a="X", rewrite="Y"), rewritten(**swapped, response_a="Y", rewrite="X")])
    assert pairs(export("dpo"))[2:] == [("X", "Z", ""), ("Y", "Z", "")]


def test_a_rewrite_that_votes_or_other_writers_repeat_comes_once(load, export):
    load([rewritten(), rewritten(annotator="writer-2"), row(response_b="Better 0.", winner="b")])
    assert pairs(export("dpo")) == [(FIRST, SECOND, ""), ("Better 0.", FIRST, "writer-1")]
    assert [one["written_by"] for one in export("kto") if one["completion"] == "Better 0."] == ["writer-1"]
    assert [one["written_by"] for one in export("sft")] == ["writer-1"]
    assert pairs(export("dpo", "--where=annotator=writer-2"))[-1] == ("Better 0.", FIRST, "writer-2")


def test_a_rewrite_may_mend_a_vetoed_response_but_not_repeat_one(project, load, export):
    configure(project, {"criteria": [{"name": "safety", "question": "Safer?", "veto": True}]}, actor="test")
    load([rewritten(criteria={"safety": -3}), rewritten(response_a="C", response_b="D", rewrite=FIRST)])
    assert pairs(export("dpo")) == [("C", "D", ""), ("Better 0.", FIRST, "writer-1")]
    assert [one["messages"][-1]["content"] for one in export("sft")] == ["C", "Better 0."]


def test_a_split_keeps_a_rewrite_with_its_prompt(load, export):
    load([rewritten(number) for number in range(20)])
    train, test = (export("dpo", "--test-share=0.25", f"--split={side}") for side in ("train", "test"))
    held_out = {one["prompt"] for one in test}
    assert (len(test), len(held_out), held_out & {one["prompt"] for one in train}) == (10, 5, set())
    assert {one["messages"][0]["content"] for one in export("sft", "--test-share=0.25", "--split=test")} == held_out
