import json
from dataclasses import replace
from io import StringIO

import numpy as np
import pytest
from django.core.management import CommandError, call_command

from learning.simulation.report import _verdict, simulate, terminal_curve, votes_to_reach
from learning.simulation.run import HONEST, Run
from learning.simulation.study import Study
from tiebreak.errors import BadInput

SMALL = Study(votes=300, models=5, prompts=40, annotators=6, rounds=2, runs=1, model_spread=2)
OPTIONS = ["--votes=100", "--models=4", "--rounds=2", "--runs=1", "--annotators=3"]


def played(study):
    run = Run(study, 0)
    return run, list(run.rounds())


def test_the_budget_is_spent_exactly_and_nobody_votes_twice():
    run, spent = played(replace(SMALL, overlap=2, max_overlap=5, qualification_size=3, prompts=100))
    fieldwork = run.fieldwork
    assert spent[-1] == 300
    assert 240 < len(fieldwork.comparison) < len(run.votes) <= 300 - 18
    assert len(set(zip(fieldwork.comparison, fieldwork.annotator, strict=True))) == len(fieldwork.comparison)
    assert len(set(zip(fieldwork.a, fieldwork.b, strict=True))) == len(fieldwork.a)
    assert 2 < fieldwork.cast().max() <= 5


def test_trust_finds_the_bad_voters_and_the_ranking_is_learned():
    crowd = {"annotators": 10, "inverted_voters": 0.2, "random_voters": 0}
    run, _ = played(replace(SMALL, votes=900, overlap=3, model_spread=6, **crowd))
    assert ((run.voter_weight > 0.5) == (run.world.kind == HONEST)).all()
    assert run.tau() >= 0.8
    assert run.accuracy() > 0.8


def test_a_study_is_repeatable_and_reports_progress():
    steps, study = [], replace(SMALL, votes=100)
    result = simulate(study, lambda done, total, _: steps.append(done / total))
    assert result == simulate(study) != simulate(replace(study, seed=1))
    assert steps == sorted(steps)
    assert steps[-1] == 1


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({"prompts": 1, "models": 2}, "ran out"),
        ({"random_voters": 0, "inverted_voters": 1, "qualification_size": 10}, "nobody passed"),
    ],
)
def test_a_study_that_ends_early_says_why(change, verdict):
    assert verdict in simulate(replace(SMALL, **change))["verdict"]


@pytest.mark.parametrize(
    "change",
    [
        {"votes": 10**9},
        {"models": 2.5},
        {"model_spread": float("nan")},
        {"strategy": "best"},
        {"responses": 1},
        {"overlap": 7},
        {"overlap": 3, "max_overlap": 2},
        {"votes": 100_000, "runs": 50},
    ],
)
def test_bad_settings_are_refused_by_name(change):
    with pytest.raises(BadInput, match=next(iter(change))):
        replace(SMALL, **change)


def test_votes_to_reach_interpolates():
    votes, quality = np.array([100.0, 200, 300]), np.array([0.5, 0.7, 0.6])
    assert [votes_to_reach(goal, votes, quality) for goal in (0.4, 0.6, 0.8)] == [100, pytest.approx(150), None]


@pytest.mark.django_db
def test_the_command_prints_draws_and_writes(tmp_path):
    text, document, page = StringIO(), StringIO(), tmp_path / "study.html"
    call_command("simulate", *OPTIONS, f"--html={page}", stdout=text)
    call_command("simulate", *OPTIONS, "--json", stdout=document)
    result = json.loads(document.getvalue())
    assert result["simulated"]
    assert result["votes"] == [50, 100]
    assert f"{result['curves']['hybrid']['tau'][-1]:.3f}" in text.getvalue()
    assert "* hybrid   o random" in text.getvalue()
    assert page.read_text().count('role="img"') == 2
    with pytest.raises(CommandError, match="Cannot write"):
        call_command("simulate", f"--html={tmp_path / 'absent' / 'study.html'}")


@pytest.mark.parametrize(
    ("spent", "random", "needed", "words"),
    [
        (300, 0.9, 4.2, "about 4 votes to"),
        (300, 0.9, 1.0, "about 1 vote to"),
        (300, 0.9, 234.0, "about 230 votes to"),
        (1, 0.9, None, "With 1 vote,"),
        (300, 0.05, None, "too near chance"),
    ],
)
def test_the_verdict_on_a_small_study(spent, random, needed, words):
    curves = {"hybrid": {"tau": [0.9], "comparisons": [1], "spent": spent}, "random": {"tau": [random]}}
    assert words in _verdict(SMALL, curves, needed)


def test_no_saving_is_claimed_where_nothing_is_learned():
    result = simulate(replace(SMALL, votes=60, models=30, random_voters=1))
    assert result["votes_to_match_random"] is None
    assert "too near chance" in result["verdict"]


@pytest.mark.parametrize(("tau", "ends"), [(-1, [-0.9, -1]), (1, [1, 0.9])])
def test_a_flat_curve_keeps_its_axis_within_tau(tau, ends):
    lines = terminal_curve({"votes": [5, 10], "curves": {"random": {"tau": [tau, tau]}}}).splitlines()
    axis = [float(line.partition("|")[0]) for line in lines if "|" in line]
    assert [axis[0], axis[-1]] == ends
