"""Every result rests on the same votes."""

import random
from collections import Counter

import pytest
from django.core.management import CommandError
from django.db import connection

from annotations import adjudication, curation, ledger
from annotations.exports.formats import FORMATS
from annotations.gold import questions
from annotations.leasing import lease_next
from annotations.models import Annotator, AnnotatorProfile, Comparison, Gold, Judgment
from annotations.voting import Vote, cast_vote, revisable_vote
from learning.jobs import UPDATE
from learning.ranking.models import Tally
from support.crowd import new_annotator
from support.killing import kill_import
from support.results import exported
from support.rows import row
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent
from tiebreak.projects.configuration import configure

MODELS = ("alder", "birch", "cedar", "elm")


def test_votes_that_gold_marks_are_in_no_result(load, command, tmp_path):
    load([row(number, winner="a", annotator=name) for number in range(8) for name in "xyz"])
    load([row(number, winner="a") for number in range(4)], "--kind", "gold")
    assert [command("leaderboard", "study", *flags)["votes"] for flags in ((), ("--plain",))] == [12, 12]
    assert [len(exported(command, tmp_path, name)) for name in ("arena", "pairs", "dpo")] == [12, 12, 4]
    assert sum(vote["weight"] > 0 for vote in exported(command, tmp_path, "judgments")) == 12


def test_retired_gold_is_an_ordinary_comparison_again(project, load, command, tmp_path):
    load([row(number, winner="a", annotator=name) for number in range(10) for name in "xyz"])
    before = [exported(command, tmp_path, name) for name in ("dpo", "kto", "arena")]
    promoted = questions.promote(project, list(Comparison.objects.values_list("pk", flat=True)), actor="test")
    assert exported(command, tmp_path, "dpo") == []
    for one in promoted:
        questions.edit_gold(one, actor="test", is_active=False)
    assert [exported(command, tmp_path, name) for name in ("dpo", "kto", "arena")] == before
    assert set(Comparison.objects.values_list("wanted", flat=True)) == {3}
    assert adjudication.rule(promoted[0].comparison, "b", actor="test")[1]


def test_retired_gold_that_was_never_part_of_the_study_is_not_asked(project):
    questions.add_starter_gold(project, actor="test")
    for one in Gold.objects.all():
        questions.edit_gold(one, actor="test", is_active=False)
    assert lease_next(new_annotator(project))[0] is None


def twins(load):
    """The same two texts from other models, the other way round."""
    turned = row(response_a="Second answer to 0.", response_b="First answer to 0.", model_a="gamma", model_b="delta")
    load([one | {"winner": side, "annotator": side} for one in (row(), turned) for side in "ab"])
    return Comparison.objects.order_by("pk")


def test_one_ruling_settles_its_twins(project, load, command, tmp_path):
    first, second = twins(load)
    assert len(adjudication.queue(project)) == 2
    adjudication.rule(first, "a", actor="test")
    assert not adjudication.queue(project)
    assert [one.winner for one in Judgment.objects.rulings().order_by("comparison")] == ["a", "b"]
    adjudication.rule(second, "a", actor="test")
    assert [pair["chosen"] for pair in exported(command, tmp_path, "dpo")] == ["Second answer to 0."]
    assert [battle["winner"] for battle in exported(command, tmp_path, "arena")] == ["model_a", "model_b"]
    adjudication.withdraw(first, actor="test")
    assert (Judgment.objects.rulings().count(), len(adjudication.queue(project))) == (0, 2)


def test_a_twin_that_comes_later_is_settled_and_leaves_with_its_import(project, load, command):
    load([row()])
    adjudication.rule(Comparison.objects.get(), "b", actor="test")
    batch = load([row(model_a="gamma")])["batch"]
    assert list(Comparison.objects.values_list("wanted", flat=True)) == [0, 0]
    command("retract", "study", batch)
    assert (Comparison.objects.count(), Judgment.objects.count()) == (1, 1)


def test_a_file_may_not_rule_twins_in_opposite_ways(load):
    with pytest.raises(CommandError, match=r"line 2: .* same texts, has another ruling"):
        load([row(winner="a", purpose="ruling"), row(model_a="gamma", winner="b", purpose="ruling")])


def test_stored_rulings_that_contradict_each_other_yield_to_the_newest(project, load, command, tmp_path):
    for key, comparison in enumerate(twins(load)):
        Judgment.objects.create(project=project, key=key, comparison=comparison, purpose="ruling", preference=3)
    assert [pair["chosen"] for pair in exported(command, tmp_path, "dpo")] == ["Second answer to 0."]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("stuck", [False, True])
def test_a_refit_does_not_wedge_a_killed_import(project, load, command, tmp_path, stuck):
    load([row(9, winner="a", annotator="early")])
    rows = [row(number, winner="a", annotator=f"new-{number}") for number in range(6)]
    kill_import(project, tmp_path, rows)
    command("fit", "study")
    assert [one["name"] for one in command("annotators", "study")["annotators"]] == ["early"]
    if stuck:
        # As a refit of release 0.1.0 left it.
        profile = AnnotatorProfile.objects.get(annotator__name="early")
        profile.annotator = Annotator.with_hidden.get(name="new-0")
        profile.save()
    assert load(rows)["added"] == 6
    connection.check_constraints()


class Study:
    """Does one random thing at a time, and keeps its own account of which imported votes should be there."""

    def __init__(self, seed, project, load, command, folder):
        self.chance, self.project, self.load, self.command, self.folder = (
            random.Random(seed),
            project,
            load,
            command,
            folder,
        )
        configure(project, {"gold_rate": 0.3, "min_seconds": 0, "overlap": 6}, actor="test")
        self.crowd = [new_annotator(project, f"member-{number}") for number in range(3)]
        self.pool = [self.vote(number) for number in range(70)]
        self.brought, self.retracted, self.gold_imports = {}, set(), []

    def comparison(self):
        prompt, sides = self.chance.randrange(4), self.chance.sample(range(4), 2)
        # Two models write the same text, so some comparisons are twins.
        texts = {
            f"response_{side}": f"Answer {min(model, 2)} to {prompt}" for side, model in zip("ab", sides, strict=True)
        }
        return {"prompt": f"Question {prompt}", **texts, "model_a": MODELS[sides[0]], "model_b": MODELS[sides[1]]}

    def vote(self, number):
        name = self.chance.choice(["ann", "bob", "cat", "dan", "judge", None])
        fields = {"annotator": name, "annotator_kind": "model" if name == "judge" else None, "id": f"vote {number}"}
        answer = self.chance.choice([{"preference": self.chance.randint(-3, 3)}] * 5 + [{"winner": "both_bad"}])
        measures = {
            "seconds": self.chance.choice([None, 20, 20, 5000]),
            "confidence": self.chance.choice([None, 0, 0.8, 1]),
        }
        return self.comparison() | fields | answer | measures | {"count": self.chance.choice([1, 1, 1, 3])}

    def import_votes(self):
        rows = self.chance.sample(self.pool, 20)
        self.brought[self.load(rows, "--identical", "same")["batch"]] = {one["id"] for one in rows}

    def kill_an_import(self):
        fresh = [self.comparison() | {"winner": "a", "annotator": f"ghost-{n}", "id": "killed"} for n in range(4)]
        kill_import(self.project, self.folder, fresh)

    def import_gold(self):
        rows = [self.comparison() | {"winner": "a"} for _ in range(2)]
        self.gold_imports.append(self.load(rows, "--kind", "gold", "--skip-bad")["batch"])

    def promote_or_retire_gold(self):
        if found := [one["comparison"] for one in questions.unanimous(self.project)[:1]]:
            questions.promote(self.project, found, actor="test")
        elif one := self.any(Gold.objects.all()):
            questions.edit_gold(one, actor="test", is_active=not one.is_active)

    def cast_votes(self):
        for annotator in self.crowd * 2:
            if assignment := lease_next(annotator)[0]:
                cast_vote(annotator, assignment, Vote(self.chance.randint(-3, 3)))

    def revise(self):
        for annotator in self.crowd:
            annotator.refresh_from_db()
            if annotator.may_vote and (last := revisable_vote(annotator)):
                cast_vote(annotator, last.assignment, Vote(self.chance.randint(-3, 3)))

    def rule(self):
        if one := self.any(Comparison.objects.exclude(ledger.has_active_gold("pk"))):
            adjudication.rule(one, self.chance.choice(["a", "b", "tie", "both_bad"]), actor="test")

    def exclude_or_reinstate(self):
        if not (one := self.any(Annotator.objects.filter(kind="person"))):
            return
        if one.status == "excluded":
            curation.decide(self.project, [one], "reinstate", actor="test", reason="Test")
            return
        before, waiting = self.command("fit", "study"), self.waiting()
        preview = self.command("curate", "study", one.name, "--decision", "exclude", "--preview")
        self.command("curate", "study", one.name, "--decision", "exclude", "--reason", "Test")
        after, board = self.command("fit", "study"), self.command("leaderboard", "study")
        assert (preview["pairs_before"], preview["pairs_after"]) == (before["pairs"], after["pairs"])
        assert (preview["votes"], preview["reopened"]) == (
            before["judgments"] - after["judgments"],
            self.waiting() - waiting,
        )
        ranks = {model["name"]: model["rank_after"] for model in preview["models"] if model["rank_after"]}
        assert ranks == {model["name"]: model["rank"] for model in board["models"]}

    def retract_or_undo(self):
        batch = self.chance.choice([*self.brought, *self.gold_imports])
        undo = ("--undo", "--identical", "same") if batch in self.retracted else ()
        preview, report = (self.command("retract", "study", batch, *undo, *flags) for flags in (["--dry-run"], []))
        assert preview.get("removed") == report.get("removed")
        self.retracted ^= {batch}

    def any(self, rows):
        return self.chance.choice(found) if (found := list(rows.order_by("pk"))) else None

    def waiting(self):
        return sum(votes < wanted for votes, wanted in Comparison.objects.values_list("votes", "wanted"))

    def check_imported_votes(self):
        expected = {name for batch, names in self.brought.items() if batch not in self.retracted for name in names}
        assert sorted(Judgment.objects.exclude(batch=None).values_list("external_id", flat=True)) == sorted(expected)
        filled = dict(ledger.counted(self.project).values_list("comparison").annotate(n=ledger.places_filled()))
        stored = dict(Comparison.objects.values_list("pk", "votes"))
        assert stored == {pk: filled.get(pk, 0) for pk in stored}

    def check_results(self, monkeypatch):
        command, folder = self.command, self.folder
        files = {
            name: exported(command, folder, name, *["--min-weight", 0] * FORMATS[name].lists_votes) for name in FORMATS
        }
        board = command("leaderboard", "study")
        weighed = [vote for vote in files["judgments"] if vote["weight"]]
        played = Counter()
        for vote in weighed:
            played.update(dict.fromkeys((vote["model_a"], vote["model_b"]), vote["count"]))
        assert {model["name"]: model["votes"] for model in board["models"]} == played
        for name in ("arena", "pairs"):
            assert [(one["vote_id"], one["weight"]) for one in files[name]] == [
                (one["vote_id"], one["weight"]) for one in weighed
            ]
        assert {(pair["prompt"], pair["chosen"], pair["rejected"]) for pair in files["dpo"]} == consensus(weighed)
        assert len({len(files[name]) for name in ("dpo", "dpo-chat", "reward", "openai-dpo")}) == 1
        assert {one["messages"][-1]["content"] for one in files["sft"]} <= {one["chosen"] for one in files["dpo"]}
        assert {one["completion"] for one in files["kto"] if one["label"]} <= {one["chosen"] for one in files["dpo"]}
        if weighed:
            self.check_rank(board)
            self.check_update(monkeypatch)

    def check_rank(self, board):
        """The test votes faster than `rank` lets anyone, so the times are put right first."""
        path = self.folder / "study-judgments.jsonl"
        path.write_text(path.read_text().replace('"seconds":0.', '"seconds":20.'))
        copy = f"copy-{self.chance.random():.8f}".replace(".", "")
        self.command("import", copy, path)
        for flags in ((), ("--plain",)):
            ranked, stored = self.command("rank", path, *flags), self.command("leaderboard", copy, *flags)
            assert ranked["models"] == [pytest.approx(model, abs=1e-3) for model in stored["models"]]
        assert ranked["models"] == [
            pytest.approx(m, abs=1e-3) for m in self.command("leaderboard", "study", "--plain")["models"]
        ]
        self.command("project", copy, "--delete", "--yes")

    def check_update(self, monkeypatch):
        """With trust held still, an update by a few votes finds the scores of a full refit."""
        configure(self.project, {"trust_model": False, "poor_score": 0, "update_mode": "online"}, actor="test")
        self.command("fit", "study")
        self.revise()
        self.cast_votes()
        self.revise()
        with monkeypatch.context() as patched:
            patched.setattr("annotations.totals.LARGE_PROJECT_ROWS", 0)
            assert "pairs" not in run_now(UPDATE, self.project, progress=silent)
        updated, full = Tally.objects.get(project=self.project).leaderboard, self.command("leaderboard", "study")
        scores = [{one["name"]: (one["votes"], one["score"]) for one in board["models"]} for board in (updated, full)]
        if scores[0].keys() == scores[1].keys():
            assert scores[0] == {name: pytest.approx(both, abs=1e-4) for name, both in scores[1].items()}
        configure(self.project, {"trust_model": True, "poor_score": 0.5}, actor="test")


def consensus(votes):
    """The pairs of docs/methods.md, from the rows of the `judgments` export."""
    pools = {}
    for vote in votes:
        a, b = vote["response_a"], vote["response_b"]
        if a != b and not (vote["gold"] and vote["gold"]["active"]):
            preference = (
                vote["preference"] if vote["preference"] is not None else {"a": 3, "b": -3}.get(vote["winner"], 0)
            )
            sureness = 1 if vote["confidence"] is None else min(vote["confidence"] / 0.9, 1)
            weight = vote["weight"] * vote["count"] * sureness
            pools.setdefault((vote["prompt"], *sorted((a, b))), []).append(
                (weight, preference if a < b else -preference)
            )
    pairs = set()
    for (prompt, a, b), cast in pools.items():
        lead, undecided = sum(w * p for w, p in cast), sum(w for w, p in cast if not p) / sum(w for w, _ in cast)
        if abs(lead) > 1e-9 and undecided < 0.5 - 1e-9:
            pairs.add((prompt, a, b) if lead > 0 else (prompt, b, a))
    return pairs


@pytest.mark.parametrize("seed", range(5))
def test_all_results_agree_whatever_happens(project, load, command, tmp_path, monkeypatch, seed):
    monkeypatch.setattr("annotations.gold.checks.chance", random.Random(seed))
    study = Study(seed, project, load, command, tmp_path)
    study.import_votes()
    steps = [
        *(
            study.import_votes,
            study.import_votes,
            study.kill_an_import,
            study.import_gold,
            study.promote_or_retire_gold,
        ),
        *(study.cast_votes, study.revise, study.rule, study.exclude_or_reinstate, *[study.retract_or_undo] * 3),
    ]
    for _ in range(3):
        study.chance.shuffle(steps)
        for step in steps:
            step()
            study.check_imported_votes()
        study.check_results(monkeypatch)
    connection.check_constraints()
