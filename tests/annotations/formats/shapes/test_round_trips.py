import itertools
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from annotations.formats.shapes import detect
from annotations.models import Judgment
from support.rows import row
from tiebreak.errors import BadInput
from tiebreak.files.shapes import Hints, Sample

AWKWARD = ["", " ", "=1+1", "'=1+1", "-3", "007", "NA", "null", 'a,"b";\r\n', '[{"role":"user","content":"x"}]']
texts = st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
turns = st.lists(st.fixed_dictionaries({"role": st.just("user"), "content": texts}), min_size=2, max_size=3)
votes = st.fixed_dictionaries(
    {"prompt": texts.filter(bool) | turns, "response_a": texts, "response_b": texts, "preference": st.integers(-3, 3)},
    optional={
        "model_a": st.sampled_from(["x", "=y", "a"]),
        "annotator": st.sampled_from(["-1", "NA"]),
        "reason": texts,
        "confidence": st.floats(0, 1),
        "metadata": st.dictionaries(texts, texts, max_size=2),
        "shown_left": st.sampled_from(["b", "unknown"]),
    },
)
CHAT = [{"role": "system", "content": "=Be brief."}, {"role": "user", "content": "Hi"}]
slugs = (f"p{number}" for number in itertools.count())


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def stored(slug):
    sides = (f"comparison__response_{side}__{part}" for side in "ab" for part in ("text", "has_text", "model"))
    vote = ("preference", "graded", "flipped", "annotator__name", "reason", "confidence", "metadata", "key")
    found = Judgment.objects.filter(project__slug=slug).order_by("pk")
    return list(found.values_list("comparison__prompt__text", "comparison__prompt__chat", *sides, *vote))


@seeded(4)
@given(st.lists(votes, min_size=15, max_size=15))
def test_judgments_come_back_whole_from_every_container(project, command, jsonl, tmp_path, rows):
    command("import", first := next(slugs), jsonl([*rows, {"model_a": "x", "model_b": "y", "winner": "tie"}]))
    for ending in ("jsonl", "csv", "parquet"):
        command("export", first, "--format", "judgments", "-o", path := tmp_path / f"out.{ending}")
        command("import", copy := next(slugs), path)
        assert stored(copy) == stored(first)


@pytest.mark.parametrize("name", ["dpo", "dpo-chat", "reward", "openai-dpo", "arena", "pairs"])
def test_each_paired_export_reads_the_same_from_every_container(load, command, tmp_path, name):
    load([row(1, response_a="'=1", response_b="", winner="a"), row(2, prompt=CHAT, response_b="-1", winner="a")])
    found = []
    for ending in ("jsonl", "csv", "parquet"):
        command("export", "study", "--format", name, "-o", path := tmp_path / f"out.{ending}")
        command("import", copy := next(slugs), path)
        found.append([vote[:-1] for vote in stored(copy)])
    assert found[0] == found[1] == found[2]
    assert sorted((vote[2], vote[5], vote[8] > 0) for vote in found[0]) == [
        ("'=1", "", True),
        ("First answer to 2.", "-1", True),
    ]
    if name not in ("dpo", "reward"):
        assert CHAT in [json.loads(vote[1]) for vote in found[0] if vote[1]]


def test_judgments_give_an_identical_leaderboard(real_data, project, command, tmp_path):
    lines = (real_data / "preferences/mtbench/human.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "in.jsonl").write_text("".join(lines[:600]))
    command("import", "study", tmp_path / "in.jsonl")
    command("export", "study", "--format", "judgments", "-o", tmp_path / "out.csv")
    command("import", "copy", tmp_path / "out.csv")
    assert command("leaderboard", "copy")["models"] == command("leaderboard", "study")["models"]


KEYS = st.sampled_from(
    "prompt chosen rejected input history system conversation_a conversation_b turn winner loser preference "  # noqa: SIM905
    "response_a response_b model_a model_b data annotations result value fields responses role content text "
    "q.responses q.responses.users messages selected time".split()
)
anything = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "a", "user", "assistant", "[{}]", "\n\nHuman: \n\nAssistant:"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=5,
)
STARTS = [
    row(),
    {"chosen": "a", "rejected": "b"},
    {"conversation_a": [], "conversation_b": []},
    {"data": row(), "annotations": []},
    {"fields": row(), "responses": {}},
]


@seeded(300)
@given(st.sampled_from(STARTS), st.dictionaries(KEYS, anything, max_size=4), st.booleans())
def test_any_record_gives_rows_or_a_message(start, damage, cells):
    try:
        shape = detect(Sample([start | damage], cells), Hints())
        outcome = shape.rows(start | damage)
        shape.finish()
    except BadInput as error:
        outcome = str(error)
    assert outcome
