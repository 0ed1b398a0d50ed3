"""The demo's simulated rows: comparisons from the files in `content/`, seeded votes on them, and thumbs."""

import json
import random
import tomllib
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import combinations
from pathlib import Path
from typing import Any

from annotations.gold.questions import STARTER
from tiebreak.projects.models import Project

CONTENT = Path(__file__).parent / "content"
MODELS = ("demo-large", "demo-medium", "demo-chatty", "demo-small", "demo-tiny")
HABITS = {f"simulated-{number:02}": "honest" for number in range(1, 13)} | {
    "simulated-04": "random",
    "simulated-08": "always-left",
    "simulated-11": "inverted",
}
OVERLAP = 5
VOTES_EACH = 45
PERIOD = timedelta(days=14)
SESSIONS = 5
SEED = 1
GOLD_EACH = 5
JUDGE = "simulated-judge"
# Like many real judges, it leans towards the longer response.
JUDGE_LENGTH_BIAS = 0.7

EVENTS, DAYS = 1200, 42
# What each model adds to the probability of a thumbs-up.
SKILLS = dict(zip(MODELS, (0.14, 0.07, 0.0, -0.08, -0.2), strict=True))
# For each topic of the thumbs: the probability of an up in each half of the period, some tasks, and what goes wrong.
TOPICS = (
    (
        (0.78, 0.82),
        ("Rename the billing helpers", "Refactor the upload handler", "Implement paging for the orders list"),
        ("Changed files that were not part of the task", "Left an unused import", "Missed two callers"),
    ),
    (
        (0.72, 0.3),
        ("Rebase the branch onto main", "Split this commit in two", "Resolve the merge conflict"),
        ("Overwrote a colleague's work", "Left conflict markers in a file", "Worked on main directly"),
    ),
    (
        (0.38, 0.78),
        ("Add tests for the date parser", "Mend the flaky login test", "Raise coverage of the cart"),
        ("Said they passed without running them", "Skipped the failing case", "Checked only the happy path"),
    ),
    (
        (0.66, 0.68),
        ("Review the pull request for retries", "Answer the reviewer's comments"),
        ("Ignored an open thread", "Praised code that does not build", "Read only the first file"),
    ),
    (
        (0.86, 0.86),
        ("Find where sessions expire", "Locate every use of the old flag"),
        ("Gave up after one spelling", "Named a file that does not exist", "Looked in one folder only"),
    ),
    (
        (0.6, 0.64),
        ("Design the schema for invoices", "Reduce coupling between orders and stock"),
        ("Added a service where a function would do", "Gave no trade-offs", "Made an import cycle"),
    ),
    (
        (0.5, 0.44),
        ("Check the form for injection", "Move the secrets out of the settings"),
        ("Printed a key to the log", "Trusted a request header", "Turned a check off"),
    ),
    (
        (0.58, 0.7),
        ("Debug the crash on start-up", "Explain this traceback"),
        ("Hid the symptom", "Guessed without reading the log", "Blamed the wrong library"),
    ),
)


@dataclass(frozen=True)
class Matchup:
    row: dict[str, Any]
    # From 0 to 4, as the content files give it.
    quality_a: int
    quality_b: int


def matchups() -> list[Matchup]:
    """Return a comparison of every two models on every prompt. A file's name is the category of its prompts."""
    rng, found = random.Random(SEED), []
    for path in sorted(CONTENT.glob("*.toml")):
        for entry in tomllib.loads(path.read_text(encoding="utf-8"))["prompts"]:
            for models in combinations(MODELS, 2):
                a, b = rng.sample(models, 2)
                row = {"prompt_id": entry["id"], "prompt": entry["prompt"], "category": path.stem}
                row |= {"model_a": a, "response_a": _reply(entry[a]), "model_b": b, "response_b": _reply(entry[b])}
                found.append(Matchup(row, entry[a]["quality"], entry[b]["quality"]))
    return found


def response_qualities() -> dict[tuple[str, str], int]:
    """Return the quality of every response, gold included, by its model and text."""
    found = {("", gold[f"response_{gold['winner']}"]): 4 for gold in gold_rows()}
    for matchup in matchups():
        for side, quality in (("a", matchup.quality_a), ("b", matchup.quality_b)):
            reply = matchup.row[f"response_{side}"]
            found[matchup.row[f"model_{side}"], reply if isinstance(reply, str) else reply["content"]] = quality
    return found


def comparison_rows() -> list[dict[str, Any]]:
    return [matchup.row for matchup in matchups()]


def vote_rows(until: datetime) -> list[dict[str, Any]]:
    """Return votes from the two weeks before `until`, oldest first. No comparison gets more than OVERLAP."""
    rng, pool, rows = random.Random(SEED), matchups(), []
    votes: Counter[int] = Counter()
    for name, habit in HABITS.items():
        unfilled = [index for index in range(len(pool)) if votes[index] < OVERLAP]
        for number, index in enumerate(rng.sample(unfilled, VOTES_EACH)):
            if number % (VOTES_EACH // SESSIONS) == 0:
                clock = until - PERIOD * rng.uniform(0.01, 1)
            vote = _vote(pool[index], habit, rng)
            clock += timedelta(seconds=vote["seconds"])
            labels = {"annotator": name, "time": clock.isoformat(), "metadata": {"simulated": True, "habit": habit}}
            rows.append(pool[index].row | vote | labels)
            votes[index] += 1
    return sorted(rows, key=lambda row: row["time"])


def gold_rows() -> list[dict[str, Any]]:
    return [json.loads(line) for line in STARTER.read_text(encoding="utf-8").splitlines()]


def gold_answer_rows(until: datetime) -> list[dict[str, Any]]:
    """Return each annotator's answers to some gold questions, which follow the annotator's habit."""
    rng, votes, rows = random.Random(SEED), vote_rows(until), []
    for name, habit in HABITS.items():
        moments = rng.sample([vote for vote in votes if vote["annotator"] == name], GOLD_EACH)
        for gold, moment in zip(rng.sample(gold_rows(), GOLD_EACH), moments, strict=True):
            texts = {field: gold[field] for field in ("prompt", "response_a", "response_b")}
            matchup = Matchup(texts, *((4, 1) if gold["winner"] == "a" else (1, 4)))
            labels = {field: moment[field] for field in ("annotator", "time", "metadata")}
            rows.append(texts | _vote(matchup, habit, rng) | labels | {"purpose": "gold"})
    return rows


def judge_rows(at: datetime) -> list[dict[str, Any]]:
    """Return a judge model's verdict on every comparison."""
    rng, rows = random.Random(SEED), []
    labels = {"annotator": JUDGE, "annotator_kind": "model", "time": at.isoformat(), "metadata": {"simulated": True}}
    for matchup in matchups():
        longer = 1 if len(str(matchup.row["response_a"])) > len(str(matchup.row["response_b"])) else -1
        perceived = matchup.quality_a - matchup.quality_b + JUDGE_LENGTH_BIAS * longer + rng.gauss(0, 0.9)
        rows.append(matchup.row | labels | {"winner": "tie" if abs(perceived) < 0.4 else "a" if perceived > 0 else "b"})
    return rows


def event_rows(project: Project) -> list[dict[str, Any]]:
    """Return six weeks of thumbs on a coding agent. Halfway, its testing improves and its git work gets worse."""
    rng, rows = random.Random(0), []
    for number in range(EVENTS):
        (rates, tasks, faults), model = rng.choice(TOPICS), rng.choice(MODELS)
        task, up = rng.choice(tasks), rng.random() < rates[2 * number // EVENTS] + SKILLS[model]
        rows.append(
            {
                "id": f"simulated-{number}",
                "timestamp": (project.created - timedelta(days=DAYS * (1 - number / EVENTS))).isoformat(),
                "signal": "up" if up else "down",
                "model": model,
                "context": task,
                "whatWentWrong": None if up else rng.choice(faults),
                "intensity": rng.randint(1, 5),
                "tags": ["simulated"],
            }
        )
    return rows


def _reply(entry: dict[str, Any]) -> Any:
    return {"content": entry["text"], "tool_calls": entry["tool_calls"]} if "tool_calls" in entry else entry["text"]


def _vote(matchup: Matchup, habit: str, rng: random.Random) -> dict[str, Any]:
    left = rng.choice("ab")
    perceived = 0.8 * (matchup.quality_a - matchup.quality_b) + rng.gauss(0, 0.7)
    preference, seconds = max(-3, min(3, round(perceived))), rng.lognormvariate(3.2, 0.45)
    confidence = min(1, max(0, rng.gauss(0.45 + 0.17 * abs(preference), 0.1)))
    if habit == "random":
        preference, confidence = rng.randint(-3, 3), rng.random()
    elif habit == "always-left":
        preference, confidence, seconds = 3 if left == "a" else -3, 1, rng.uniform(0.6, 1.6)
    elif habit == "inverted":
        preference = -preference
    both_bad = habit == "honest" and matchup.quality_a + matchup.quality_b <= 1 and rng.random() < 0.6
    answer = {"winner": "both_bad"} if both_bad else {"preference": preference}
    return {**answer, "shown_left": left, "confidence": round(confidence, 2), "seconds": round(seconds, 1)}
