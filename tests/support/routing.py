"""Simulated tasks for the router: the cheap model fails the hard subjects, and the dear one fails none."""

import random

PRICES = {"cheap": {"input": 0.1, "output": 0.3}, "dear": {"input": 3, "output": 12}}
EASY = ("spelling grammar comma", "greeting letter birthday", "title headline caption")
HARD = ("theorem proof lemma", "kernel deadlock mutex")
# Subjects that the first version has not met.
NEW_EASY, NEW_HARD = ("recipe oven flour",), ("tensor manifold curvature",)


def scored(count, easy=EASY, hard=HARD, seed=0, **fields):
    draw, rows = random.Random(seed), []
    for number in range(count):
        subject = draw.choice(easy + hard)
        scores = {"cheap": int(draw.random() < (0.05 if subject in hard else 0.97)), "dear": int(draw.random() < 0.97)}
        rows.append({"task": f"{subject} case {seed}x{number}", "scores": scores, **fields})
    return rows


def fresh(count=200, **fields):
    return scored(count, NEW_EASY, NEW_HARD, seed=1, **fields)


def inverted(count=400):
    return [{**row, "scores": {name: 1 - one for name, one in row["scores"].items()}} for row in scored(count, seed=2)]


def trajectory(name, task, ts="2026-01-01T00:00:00Z", model="cheap", **outcome):
    shared = {"ts": ts, "task_hash": name}
    return [
        {"type": "decision", **shared, "task": task, "complexity": 0.5, "model": model},
        {"type": "outcome", **shared, "quality": 1, **outcome},
    ]
