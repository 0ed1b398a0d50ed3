"""A study with criteria, rankings, rewrites and pictures, through an export and through `rank`."""

import json
import random

import pytest

from annotations.criteria import decode
from annotations.models import Judgment
from support.picture_rows import asking, showing
from tiebreak.images.models import StoredPicture

MODELS = ("alder", "birch", "cedar", "damson")


def study():
    """Simulated votes. The prompts differ only in their pictures."""
    chance, rows = random.Random(3), []
    for number, colour in enumerate(("red", "green", "blue", "teal", "navy", "olive")):
        prompt = {"prompt": asking(colour)["prompt"]}
        texts = {model: f"{model} says {number}" for model in MODELS} | {"damson": showing(colour)}
        for who in ("x", "y", None):
            listed = [
                {"text": texts[model], "model": model, "rank": max(1, at + chance.randint(0, 2))}
                for at, model in enumerate(MODELS)
            ]
            rows.append(prompt | {"responses": listed, "annotator": who} | ({"rewrite": "Best."} if who == "x" else {}))
        for who in "uvw":
            a, b = chance.sample(MODELS, 2)
            sides = {"model_a": a, "model_b": b, "response_a": texts[a], "response_b": texts[b], "annotator": who}
            said = {"criteria": {"safety": chance.choice((-3, -1, 0, 2)), "wit": chance.choice((None, 1))}}
            if who != "w":
                said |= {"preference": chance.choice((-2, 1)), "rewrite": f'=A1, "{who}"\n', "rewritten": "b"}
            rows.append(prompt | sides | said | ({"review": "accepted"} if who == "u" else {}))
    return rows


def votes(slug, *columns):
    """Describe a project's votes by their responses' keys, so that the order of A and B does not matter."""
    found = []
    for vote in Judgment.objects.filter(project__slug=slug).select_related("comparison", "annotator"):
        keys = {side: getattr(vote.comparison, f"response_{side}").key for side in "ab"}
        sign = 1 if keys["a"] < keys["b"] else -1
        said = {
            "vote": (vote.comparison.key, sign * vote.preference, vote.purpose, str(vote.annotator)),
            "criteria": {name: sign * answer for name, answer in decode(vote.criteria).items()},
            "ranking": vote.ranking,
            "rewrite": (vote.rewrite, keys.get(vote.rewritten), vote.review),
        }
        found.append(json.dumps([said[name] for name in columns or said]))
    return sorted(found)


def pictures(slug):
    return sorted(StoredPicture.objects.filter(project__slug=slug).values_list("key", flat=True))


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_every_field_survives_an_export(load, command, tmp_path, suffix):
    load(study())
    command("export", "study", "--format", "judgments", "-o", path := tmp_path / f"votes.{suffix}")
    command("import", "copy", path)
    assert votes("copy") == votes("study")
    assert pictures("copy") == pictures("study")
    assert not Judgment.objects.exclude(metadata="").exists()
    assert command("import", "study", path)["added"] == 0


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_ranked_lists_import_as_the_same_rankings(load, command, tmp_path, suffix):
    load([one for one in study() if "responses" in one])
    command("export", "study", "--format", "rankings", "-o", path := tmp_path / f"lists.{suffix}")
    command("import", "copy", path)
    assert votes("copy", "vote", "ranking") == votes("study", "vote", "ranking")
    assert command("import", "study", path)["added"] == 0


@pytest.mark.parametrize("flags", [(), ("--criterion", "safety")])
def test_a_file_ranks_as_its_import_does(command, jsonl, flags):
    command("import", "study", path := jsonl(study()))
    ranked, stored = command("rank", path, *flags), command("leaderboard", "study", *flags)
    assert ranked["votes"] == stored["votes"]
    assert ranked["models"] == [pytest.approx(model, abs=1e-3) for model in stored["models"]]


@pytest.mark.parametrize("name", ["judgments", "arena", "pairs"])
def test_an_export_of_one_criterion_makes_no_overall_votes(load, command, tmp_path, name):
    load([one for one in study() if "criteria" in one])
    before = votes("study")
    command("export", "study", "--format", name, "--criterion", "safety", "-o", path := tmp_path / "safety.jsonl")
    command("import", "copy", path)
    copied = Judgment.objects.filter(project__slug="copy").values_list("purpose", "criteria")
    assert {(purpose, *decode(answers)) for purpose, answers in copied} == {("criteria", "safety")}
    command("import", "study", path)
    assert votes("study") == before
