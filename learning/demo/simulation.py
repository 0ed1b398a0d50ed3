"""The demo's rows: comparisons from the files in `content/`, and seeded votes on them."""

import json
import random
import tomllib
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import combinations
from pathlib import Path
from typing import Any

from annotations.checks.gold import STARTER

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
SITTINGS = 5
SEED = 1
GOLD_EACH = 5
JUDGE = "simulated-judge"
# Like many real judges, it leans towards the longer response.
JUDGE_LENGTH_BIAS = 0.7


@dataclass(frozen=True)
class Matchup:
    row: dict[str, Any]
    # From 0 to 4, as the content files give it.
    quality_a: int
    quality_b: int


def matchups() -> list[Matchup]:
    """Every two models on every prompt. A file's name is the category of its prompts."""
    chance, found = random.Random(SEED), []
    for path in sorted(CONTENT.glob("*.toml")):
        for entry in tomllib.loads(path.read_text(encoding="utf-8"))["prompts"]:
            for models in combinations(MODELS, 2):
                a, b = chance.sample(models, 2)
                row = {"prompt_id": entry["id"], "prompt": entry["prompt"], "category": path.stem}
                row |= {"model_a": a, "response_a": _reply(entry[a]), "model_b": b, "response_b": _reply(entry[b])}
                found.append(Matchup(row, entry[a]["quality"], entry[b]["quality"]))
    return found


def qualities() -> dict[tuple[str, str], int]:
    """Of every response, gold included, by its model and text."""
    found = {("", gold[f"response_{gold['winner']}"]): 4 for gold in gold_rows()}
    for matchup in matchups():
        for side, quality in (("a", matchup.quality_a), ("b", matchup.quality_b)):
            reply = matchup.row[f"response_{side}"]
            found[matchup.row[f"model_{side}"], reply if isinstance(reply, str) else reply["content"]] = quality
    return found


def comparison_rows() -> list[dict[str, Any]]:
    return [matchup.row for matchup in matchups()]


def vote_rows(until: datetime) -> list[dict[str, Any]]:
    """Votes from the two weeks before `until`, oldest first. No comparison gets more than it wants."""
    chance, pool, rows = random.Random(SEED), matchups(), []
    votes: Counter[int] = Counter()
    for name, habit in HABITS.items():
        room = [index for index in range(len(pool)) if votes[index] < OVERLAP]
        for number, index in enumerate(chance.sample(room, VOTES_EACH)):
            if number % (VOTES_EACH // SITTINGS) == 0:
                clock = until - PERIOD * chance.uniform(0.01, 1)
            vote = _vote(pool[index], habit, chance)
            clock += timedelta(seconds=vote["seconds"])
            labels = {"annotator": name, "time": clock.isoformat(), "metadata": {"simulated": True, "habit": habit}}
            rows.append(pool[index].row | vote | labels)
            votes[index] += 1
    return sorted(rows, key=lambda row: row["time"])


def gold_rows() -> list[dict[str, Any]]:
    return [json.loads(line) for line in STARTER.read_text(encoding="utf-8").splitlines()]


def gold_answer_rows(until: datetime) -> list[dict[str, Any]]:
    """Each annotator meets some gold between their votes, and answers it after their habit."""
    chance, votes, rows = random.Random(SEED), vote_rows(until), []
    for name, habit in HABITS.items():
        moments = chance.sample([vote for vote in votes if vote["annotator"] == name], GOLD_EACH)
        for gold, moment in zip(chance.sample(gold_rows(), GOLD_EACH), moments, strict=True):
            texts = {field: gold[field] for field in ("prompt", "response_a", "response_b")}
            matchup = Matchup(texts, *((4, 1) if gold["winner"] == "a" else (1, 4)))
            labels = {field: moment[field] for field in ("annotator", "time", "metadata")}
            rows.append(texts | _vote(matchup, habit, chance) | labels | {"purpose": "gold"})
    return rows


def judge_rows(at: datetime) -> list[dict[str, Any]]:
    """A judge model's verdict on every comparison."""
    chance, rows = random.Random(SEED), []
    labels = {"annotator": JUDGE, "annotator_kind": "model", "time": at.isoformat(), "metadata": {"simulated": True}}
    for matchup in matchups():
        longer = 1 if len(str(matchup.row["response_a"])) > len(str(matchup.row["response_b"])) else -1
        felt = matchup.quality_a - matchup.quality_b + JUDGE_LENGTH_BIAS * longer + chance.gauss(0, 0.9)
        rows.append(matchup.row | labels | {"winner": "tie" if abs(felt) < 0.4 else "a" if felt > 0 else "b"})
    return rows


def _reply(entry: dict[str, Any]) -> Any:
    return {"content": entry["text"], "tool_calls": entry["tool_calls"]} if "tool_calls" in entry else entry["text"]


def _vote(matchup: Matchup, habit: str, chance: random.Random) -> dict[str, Any]:
    left = chance.choice("ab")
    felt = 0.8 * (matchup.quality_a - matchup.quality_b) + chance.gauss(0, 0.7)
    preference, seconds = max(-3, min(3, round(felt))), chance.lognormvariate(3.2, 0.45)
    confidence = min(1, max(0, chance.gauss(0.45 + 0.17 * abs(preference), 0.1)))
    if habit == "random":
        preference, confidence = chance.randint(-3, 3), chance.random()
    elif habit == "always-left":
        preference, confidence, seconds = 3 if left == "a" else -3, 1, chance.uniform(0.6, 1.6)
    elif habit == "inverted":
        preference = -preference
    both_bad = habit == "honest" and matchup.quality_a + matchup.quality_b <= 1 and chance.random() < 0.6
    answer = {"winner": "both_bad"} if both_bad else {"preference": preference}
    return {**answer, "shown_left": left, "confidence": round(confidence, 2), "seconds": round(seconds, 1)}
