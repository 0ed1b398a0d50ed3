"""A ranking is a duplicate only as a whole. All votes here are invented."""

import json
from collections import Counter, defaultdict
from itertools import combinations

import pytest

from annotations.models import Judgment, Response


def listed(order, **fields):
    responses = [{"text": name, "model": name, "rank": rank} for rank, name in enumerate(order, 1)]
    return [{"prompt": "Q?", "responses": responses, "annotator": "u", **fields}]


def paired(order, **fields):
    said = {"prompt": "Q?", "winner": "a", "annotator": "u", "ranking": "r1", **fields}
    return [said | {"response_a": a, "model_a": a, "response_b": b, "model_b": b} for a, b in combinations(order, 2)]


def scored(order):
    return [
        {"prompt": "Q?", "response": name, "model": name, "rank": rank, "annotator": "u"}
        for rank, name in enumerate(order, 1)
    ]


def orders():
    """Return each stored ranking, having checked that it has one vote for each pair."""
    names, found = dict(Response.objects.values_list("pk", "text")), defaultdict(list)
    votes = Judgment.objects.values_list("ranking", "preference", "comparison__response_a", "comparison__response_b")
    for ranking, preference, a, b in votes:
        found[ranking].append((names[a], names[b])[:: 1 if preference > 0 else -1])
    found.pop("", None)
    whole = []
    for pairs in found.values():
        losses = Counter(loser for _, loser in pairs)
        whole.append("".join(sorted({name for pair in pairs for name in pair}, key=losses.__getitem__)))
        assert sorted(pairs) == sorted(combinations(whole[-1], 2))
    return sorted(whole)


@pytest.mark.parametrize("shape", [listed, paired, scored])
@pytest.mark.parametrize("given", [("ABC", "BAC"), ("ABCD", "ABDC", "DCBA"), ("ABCD", "ABCDE", "ABC")])
def test_rankings_that_share_pairs_are_each_stored_whole_and_once(load, command, tmp_path, shape, given):
    for order in given:
        load(shape(order))
    votes = sum(len(paired(order)) for order in given)
    assert (orders(), Judgment.objects.count()) == (sorted(given), votes)
    for order in given:
        load(shape(order)), load(listed(order))
    for name in ("rankings", "judgments", "arena", "pairs", "dpo"):
        command("export", "study", "--format", name, "-o", tmp_path / f"{name}.jsonl")
        command("import", "study", tmp_path / f"{name}.jsonl")
    assert (orders(), Judgment.objects.count()) == (sorted(given), votes)
    exported = map(json.loads, (tmp_path / "rankings.jsonl").read_text().splitlines())
    assert ["".join(one["model"] for one in row["responses"]) for row in exported] == list(given)


@pytest.mark.parametrize("shape", [listed, paired])
def test_files_of_one_import_are_treated_as_separate_imports_are(project, command, tmp_path, shape):
    paths = [tmp_path / f"{at}.jsonl" for at in range(4)]
    for path, order in zip(paths, ("ABC", "BAC", "ABC", "BAC"), strict=True):
        path.write_text("\n".join(map(json.dumps, shape(order))))
    runs = [command("import", "study", *paths, *more)["added"] for more in (["--dry-run"], [], [])]
    assert (runs, orders()) == ([6, 6, 0], ["ABC", "BAC"])


def test_a_ranking_is_compared_whole_across_chunks(load, monkeypatch):
    monkeypatch.setattr("tiebreak.files.pipeline.ROWS_PER_WRITE", 2)
    load(listed("ABCD"))
    mixed = [row for both in zip(paired("ABDC"), paired("ABCD", ranking="r2"), strict=True) for row in both]
    assert (load(mixed)["added"], orders()) == (6, ["ABCD", "ABDC"])


def test_a_vote_or_an_anonymous_ranking_takes_no_pair_from_a_ranking(load):
    load(paired("AB", ranking=None))
    for order in ("ABC", "BAC"):
        load(listed(order)), load([{"prompt": "Q?", "responses": [{"text": x, "rank": order.index(x)} for x in order]}])
    assert (orders(), Judgment.objects.count()) == (["ABC", "ABC", "BAC", "BAC"], 13)


def test_a_retraction_and_its_undo_take_and_bring_one_whole_ranking(load, command):
    first = load(listed("ABCD"))["batch"]
    second = load(listed("ABCDE"))["batch"]
    command("retract", "study", first)
    assert orders() == ["ABCDE"]
    load(listed("BACD"))
    command("retract", "study", first, "--undo")
    assert orders() == ["ABCD", "ABCDE", "BACD"]
    command("retract", "study", second)
    load(paired("ABCDE"))
    command("retract", "study", second, "--undo")
    assert orders() == ["ABCD", "ABCDE", "BACD"]


def test_an_undo_keeps_two_rankings_of_one_name_apart(load, command):
    command("retract", "study", first := load(paired("ABC"))["batch"])
    load(paired("BAC"))
    command("retract", "study", first, "--undo")
    assert (load(paired("ABC"))["added"], orders()) == (0, ["ABC", "BAC"])


def test_votes_from_before_rankings_had_keys_count_once(load):
    # They were stored pair by pair, so the second file added one vote.
    for order in ("ABC", "BAC"):
        load(paired(order, ranking=None))
    assert [load(listed(order))["added"] for order in ("ABC", "BAC", "ABC", "BAC")] == [0, 2, 0, 0]
    assert (orders(), Judgment.objects.count()) == (["ABC", "BAC"], 6)
