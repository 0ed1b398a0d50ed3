import hashlib
import json
import random
from importlib import import_module
from itertools import combinations

import pytest
from django.apps import apps

from annotations.models import Comparison
from annotations.splits.models import EarlyPrompt, Side
from annotations.splits.sides import hold_out
from tests.support.rows import row

URL = "/api/v1/projects/study/export/"


def votes(prompts, size=lambda n: 1 + 12 * (n % 7 == 0), **fields):
    return [row(n, winner="a", response_b=f"Answer {k}", **fields) for n in prompts for k in range(size(n))]


@pytest.fixture
def split(command, tmp_path):
    """Exports both sides, and returns the prompt of each row of the training and the test set, and the notes."""

    def export(*flags, share=0.2, name="dpo"):
        report = command("export", "study", "--format", name, "--test-share", share, "-o", tmp_path / "o.jsonl", *flags)
        files = ((tmp_path / f"o.{side}.jsonl").read_text().splitlines() for side in ("train", "test"))
        return *([json.loads(line)["prompt"] for line in lines] for lines in files), " ".join(report["notes"])

    return export


def share_of(train, test, *_):
    return len(test) / (len(train) + len(test))


def by_hash(prompt, seed=0):
    """Gives the place by which release 0.1.0 split."""
    turns = json.dumps([{"role": "user", "content": prompt}], separators=(",", ":"))
    return place(f"{seed}\0{turns}")


def place(text):
    return int(hashlib.sha256(text.encode()).hexdigest()[:13], 16) / 16**13


def test_uneven_prompts_come_close_to_any_size():
    chance = random.Random(0)
    for _ in range(100):
        sizes = [int(chance.paretovariate(1.2)) for _ in range(200)]
        wanted = chance.uniform(0.05, 0.3) * (sum(sizes) - max(sizes))
        held = hold_out(sizes, wanted, needs_test=True, needs_train=True)
        assert sum(sizes[at] for at in held) == pytest.approx(wanted, abs=0.5, rel=0.02)


@pytest.mark.parametrize(
    ("sizes", "wanted", "held"), [([50, 90, 104], 100, {2}), ([70, 30], 1, {1}), ([70, 30], 99, {0}), ([9], 1, set())]
)
def test_few_prompts_come_as_close_as_they_can_and_leave_no_side_empty(sizes, wanted, held):
    assert hold_out(sizes, wanted, needs_test=True, needs_train=True) == held


def test_prompts_keep_their_sides_as_the_project_grows(load, split):
    history = []
    for more in (votes(range(40)), votes(range(40, 45)), votes(range(30, 90), size=lambda n: 3)):
        load(more, "--identical", "same")
        history.append(split())
        assert share_of(*history[-1]) == pytest.approx(0.2, abs=0.01)
    for (train, test, _), (later_train, later_test, _) in combinations(history, 2):
        assert (set(train) - set(later_train), set(test) - set(later_test)) == (set(), set())
    assert "cannot" not in history[-1][2]


def test_filters_formats_and_shares_agree_and_a_seed_draws_anew(load, split):
    load([*votes(range(30), category="maths"), *votes(range(30, 60), category="code")])
    first = split("--category", "code")
    train, test, _ = split(name="judgments")
    assert share_of(*first) == pytest.approx(0.2, abs=0.01) == share_of(train, test)
    assert set(first[0]) < set(train)
    assert set(first[1]) < set(test)
    assert set(split("--sample", 40)[1]) < set(test)
    assert set(split(share=0.1)[1]) < set(test) < set(split(share=0.5)[1])
    assert set(split("--seed", 10**30)[1]) != set(test) == set(split(name="kto")[1])


def test_too_few_prompts_are_announced(load, split, api, signed_in, tmp_path):
    load(votes(range(3), size=lambda n: 10))
    _, test, notes = split("--card", share=0.1)
    assert len(test) == 10
    header = api("curator").get(URL, {"format": "dpo", "test_share": 0.1}).headers["X-Tiebreak-Split"]
    web = signed_in("curator", "curator-2")
    web.post("/admin/p/study/export/", {"format": "dpo", "test_share": 0.1})
    for said in (notes, (tmp_path / "o.card.md").read_text(), header, web.get("/admin/p/study/export/").text):
        assert "10 of 30 rows (33.3%), and 1 of 3 prompts. The test set cannot come closer to 10%" in said


def test_sides_outlast_corrections(load, command, split):
    batch = load(votes(range(40)))["batch"]
    test = set(split()[1])
    command("retract", "study", batch)
    load(votes(range(40, 60)))
    split()
    command("retract", "study", batch, "--undo")
    command("rename", "study", "model-alpha", "omega")
    command("erase", "study", "--containing", "Question", "--replace", "Riddle", "--yes")
    assert {prompt for prompt in split()[1] if int(prompt[7:-1]) < 40} == {
        prompt.replace("Question", "Riddle") for prompt in test
    }
    command("erase", "study", "--containing", "Riddle", "--yes")
    assert not Side.objects.exists()


def test_a_viewer_and_a_dry_run_record_nothing(load, command, split, api):
    load(votes(range(40)))
    command("export", "study", "--format", "dpo", "--test-share", 0.2, "--dry-run")
    viewer, options = api("viewer"), {"format": "dpo", "test_share": 0.2, "split": "test"}
    answer = viewer.get(URL, options)
    seen = [json.loads(line)["prompt"] for line in b"".join(answer.streaming_content).splitlines()]
    assert "40 prompts may yet change sides" in answer.headers["X-Tiebreak-Split"]
    assert not Side.objects.exists()
    assert split()[1] == seen
    assert "may yet" not in viewer.get(URL, options).headers["X-Tiebreak-Split"]


def test_prompts_from_before_the_upgrade_keep_the_sides_of_their_hashes(load, command, split):
    heavy = [n for n in range(40) if by_hash(f"Question {n}?") < 0.2]
    load(votes(range(40), size=lambda n: 3 if n in heavy else 1))
    load([{"prompt": f"Thumb {n}", "response": "Yes", "signal": "up"} for n in range(30)], "--kind", "feedback")
    for name in ("annotations.splits.migrations.0002_early_prompts", "learning.feedback.migrations.0003_early_prompts"):
        import_module(name).mark(apps, None)
    train, test, notes = split("--seed", 7, name="kto")
    assert max(by_hash(prompt, 7) for prompt in test) < 0.2 <= min(by_hash(prompt, 7) for prompt in train)
    assert "--fresh-split" in " ".join(
        command("export", "study", "--format", "dpo", "--test-share", 0.2, "--dry-run")["notes"]
    )
    assert share_of(*split("--fresh-split")) == pytest.approx(0.2, abs=0.01)
    command("erase", "study", "--containing", "Question", "--replace", "Riddle", "--yes")
    assert EarlyPrompt.objects.count() == 30
    load(votes(range(40, 140), size=lambda n: 1))
    train, test, notes = split()
    assert {prompt for prompt in test if int(prompt[7:-1]) < 40} == {f"Riddle {n}?" for n in heavy}
    assert (share_of(train, test), "cannot" in notes) == (pytest.approx(0.2, abs=0.01), False)


def test_an_early_chat_keeps_the_side_of_its_stored_spelling(load, command, tmp_path):
    call = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "f", "arguments": '{"a": 1}'}}]}
    steps = [{"role": "user", "content": "Ça va?"}, call, {"role": "tool", "content": "Fine"}]
    load([row(n, prompt=[*steps, {"role": "user", "content": f"And {n}?"}], winner="a") for n in range(30)])
    import_module("annotations.splits.migrations.0002_early_prompts").mark(apps, None)
    held = {pk for pk, chat in Comparison.objects.values_list("pk", "prompt__chat") if place(f"0\0{chat}") < 0.5}
    for name in ("dpo-chat", "judgments"):
        flags = ("--test-share", 0.5, "--split", "test", "--with-ids", "-o", tmp_path / "o")
        command("export", "study", "--format", name, *flags)
        assert {json.loads(line)["comparison_id"] for line in (tmp_path / "o").read_bytes().splitlines()} == held


def test_votes_without_prompts_are_split_without_a_record(load, split):
    load([{"model_a": "x", "model_b": "y", "winner": "a"}] * 400)
    assert share_of(*split(name="judgments")) == pytest.approx(0.2, abs=0.06)
    assert not Side.objects.exists()
