"""Comparisons that are made of stored responses have the metadata of the rows that brought those."""

import json

import pytest

from annotations.inherited_metadata import metadata_for_pairs
from annotations.models import Comparison, Judgment, Prompt, Response
from support.results import tables_holding
from support.rows import triangle
from tiebreak.files.models import RetractedRow

TOPIC = {"topic": "shapes"}
SECRET = "quince street"


def single(model, **more):
    return {"prompt": "Sides?", "model": model, "response": f"{model} says", **TOPIC, "latency": model, **more}


def stored(model=Comparison):
    return [json.loads(one or "{}") for one in model.objects.order_by("pk").values_list("metadata", flat=True)]


def test_responses_are_joined_with_what_they_agree_on(load, command, tmp_path):
    load([single("alder", level=3, metadata={"run": {"set": "dev", "seed": 1}})])
    load([single("birch", level=3, metadata={"run": {"set": "dev", "seed": 2}})])
    (tmp_path / "more.csv").write_text("prompt,model,response,topic,level\nSides?,cedar,Six.,shapes,3\n")
    command("import", "study", tmp_path / "more.csv")
    assert stored() == [TOPIC | {"level": 3, "run": {"set": "dev"}}, *[TOPIC | {"level": 3}] * 2]


@pytest.mark.parametrize("together", [True, False])
def test_a_file_of_questions_describes_their_comparisons_and_votes(command, jsonl, project, together):
    questions = jsonl([{"question_id": 1, "prompt": "How many sides?", "cluster": "shapes"}])
    answers = jsonl([{"question_id": 1, "model": name, "response": name, "score": len(name)} for name in ("x", "yy")])
    late = jsonl([{"prompt": "How many sides?", "model": "z", "response": "Six."}])
    for files in ([answers, questions], [late]) if together else ([questions], [answers], [late]):
        command("import", "study", *files)
    assert (stored(), stored(Judgment)) == ([{"cluster": "shapes"}] * 3, [{"cluster": "shapes"}])


def test_what_is_said_of_a_voter_stays_with_their_votes(load):
    raters = [{"annotator": name, "rater_country": "NZ", "note": f"By {name}"} for name in ("annie", "bobby")]
    load([single(model, score=len(model), **rater) for model in ("alder", "yew") for rater in raters])
    load([{"prompt": "Corners?", "responses": ["6", "5"], "scores": [2, 1], **TOPIC, **raters[0]}])
    assert stored(Judgment) == [
        TOPIC | {"rater_country": "NZ", "note": f"By {name}"} for name in ("annie", "bobby", "annie")
    ]
    assert stored() == [TOPIC] * 2
    assert tables_holding("by annie") == ["annotations.Judgment"]


@pytest.mark.parametrize("vote", [{}, {"winner": "a", "annotator": "r1", "metadata": {"simulated": True, "by": "r1"}}])
def test_responses_from_pairs_have_what_their_rows_agree_on(load, vote):
    load([one | TOPIC | vote | {"batch": number} for number, one in enumerate(triangle()[:2])])
    strangers = tuple(Response.objects.exclude(model="alpha").values_list("pk", flat=True))
    assert list(map(json.loads, metadata_for_pairs([strangers]))) == [TOPIC]


def test_an_undo_brings_it_back_and_takes_copies_that_have_none(load, command):
    first, second = (load([single(model)])["batch"] for model in ("alder", "birch"))
    command("retract", "study", first)
    command("retract", "study", first, "--undo")
    assert stored() == [TOPIC]
    command("retract", "study", second)
    for copy in RetractedRow.objects.all():
        copy.data = json.dumps({name: cell for name, cell in json.loads(copy.data).items() if name != "metadata"})
        copy.save()
    command("retract", "study", second, "--undo")
    assert (stored(Response), stored()) == ([TOPIC | {"latency": "alder"}, {}], [{}])


@pytest.mark.parametrize("retracted", [True, False])
def test_an_erasure_reaches_it_and_later_imports(load, command, retracted):
    rows = [
        {"prompt": "Sides?", "source": SECRET},
        single("alder", home=SECRET),
        single("yew", home=SECRET, response=SECRET),
    ]
    batch = load(rows)["batch"]
    assert {"annotations.Prompt", "annotations.Response"} <= set(tables_holding(SECRET))
    if retracted:
        command("retract", "study", batch)
    command("erase", "study", "--containing", SECRET, "--replace", "home", "--yes")
    load([one | {"prompt": "Corners?"} for one in rows])
    assert tables_holding(SECRET) == []
    assert stored()[-1] == {"source": "home", "home": "home", **TOPIC}


def test_replacing_a_prompt_reaches_its_copy_in_a_responses_metadata(load, command):
    load([single(model, prompt=SECRET, asked=SECRET) for model in ("alder", "birch")])
    command("erase", "study", "--prompt", f"#{Prompt.objects.get().pk}", "--replace", "Gone", "--yes")
    assert (tables_holding(SECRET), Response.objects.count()) == ([], 2)


def test_a_merge_of_responses_keeps_it(load, command):
    load([{"prompt": "Sides?", "model": "old", "response": "Six."}, single("new", response="Six.")])
    command("rename", "study", "new", "old")
    assert stored(Response) == [TOPIC | {"latency": "new"}]
