"""Simulated tasks for the router's engine: `small` can do the easy ones, and `large` nearly all."""

from dataclasses import replace

import numpy as np

from routing.router.engine import Rows

PRICES = {"large": {"input": 10, "output": 30}, "small": {"input": 1, "output": 3}}


def world(count, seed=0, *, reference=0, topics=4):
    """Even topics are easy. The first `reference` rows are trusted."""
    random = np.random.default_rng(seed)
    topic = random.integers(topics, size=count)
    vectors = np.eye(8)[topic] + random.normal(0, 0.1, (count, 8))
    passed = random.random((count, 2)) < np.column_stack([np.full(count, 0.9), np.where(topic % 2, 0.2, 0.9)])
    scores = [{"large": float(large), "small": float(small)} for large, small in passed]
    tasks = [f"Task {seed}-{at}" for at in range(count)]
    return Rows.build(tasks, vectors, scores, categories=list(map(str, topic)), reference=np.arange(count) < reference)


def joined(*parts):
    names = [name for name in vars(parts[0]) if name != "models"]
    return replace(parts[0], **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


def one_score_each(rows, seed=0):
    """Production rows keep the score of one model, drawn at random."""
    kept = np.random.default_rng([seed, 1]).integers(len(rows.models), size=(len(rows), 1)) == np.arange(
        len(rows.models)
    )
    return replace(rows, scores=np.where(kept | rows.reference[:, None], rows.scores, np.nan))
