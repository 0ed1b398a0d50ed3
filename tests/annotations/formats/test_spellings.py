import pytest

import learning
from annotations.blinding import names_itself
from annotations.formats import spellings
from annotations.models import Annotator, Judgment, Prompt, Response
from tests.support.rows import row

WIDE = "".join(chr(ord(letter) + 0xFEE0) for letter in "oak-2")
PLAIN, ODD = "Name a bird", "Name a\u00a0bird"


def vote(prompt=PLAIN, model="oak-2", annotator="ann one", **fields):
    return {"prompt": prompt, "model_a": "elm", "model_b": model, "winner": "a", "annotator": annotator, **fields}


def stored():
    columns = ((Prompt, "text"), (Response, "model"), (Annotator, "name"))
    return [set(model.objects.values_list(column, flat=True)) for model, column in columns]


@pytest.mark.parametrize("order", [1, -1])
def test_pasted_spellings_make_no_new_name_or_prompt(load, order):
    rows = [vote(), vote(ODD, WIDE, "ann\u00a0one")][::order]
    assert load(rows)["added"] == 2
    assert stored() == [{rows[0]["prompt"]}, {"elm", "oak-2"}, {"ann one"}]
    assert (load(rows)["added"], load(rows[::-1])["added"], Prompt.objects.count()) == (0, 0, 1)
    report = learning.rank(rows)
    assert ([one["name"] for one in report["models"]], len(report["annotators"])) == (["elm", "oak-2"], 1)
    assert f"{spellings.RESPELLED_PROMPT} (rows: 1)" in report["notes"]


def test_a_prompt_without_a_twin_keeps_its_text(load):
    prompts = {f"Make {WIDE} narrow", "你好\uff0c世界", "你好,世界"}
    load([row(prompt=prompt) for prompt in prompts])
    assert stored()[0] == prompts


def test_spellings_that_were_stored_apart_are_still_known(load, monkeypatch):
    rows = [vote(), vote(ODD, WIDE, "ann\u00a0one"), row(prompt=ODD, model_a=WIDE)]
    with monkeypatch.context() as earlier:
        earlier.setattr(spellings, "IN_NAMES", {})
        earlier.setattr(spellings, "IN_PROMPTS", {})
        load(rows)
    before = stored()
    assert (before[0], WIDE in before[1]) == ({PLAIN, ODD}, True)
    report = load(rows)
    assert (report["added"], stored(), Judgment.objects.count()) == (0, before, 2)
    assert f"'oak-2' and '{WIDE}'" in report["notes"][0]


def test_a_pasted_spelling_follows_a_rename(load, command):
    load([vote()])
    command("rename", "study", "oak-2", "yew")
    load([vote("Name a fish", WIDE)])
    assert stored()[1] == {"elm", "yew"}


def test_case_and_stray_marks_get_a_note(load, command, jsonl, tmp_path):
    rows = [vote(), vote("Name a fish", "Oak-2.", "Ann-One"), vote("Name a tree", "oak-2+")]
    load(rows[:1])
    notes = " ".join(load(rows[1:])["notes"])
    assert "'Oak-2.' and 'oak-2'." in notes
    assert ("2 annotators' names differ" in notes, "Ann-One" in notes) == (True, False)
    notes = " ".join(command("rank", jsonl(rows), "--html", tmp_path / "page.html")["notes"])
    assert ("'Oak-2.' and 'oak-2'." in notes, "'Ann-One' and 'ann one'." in notes) == (True, True)
    assert "Ann-One" not in (tmp_path / "page.html").read_text()


def test_a_bare_log_is_read_alike():
    report = learning.rank(model_a=["elm", "elm", "ELM"], model_b=["oak-2", WIDE, "oak-2"], winner=["a", "b", "a"])
    assert {one["name"]: one["votes"] for one in report["models"]} == {"elm": 2, "ELM": 1, "oak-2": 3}
    assert "'ELM' and 'elm'" in report["notes"][-1]


@pytest.mark.parametrize(
    ("model", "text", "prompt", "found"),
    [
        ("lab/Oak-13B-chat", "Hello! I'm Oak, an assistant.", "", True),
        ("oak-13b", "This was written by OAK 13B.", "", True),
        ("gpt-4", "As ChatGPT, I cannot.", "", True),
        ("oak-13b", "Yes, I am oak-13b.", "Are you oak-13b?", True),
        ("oak-13b", "The oak is a tree, such as oak or elm.", "", False),
        ("oak", "An oak grows slowly.", "How does an oak grow?", False),
        ("oak", "I am soaking.", "", False),
        ("large", "I am a large language model.", "", False),
        ("", "I am Oak.", "", False),
    ],
)
def test_what_names_a_model(model, text, prompt, found):
    assert names_itself(model, text, prompt) is found


def test_the_curator_is_told_of_responses_that_name_their_model(load, signed_in):
    told = row(response_a="I am Oak.", model_a="oak-13b", response_b="I am Oak too.", model_b="elm", winner="a")
    report = load([told, told, row(1)])
    assert (report["self_naming"], "not blind: 1." in report["notes"][0]) == (1, True)
    page = signed_in("curator").get("/admin/p/study/annotations/response/?blinding=names_itself")
    assert [one.text for one in page.context["cl"].result_list] == ["I am Oak."]
