import io
import json
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from statistics import mean

import pytest
from django.core.management import CommandError, call_command

from annotations import ledger
from annotations.crowds.models import Worker
from annotations.models import AnnotatorProfile, Comparison, Gold, Judgment, PreferencePair, Prompt
from learning.demo import simulation
from tiebreak.projects.models import Member, Project, Token

NOW = datetime(2026, 1, 15, tzinfo=UTC)


def start():
    out = io.StringIO()
    call_command("demo", "--base-url", "http://localhost:8123", stdout=out)
    return out.getvalue()


def test_the_demo_is_ranked_open_and_kept_on_a_second_start(command, client, vector_size):
    vector_size(256)
    question, link = start().splitlines()
    assert question.endswith("where is it worse? http://localhost:8123/admin/p/demo-release/compare/")
    assert (
        "new is better than old, but worse where category is safety"
        in command("compare", "demo-release", "new", "old")["summary"]
    )
    assert all(json.loads(vote.metadata)["simulated"] for vote in Judgment.objects.all())
    # Once deleted it stays away, and the rest is about the main project.
    command("project", "demo-release", "--delete", "--yes")
    first = re.fullmatch(r"Demo annotator: http://localhost:8123(/\S+)", link)[1]
    assert (Prompt.objects.count(), Comparison.objects.count(), Judgment.objects.count()) == (20, 146, 752)
    assert ledger.counted(Project.objects.get()).filter(answer=None).count() == 540
    assert Judgment.objects.filter(answer__assignment__state="voted", quality="high").count() == 12
    assert sorted(Worker.objects.values_list("outcome", flat=True)) == ["completed", "completed", "working"]
    assert Token.objects.get().member.role == "service"
    assert Judgment.objects.filter(annotator__kind="model", annotator__name=simulation.JUDGE).count() == 140
    assert Gold.objects.exclude(explanation="").count() == 6
    passes = dict(AnnotatorProfile.objects.filter(gold_seen=5).values_list("annotator__name", "gold_rate"))
    assert (len(passes), passes["simulated-01"], passes["simulated-11"]) == (12, 1, 0)
    assert Comparison.objects.filter(votes__lt=simulation.OVERLAP).count() >= 50
    assert not Comparison.objects.filter(votes__gt=simulation.OVERLAP).exists()
    assert PreferencePair.objects.count() > 100
    assert tuple(model["name"] for model in command("leaderboard", "demo")["models"]) == simulation.MODELS
    project = Project.objects.get()
    assert "simulated" in project.name
    assert "simulated" in project.guidelines

    changed = command("project", "demo", "--set", "overlap=7", "--set", "name=Mine now")
    assert command("demo")["steps"] == []
    assert command("project", "demo") == changed
    assert Judgment.objects.count() == 752
    assert client.get(first, follow=True).status_code == 200

    Member.objects.update(is_active=False)
    assert "deactivated" in start()


def test_a_users_own_project_of_that_name_is_left_alone(command):
    command("project", "demo", "--set", "name=A real study")
    with pytest.raises(CommandError, match="your own"):
        start()
    assert not Comparison.objects.exists()


def test_votes_are_seeded_labelled_and_recent():
    rows = simulation.vote_rows(NOW)
    assert rows == simulation.vote_rows(NOW)
    assert all(row["metadata"]["simulated"] for row in rows)
    assert all(NOW - timedelta(days=14) < datetime.fromisoformat(row["time"]) < NOW for row in rows)
    assert Counter(row["annotator"] for row in rows) == {f"simulated-{n:02}": 45 for n in range(1, 13)}


def test_each_habit_shows_in_the_votes():
    def key(row):
        return row["prompt_id"], row["model_a"], row["model_b"]

    gap = {key(one.row): one.quality_a - one.quality_b for one in simulation.matchups()}
    rows = simulation.vote_rows(NOW)
    for name, habit in simulation.HABITS.items():
        own = [row for row in rows if row["annotator"] == name and row.get("preference")]
        right = mean(row["preference"] * gap[key(row)] > 0 for row in own if gap[key(row)])
        low, high = {"honest": (0.85, 1), "inverted": (0, 0.15)}.get(habit, (0.25, 0.75))
        assert low <= right <= high, name
        left_and_fast = all((row["preference"] > 0) == (row["shown_left"] == "a") and row["seconds"] < 2 for row in own)
        assert left_and_fast == (habit == "always-left")
