import csv
import hashlib
import io
import json
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from django.core.management import CommandError
from pyarrow import parquet

from annotations.curation import decide
from annotations.exports.formats import FORMATS
from annotations.exports.selection import Item, Selection, equal_shares
from annotations.models import Annotator
from tests.support.rows import row
from tiebreak.jobs.models import Job

URL = "/api/v1/projects/study/export/"
USER = {"role": "user", "content": "Question 0?"}
FIRST, SECOND = ({"role": "assistant", "content": f"{side} answer to 0."} for side in ("First", "Second"))
CALL = {"content": None, "tool_calls": [{"function": {"name": "search", "arguments": "{bad"}}]}


def lines(path):
    return list(map(json.loads, Path(path).read_bytes().splitlines()))


def test_the_shape_of_each_format(load, export):
    load([row(preference=-2, annotator="annotator-1", confidence=0.9, time=1700000000), row(1, winner="tie"), row(2)])
    strings = {"prompt": "Question 0?", "chosen": "Second answer to 0.", "rejected": "First answer to 0."}
    assert export("dpo") == [strings]
    assert export("reward") == [{**strings, "margin": 2}]
    assert export("dpo-chat") == [{"prompt": [USER], "chosen": [SECOND], "rejected": [FIRST]}]
    assert export("sft") == [{"messages": [USER, SECOND]}]
    assert export("openai-dpo") == [
        {"input": {"messages": [USER]}, "preferred_output": [SECOND], "non_preferred_output": [FIRST]}
    ]
    assert export("kto") == [
        {"prompt": "Question 0?", "completion": "Second answer to 0.", "label": True},
        {"prompt": "Question 0?", "completion": "First answer to 0.", "label": False},
    ]
    battle, tie = export("arena")
    assert [battle[name] for name in ("winner", "judge", "tstamp", "turn")] == ["model_b", "annotator-1", 1.7e9, 1]
    assert (battle["conversation_a"], tie["winner"]) == ([USER, FIRST], "tie")
    pair, tie = export("pairs")
    assert [pair[name] for name in ("preference", "annotator_id", "confidence")] == ["PREFER_B", "annotator-1", 0.9]
    assert (pair["response_b"]["text"], pair["response_b"]["model_id"]) == (SECOND["content"], "model-beta")
    assert tie["preference"] == "TIE"


def test_a_response_gets_one_label_and_both_bad_labels_two(load, export):
    games = [("top", "mid", 3), ("mid", "low", 1), ("top", "low", 3)]
    load([row(response_a=a, response_b=b, model_a=a, model_b=b, preference=by) for a, b, by in games])
    load([row(1, response_a="bad", response_b="worse", winner="both_bad")])
    labels = [(one["completion"], one["label"]) for one in export("kto")]
    assert labels == [("top", True), ("mid", False), ("low", False), ("bad", False), ("worse", False)]
    assert [one["messages"][-1]["content"] for one in export("sft")] == ["top"]
    assert len(export("dpo")) == 3


def test_no_format_follows_a_voter_without_weight(project, load, export):
    load([row(winner="a", annotator="annotator-1"), row(1, winner="both_bad", annotator="annotator-2")])
    load([row(winner="b", annotator="annotator-2"), row(2, winner="b", annotator="judge", annotator_kind="model")])
    Annotator.objects.filter(name="annotator-2").update(fixed_weight=0)
    assert {name: len(export(name)) for name in FORMATS} == dict.fromkeys(FORMATS, 1) | {
        "kto": 2,
        "judgments": 4,
        "rankings": 0,
    }
    assert [one["weight"] > 0 for one in export("judgments")] == [True, False, False, False]
    decide(project, Annotator.objects.filter(name="annotator-1"), "exclude", actor="test", reason="A test")
    assert {name for name in FORMATS if export(name)} == {"judgments"}


def test_a_light_vote_is_listed_only_on_request(load, export):
    load([row(winner="a", annotator="annotator-1")])
    Annotator.objects.update(fixed_weight=0.2)
    assert (export("arena"), export("arena", "--min-weight", "0.1")[0]["weight"]) == ([], 0.2)


def test_filters(load, export):
    load(
        [
            row(0, preference=3, confidence=0.9, category="maths", time="2025-01-01T23:00:00Z", count=5),
            row(1, preference=1, confidence=0.6, category="code", time="2025-01-02T00:00:00Z"),
            row(2, preference=-2),
        ]
    )
    for flags, kept in [
        (("--min-confidence", "0.7"), "0"),
        (("--min-margin", "2"), "02"),
        (("--category", "code"), "1"),
        (("--until", "2025-01-01"), "0"),
        (("--since", "2025-01-02"), "1"),
        (("--quality", "spam,low"), ""),
        (("--quality", "high", "--quality", "medium"), "012"),
    ]:
        for name in ("dpo", "kto", "judgments"):
            assert {one["prompt"][-2] for one in export(name, *flags)} == set(kept), (name, flags)
    assert [one["prompt"] for one in export("dpo", "--min-probability", "0.9")] == ["Question 0?"]


def test_a_filter_needs_a_vote_for_the_winner_and_finds_it_under_another_model(load, export):
    load([row(winner="a"), row(winner="a", model_a="other", confidence=0.8), row(preference=-1, confidence=1)])
    assert [len(export("dpo", "--min-confidence", least)) for least in ("0.8", "0.9")] == [1, 0]


def test_samples_are_seeded_even_and_stratified():
    items = [Item({"n": n}, str(n), 1 if n < 2 else 2 if n < 10 else 3) for n in range(40)]

    def drawn(**options):
        return list(Selection(**options).take(lambda: iter(items)))

    assert drawn(sample=9) == drawn(sample=9) != drawn(sample=9, seed=1)
    assert drawn(sample=99) == items
    assert Counter(item.strength for item in drawn(sample=12, stratify=True)) == {1: 2, 2: 5, 3: 5}
    assert equal_shares({0: 5, 1: 5, 2: 5}, 7).total() == 7
    times = Counter(item.prompt for seed in range(400) for item in drawn(sample=10, seed=seed))
    assert all(65 < times[item.prompt] < 135 for item in items)


def test_a_split_keeps_prompts_apart_and_the_card_describes_it(load, command, export, tmp_path):
    load([row(n, winner="a", response_b=b, metadata={"simulated": True}) for n in range(60) for b in "xy"])
    load([row(1, winner="a", annotator="annotator-1")])
    options = ("--test-share", "0.25", "--card", "-o", tmp_path / "pairs.jsonl")
    result = command("export", "study", "--format", "dpo", *options)
    train, test = ({one["prompt"] for one in lines(tmp_path / f"pairs.{side}.jsonl")} for side in ("train", "test"))
    assert (len(train | test), train & test, result["rows"]) == (60, set(), 121)
    assert 7 < len(test) < 23
    assert {one["messages"][0]["content"] for one in export("sft", "--test-share", "0.25", "--split", "test")} == test
    card = (tmp_path / "pairs.card.md").read_text()
    assert hashlib.sha256((tmp_path / "pairs.test.jsonl").read_bytes()).hexdigest() in card
    for fact in ("| Simulated | 120 | 0 |", "| People | 1 | 1 |", "| `test_share` | 0.25 |", result["revision"]):
        assert fact in card


def test_every_format_fits_its_columns_with_chats_and_tool_calls(load, command, export, tmp_path):
    chat = [{"role": "system", "content": "Be brief."}, USER]
    load([row(winner="a"), row(1, prompt=chat, response_a=CALL, winner="a", metadata={"k": [1]}, time=1700000000)])
    load([row(1, prompt=chat, response_a=CALL, response_b="Third.", winner="a", ranking="f" * 32)])
    for name in FORMATS:
        rows = export(name)
        for ending in ("csv", "parquet"):
            command("export", "study", "--format", name, "-o", tmp_path / f"o.{ending}")
        table = parquet.read_table(tmp_path / "o.parquet")
        assert len(table) == len(rows) == len(list(csv.DictReader(io.StringIO((tmp_path / "o.csv").read_text()))))
        assert set(table.column_names) - {"tiebreak_cells"} == set(rows[0])
        assert "search" in str(table.to_pylist())
        assert all(len({type(one[column]) for one in rows} - {type(None)}) < 2 for column in rows[0])


def test_a_current_fit_is_not_made_again(load, export):
    load([row(winner="a")])
    export("judgments")
    jobs = Job.objects.count()
    export("dpo")
    assert Job.objects.count() == jobs
    load([row(1, winner="a")])
    assert len(export("dpo")) == 2


def test_a_higher_floor_adds_rows(load, export):
    load([row(winner="a")])
    extra = {"prompt": "Hello", "completion": "Hi", "label": True}
    FORMATS["kto"].sources.append(lambda texts, selection: iter([Item(extra, "Hello", 3)]))
    try:
        assert export("kto")[2:] == [extra]
    finally:
        FORMATS["kto"].sources.pop()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--min-confidence", "nan"), "--min-confidence: Enter a number"),
        (("--since", "soon"), "--since: It must be a time"),
        (("--stratify",), "--sample: A stratified"),
        (("--split", "test"), "--test-share: A split needs"),
        (("--include-excluded",), "never draws on excluded"),
        (("--card",), "-o FILE"),
    ],
)
def test_bad_options_name_their_cause(project, command, flags, cause):
    with pytest.raises(CommandError, match=cause):
        command("export", "study", "--format", "dpo", *flags)


def test_the_api_and_the_admin_take_the_same_options(load, api, signed_in):
    load([row(n, preference=1 + n % 3) for n in range(9)])
    options = {"format": "pairs", "container": "json", "min_margin": 2, "sample": 4, "stratify": "true"}
    client, web = api("curator"), signed_in("curator", "curator-2")
    data = b"".join(client.get(URL, options | {"card": "0"}).streaming_content)
    assert Counter(one["preference"] for one in json.loads(data)["pairs"]) == {"PREFER_A": 2, "STRONGLY_PREFER_A": 2}
    answer = web.post("/admin/p/study/export/", options | {"card": "on"})
    archive = zipfile.ZipFile(io.BytesIO(b"".join(answer.streaming_content)))
    assert archive.namelist() == ["study-pairs.json", "study-pairs.card.md"]
    assert archive.read("study-pairs.json") == data
    assert "needs a size" in web.post("/admin/p/study/export/", options | {"sample": ""}).text
    assert list(client.get(URL, options | {"min_margin": 4}).json()) == ["min_margin"]
    assert "no parameter 'margin'" in client.get(URL, options | {"margin": 1}).text


@pytest.fixture
def empties(load):
    """Imports four pairs: two with an empty chosen side, one with an empty rejected side, and one with neither."""
    sides = [("", "No."), (" \n", "No."), ("Yes.", ""), ("Yes.", "Not at all.")]
    load([row(n, response_a=a, response_b=b, winner="a") for n, (a, b) in enumerate(sides)])


def test_no_training_format_has_an_empty_chosen_response(empties, load, command, export, tmp_path):
    for name in ("dpo", "dpo-chat", "reward", "openai-dpo", "sft"):
        report = command("export", "study", "--format", name, "-o", tmp_path / "o")
        assert (report["rows"], report["dropped"]["empty_chosen"]) == (2, 2)
        assert all("Yes." in str(one) for one in lines(tmp_path / "o"))
    load([{"prompt": "Hi", "response": "", "signal": "up"}], "--kind", "feedback")
    assert [one["completion"] for one in export("kto") if one["label"]] == ["Yes.", "Yes."]
    assert (len(export("dpo", "--sample", 2)), len(export("judgments"))) == (2, 4)
    load([row(8, response_a="<think>Hm.</think>", winner="a"), row(9, response_a=CALL, winner="a")])
    assert len(export("dpo-chat")) == 3


def test_empty_rejected_responses_are_counted_and_can_be_left_out(empties, command, export, api, signed_in):
    report = command("export", "study", "--format", "dpo", "--dry-run")
    assert (report["rows"], report["empty_rejected"], report["files"]) == (2, 1, [])
    assert [one["rejected"] for one in export("dpo", "--drop-empty-rejected")] == ["Not at all."]
    assert all(one["completion"] for one in export("kto", "--drop-empty-rejected"))
    report = api("viewer").get(URL, {"format": "dpo", "dry_run": "true", "drop_empty_rejected": "true"}).json()
    assert (report["rows"], report["dropped"]) == (1, {"empty_chosen": 2, "empty_rejected": 1})
    page = signed_in("curator").post("/admin/p/study/export/", {"format": "dpo", "dry_run": "on"}).text
    assert "empty rejected response: 1. To leave them out, give “Drop empty rejected responses”" in page


def test_a_row_leads_back_to_its_comparison(load, command, export, api, signed_in, tmp_path):
    load([row(n, winner="b", annotator="annotator-1") for n in range(3)])
    command("rename", "study", "model-beta", "omega")
    for name in FORMATS:
        for one in export(name, "--with-ids"):
            assert command("comparison", "study", one["comparison_id"])["prompt"] in str(one)
    number = export("dpo", "--with-ids")[2]["comparison_id"]
    found = command("comparison", "study", number)
    assert found["response_b"] == {"model": "omega", "text": "Second answer to 2."}
    assert [(vote["annotator"], vote["winner"]) for vote in found["votes"]] == [("annotator-1", "b")]
    assert api("viewer").get(f"/api/v1/comparisons/{number}/").json()["prompt"]["text"] == "Question 2?"
    page = signed_in("curator").get("/admin/p/study/annotations/comparison/", {"q": f"#{number}"})
    assert [one.prompt.text for one in page.context["cl"].result_list] == ["Question 2?"]
    with pytest.raises(CommandError, match="has no comparison"):
        command("comparison", "study", 10**30)
    for name in ("dpo", "judgments"):
        command("export", "study", "--format", name, "--with-ids", "-o", tmp_path / "ids.parquet")
        assert command("import", "study", tmp_path / "ids.parquet")["added"] == 0


def test_the_card_has_what_it_takes_to_sign_off(empties, load, command, tmp_path):
    batch = load([row(3, response_a="No.", response_b="Yes, it is.", model_b="third", winner="b")])["batch"]
    command("export", "study", "--format", "dpo", "--card", "-o", tmp_path / "o.jsonl")
    card = (tmp_path / "o.card.md").read_text()
    for fact in (
        *("| o.jsonl | 3 | 2 |", "| `seed` | 0 |", "| model-alpha | 3 | 2 | 1 |", "| third | 1 | 1 | 0 |"),
        *("2 with an empty chosen response", "empty rejected response: 1.", "in 2 of 3 pairs (66.7%)"),
        f"| {batch} | rows-1.jsonl |",
    ):
        assert fact in card


def test_the_card_gives_agreement_whichever_side_the_winner_is_on(load, command, tmp_path):
    def alpha():
        command("export", "study", "--format", "judgments", "--card", "-o", tmp_path / "o.jsonl")
        return (tmp_path / "o.card.md").read_text().split("over the whole project is ")[1].split()[0]

    def vote(n, annotator, chosen="Right", rejected="Wrong"):
        return {"prompt": f"Question {n}?", "chosen": chosen, "rejected": rejected, "annotator": annotator}

    load([vote(n, f"r{n % 2}") for n in range(20)] * 2)
    assert alpha() == "undefined"
    load([vote(n, "r2", *(("Wrong", "Right") if n < 2 else ())) for n in range(20)])
    assert float(alpha()) == pytest.approx(0.8, abs=0.02)
