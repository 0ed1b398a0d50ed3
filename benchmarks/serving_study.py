"""A simulated study in mid-course: `python serving_study.py SIZE` fills the database that the environment names.

It has SIZE votes, and as many comparisons of about 2 KB of Markdown, or 4,000 if that is more. No text comes twice.
"""

import random
import sys
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np
from filling import names, store

SLUG = "study"
MODELS, ANNOTATORS, OVERLAP, GOLD = 20, 200, 3, 200
# Enough for one annotator to vote through a benchmark.
LEAST_COMPARISONS = 4000
GUIDELINES = "Prefer the response that is **correct**, then the one that is clearer.\n\n- Length is no merit.\n"


class Writer:
    """Invented text in the shapes that models write: paragraphs, a list, emphasis, and code in one reply of five."""

    def __init__(self, seed: int) -> None:
        self.chance = chance = random.Random(seed)
        words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 8))) for _ in range(3000)]
        # Zipf's law, so that two texts share common words, as a diff of real ones finds.
        often = np.cumsum(1 / np.arange(1, len(words) + 1)).tolist()
        self.sentences = [" ".join(chance.choices(words, cum_weights=often, k=12)).capitalize() for _ in range(50_000)]

    def prompt(self) -> str:
        return "{}. {}, {}?".format(*self.chance.choices(self.sentences, k=3))

    def response(self) -> str:
        lines = self.chance.choices(self.sentences, k=12)
        opening = "{}. {}, {}. {}.\n\n1. **Start:** {}.\n2. **Then:** {}.\n3. **Last:** {}.\n\n".format(*lines[:7])
        if self.chance.random() < 0.2:
            code = f"def mean(values):\n    total = sum(values)  # {lines[7]}\n    return total / len(values)"
            return f"{opening}```python\n{code}\n```\n\n{lines[8]}, `mean`. {lines[9]}. {lines[10]}."
        return "{}{}. {}, {}.\n\n{}. {}.".format(opening, *lines[7:])

    def tasks(self, count: int) -> Iterator[dict[str, str]]:
        for _ in range(count):
            a, b = (f"model-{number:08}" for number in self.chance.sample(range(MODELS), 2))
            texts = {"prompt": self.prompt(), "response_a": self.response(), "response_b": self.response()}
            yield texts | {"model_a": a, "model_b": b}


def fill(size: int) -> None:
    from django.db import connection

    from tiebreak.db.schema import ensure_database
    from tiebreak.projects.configuration import configure, find_or_create_project

    ensure_database(migrate_shared=True)
    project = find_or_create_project(SLUG)
    if project.guidelines:
        return
    print(f"Storing {size:,} votes and their comparisons", file=sys.stderr)
    configure(project, {"overlap": OVERLAP}, actor="benchmark")
    draw = np.random.default_rng(0)
    gap = _store_comparisons(project, max(size, LEAST_COMPARISONS), size, draw)
    _store_votes(project, gap[:size], draw)
    if connection.vendor == "postgresql":
        # What autovacuum would have done while the study grew.
        connection.cursor().execute("VACUUM ANALYZE")
    project.guidelines = GUIDELINES
    project.save(update_fields=["guidelines"])


def _store_comparisons(project: Any, size: int, votes: int, draw: Any) -> Any:
    """Returns how much better A is in each. The last few are gold."""
    from annotations.models import Comparison, Gold, Prompt, Response

    own, rows, writer = {"project": project}, np.arange(size), Writer(0)
    first = draw.integers(MODELS, size=size)
    model = np.column_stack([first, (first + draw.integers(1, MODELS, size=size)) % MODELS]).ravel()
    strength = draw.normal(size=MODELS)[model] + draw.normal(size=2 * size)
    gap, gold = strength[::2] - strength[1::2], rows[-GOLD:]
    categories = names("category-", draw.integers(10, size=size))
    store(Prompt, own, key=names("p", rows), category=categories, text=(writer.prompt() for _ in rows))
    store(
        Response,
        own | {"length": 850},
        key=names("r", np.arange(2 * size)),
        prompt=np.repeat(rows + 1, 2),
        model=names("model-", model),
        text_hash=draw.integers(2**62, size=2 * size),
        text=(writer.response() for _ in model),
    )
    store(
        Comparison,
        own,
        key=(f"{number:032x}"[::-1] for number in draw.integers(2**63, size=size).tolist()),
        prompt=rows + 1,
        response_a=2 * rows + 1,
        response_b=2 * rows + 2,
        wanted=np.where(rows < gold[0], OVERLAP, 0),
        votes=np.bincount(rows[:votes] // OVERLAP, minlength=size),
        priority=-draw.random(size),
    )
    store(Gold, own, comparison=gold + 1, direction=np.sign(gap[gold]).astype(int))
    return gap


def _store_votes(project: Any, gap: Any, draw: Any) -> None:
    """Over the last four weeks, each with its assignment and answer."""
    from annotations.models import Annotator, Answer, Assignment, Judgment

    size, own = len(gap), {"project": project}
    rows = np.arange(size)
    on = rows // OVERLAP
    who = (draw.integers(ANNOTATORS, size=size)[on] + 7 * (rows % OVERLAP)) % ANNOTATORS
    when = [project.created - timedelta(weeks=4 * (1 - row / size)) for row in range(size)]
    both = {"comparison": on + 1, "annotator": who + 1, "flipped": draw.random(size) < 0.5}
    store(Annotator, own, name=names("simulated-", np.arange(ANNOTATORS)))
    store(Assignment, {"state": "voted"}, **both, served=when, expires=when, closed=when)
    store(Answer, {}, assignment=rows + 1)
    store(
        Judgment,
        own,
        **both,
        key=names("j", rows),
        answer=rows + 1,
        preference=(gap[on] + draw.logistic(size=size)).round().clip(-3, 3).astype(int),
        seconds=draw.lognormal(3, 0.5, size),
        time=when,
    )


if __name__ == "__main__":
    import django

    django.setup()
    fill(int(sys.argv[1]))
