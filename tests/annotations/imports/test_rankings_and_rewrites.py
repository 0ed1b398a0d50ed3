import pytest
from django.core.management import CommandError
from django.db.models import Count

from annotations.criteria import decode
from annotations.models import Judgment
from support.rows import row, swapped, triangle

TEXTS = ("Six.", "Five.", "Ten.", "None.")


def pool(*ranks, **fields):
    listed = [
        {"text": text, "model": f"m{at}", "rank": rank}
        for at, (text, rank) in enumerate(zip(TEXTS, ranks, strict=False))
    ]
    return {"prompt": "Q?", "responses": listed, **fields}


def rankings():
    """Return the number of votes in each ranking."""
    return sorted(
        Judgment.objects.exclude(ranking="").values("ranking").annotate(n=Count("pk")).values_list("n", flat=True)
    )


def argilla(user):
    ranks = [{"value": f"response_{at}", "rank": at} for at in (1, 2, 3)]
    return {"value": ranks, "user_id": user, "status": "submitted"}


COLUMNS = {"prompt": "Q?"} | {f"response_{at}": text for at, text in enumerate(TEXTS[:3], 1)}


@pytest.mark.parametrize(
    ("rows", "sizes"),
    [
        ([pool(1, 2, 2, 4)], [6]),
        ([pool(1, 2, 3), pool(1, 2, 3)], [3, 3]),
        ([pool(1, 2, 3, annotator="x"), pool(1, 2, 3, annotator="y"), pool(3, 2, 1, annotator="y")], [3, 3, 3]),
        ([pool(1, 2, 3, None)], [3]),
        ([pool(1, 2)], []),
        ([COLUMNS | {"score_1": 1, "score_2": 5, "score_3": 2}], [3]),
        ([COLUMNS | {"winner": "response_2"}], []),
        (
            [{"prompt": "Q?", "response": text, "score": len(text), "rater": who} for text in TEXTS for who in "xy"],
            [6, 6],
        ),
        ([{"id": "r", "fields": COLUMNS, "responses": {"order": [argilla("x"), argilla("y")]}}], [3, 3]),
        ([one | {"winner": "a", "annotator": who, "ranking": 1} for who in "xy" for one in triangle()], [3, 3]),
    ],
)
def test_the_votes_of_one_judgment_share_a_key(load, command, rows, sizes):
    first = load(rows)
    keys = sorted(Judgment.objects.values_list("key", "ranking"))
    assert rankings() == sizes
    command("retract", "study", first["batch"])
    load(rows), load(rows)
    assert sorted(Judgment.objects.values_list("key", "ranking")) == keys


def test_two_days_anonymous_rankings_are_two(load):
    load([pool(1, 2, 3)])
    load([pool(1, 2, 3), row(winner="a")], "--identical", "new")
    assert rankings() == [3, 3]


def test_importing_again_gives_older_votes_their_ranking(load):
    load(rows := [pool(1, 2, 3), pool(2, 1, 3, annotator="x")])
    Judgment.objects.update(ranking="")
    assert (load(rows)["added"], rankings()) == (0, [3, 3])


def test_a_list_with_a_stored_key_is_that_ranking(load):
    load([pool(1, 2, 3)])
    key = Judgment.objects.first().ranking
    assert load([pool(1, 2, 3, ranking=key, annotator="renamed"), row()])["added"] == 1
    with pytest.raises(CommandError, match=f"has the ranking {key} in another order"):
        load([pool(3, 2, 1, ranking=key)])


def rewrites():
    """Return the text that each rewrite improves on, and its review."""
    votes = Judgment.objects.exclude(rewrite="").order_by("pk")
    return [(getattr(one.comparison, f"response_{one.rewritten}").text, one.review) for one in votes]


def test_a_rewrite_improves_on_the_winner_unless_it_says_otherwise(load):
    rows = [
        row(winner="b", rewrite="One."),
        swapped(row(winner="b", rewrite="Two.", review="Accepted")),
        swapped(row(winner="b", rewrite="Three.", rewritten="a", review="rejected")),
        row(winner="both_bad", rewrite="Second answer to zero."),
        row(winner="a", rewrite="First answer to 0. "),
        row(winner="a", rewrite="N/A"),
    ]
    load(one | {"annotator": f"writer {number}"} for number, one in enumerate(rows))
    first, second = "First answer to 0.", "Second answer to 0."
    assert rewrites() == [(second, "pending"), (first, "accepted"), (second, "rejected"), (second, "pending")]


@pytest.mark.parametrize(
    "given",
    [
        row(winner="a", rewrite="Second answer to 0."),
        row(winner="tie", rewrite="Second answer to 0.", rewritten="a"),
        row(winner="a", response_a="One\ntwo", rewrite="One\r\ntwo"),
        row(winner="a", response_b="One\r\ntwo", rewrite="One\ntwo\n"),
        row(winner="a", response_a="<think>Hm.</think>Six.", rewrite="Six."),
        pool(1, 2, 3, rewrite="Ten."),
    ],
)
def test_what_any_of_the_models_wrote_is_no_rewrite(load, given):
    assert (load([given | {"review": "accepted"}])["added"] > 0, rewrites()) == (True, [])


def test_a_rankings_rewrite_is_on_one_vote(load):
    load([pool(2, 3, 1, annotator="x", rewrite="Six!"), pool(2, 3, 1, annotator="y", rewrite="Six!", rewritten=1)])
    assert rewrites() == [("Ten.", "pending"), ("Five.", "pending")]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (row(rewrite="Better."), "kept with its writer's vote"),
        (row(winner="a", rewrite="Better.", rewritten="c"), "rewritten must be a or b"),
        (row(winner="a", rewrite="Better.", review="fine"), "review must be pending, accepted or rejected"),
        (row(winner="a", rewrite="x" * 100_001), "longer than 100,000"),
        ({"model_a": "m", "model_b": "n", "winner": "a", "rewrite": "Better."}, "needs the prompt and the texts"),
        (pool(1, 2, 3, criteria={"safety": 1}), "criteria compares two responses"),
    ],
)
def test_what_cannot_be_stored_is_named(load, given, cause):
    with pytest.raises(CommandError, match=f"line 1: .*{cause}"):
        load([given])


def test_an_undo_keeps_everything_on_a_comparison_that_has_turned_round(load, command):
    said = {"winner": "a", "annotator": "x", "criteria": {"safety": -2}, "rewrite": "Better.", "ranking": "a" * 32}
    batch = load([row(**said)])["batch"]
    command("retract", "study", batch)
    load([swapped(row())])
    command("retract", "study", batch, "--undo")
    vote = Judgment.objects.get()
    assert (vote.preference, decode(vote.criteria), vote.ranking) == (-3, {"safety": 2}, "a" * 32)
    assert rewrites() == [("First answer to 0.", "pending")]


def test_a_review_that_an_import_cannot_change_is_noted(load):
    said = row(winner="a", annotator="x", rewrite="Better.")
    notes = [str(load([said | {"review": review}])["notes"]) for review in ("pending", "pending", "accepted")]
    assert ["with another review, and that stays" in one for one in notes] == [False, False, True]
    assert rewrites() == [("First answer to 0.", "pending")]


def test_a_full_export_after_that_of_one_criterion_is_told_what_to_do(load, command, tmp_path):
    load([row(winner="a", annotator="x", criteria={"accuracy": -2})])
    command("export", "study", "--format", "judgments", "--criterion", "accuracy", "-o", tmp_path / "one.jsonl")
    command("export", "study", "--format", "judgments", "-o", tmp_path / "all.jsonl")
    batch = command("import", "copy", tmp_path / "one.jsonl")["batch"]
    with pytest.raises(CommandError, match=r"Retract the import.*An export of one criterion.*keep only the full one"):
        command("import", "copy", tmp_path / "all.jsonl")
    command("retract", "copy", batch)
    assert command("import", "copy", tmp_path / "all.jsonl")["added"] == 1
