"""Thompson sampling beside mabwiser's, and how training scales: python benchmarks/feedback.py [regret] [scale] [window]

`window` is the search that chose mabwiser's sliding window, and runs only when it is named.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial

import numpy as np
from harness import Targets, show_table

from learning.stats.feedback import DAY, Decay, beta_parameters, thompson
from learning.stats.votes import Bools, Floats, Ints

SEEDS, DAYS, CHOICES_A_DAY = 50, 120, 50
CHOICES = DAYS * CHOICES_A_DAY
# Both sides learn after this many choices, as a server's job takes thumbs in batches.
BATCH = 10
RATES, RATES_AFTER = (0.8, 0.7, 0.6, 0.5, 0.4), (0.3, 0.7, 0.6, 0.5, 0.4)
STEADY, TURNING = np.tile(RATES, (CHOICES, 1)), np.repeat([RATES, RATES_AFTER], CHOICES // 2, axis=0)
# mabwiser has no decay, so it forgets by fitting its last WINDOW choices. That is the best of WINDOWS on other seeds.
WINDOW, WINDOWS, TUNING_SEEDS = 1000, (250, 500, 750, 1000, 1500, 2000), range(1000, 1020)
TIMES = np.arange(CHOICES) * DAY / CHOICES_A_DAY
SIZES = (100_000, 1_000_000)
TASKS = (
    "rename the helper",
    "rebase the branch",
    "add tests for the bug",
    "review the PR",
    "say hello",
    "find the key",
)

# From the models picked so far and their thumbs, to the next batch of picks.
Picker = Callable[[Ints, Bools], list[int]]


def ours(decay: Decay, seed: int) -> Picker:
    chance = np.random.default_rng([seed, 1])

    def pick(models: Ints, up: Bools) -> list[int]:
        alpha, beta = beta_parameters(up, decay.weights(TIMES[len(up)] - TIMES[: len(up)]), models, len(RATES))
        return [thompson(alpha, beta, chance) for _ in range(BATCH)]

    return pick


def peer(window: int | None, seed: int) -> Picker:
    from mabwiser.mab import MAB, LearningPolicy  # type: ignore[import-not-found, import-untyped, unused-ignore]

    bandit = MAB(list(range(len(RATES))), LearningPolicy.ThompsonSampling(), seed=seed)

    def pick(models: Ints, up: Bools) -> list[int]:
        if window:
            bandit.fit(models[-window:], up[-window:].astype(int))
        else:
            bandit.partial_fit(models[-BATCH:], up[-BATCH:].astype(int))
        return list(bandit.predict(np.zeros((BATCH, 1))))

    return pick


def regret(picker: Picker, rates: Floats, seed: int) -> float:
    """Expected thumbs-up lost against always picking the best. A model's nth use has the same luck for both."""
    luck, uses = np.random.default_rng([seed, 0]).random((len(RATES), CHOICES)), [0] * len(RATES)
    models, up = np.zeros(CHOICES, np.int64), np.zeros(CHOICES, bool)
    for start in range(0, CHOICES, BATCH):
        for at, model in enumerate(picker(models[:start], up[:start]), start):
            models[at], up[at] = model, luck[model, uses[model]] < rates[at, model]
            uses[model] += 1
    return float((rates.max(axis=1) - rates[np.arange(CHOICES), models]).sum())


def regrets(sampler: Callable[[int], Picker], rates: Floats, seeds: range) -> Floats:
    return np.array([regret(sampler(seed), rates, seed) for seed in seeds])


def mean_and_error(values: Floats) -> str:
    return f"{values.mean():.1f} ± {values.std(ddof=1) / len(values) ** 0.5:.1f}"


def choose_window(targets: Targets) -> None:
    found = {window: regrets(partial(peer, window), TURNING, TUNING_SEEDS) for window in WINDOWS}
    rows = [(window, mean_and_error(values)) for window, values in found.items()]
    show_table("mabwiser when the best turns bad, on the tuning seeds", ["Window", "Mean regret"], rows)
    least = min(values.mean() for values in found.values())
    targets.at_most(f"Regret with the window of {WINDOW}, over the best window's", found[WINDOW].mean() / least, 1)


def compare_regret(targets: Targets) -> None:
    cases = {
        "Steady, neither forgets": (STEADY, Decay("none"), None, 1.1),
        "The best turns bad, default decay against a window": (TURNING, Decay(), WINDOW, 0.6),
    }
    rows = []
    for name, (rates, decay, window, bound) in cases.items():
        print(f"{name}: {SEEDS} seeds", file=sys.stderr)
        mine = regrets(partial(ours, decay), rates, range(SEEDS))
        theirs = regrets(partial(peer, window), rates, range(SEEDS))
        rows.append((name, mean_and_error(mine), mean_and_error(theirs)))
        targets.at_most(f"{name}: regret over mabwiser's", mine.mean() / theirs.mean(), bound)
    show_table("Mean regret, with its standard error", ["Case", "Tiebreak", "mabwiser"], rows)


def training_seconds(size: int) -> tuple[float, float]:
    """CPU time of `--train` and of `--incremental`, on a new project of `size` events over 120 days."""
    from django.utils import timezone

    from learning.feedback.jobs import train, update
    from learning.feedback.keywords import sorter_of
    from learning.feedback.models import Event
    from tiebreak.chat import to_json
    from tiebreak.db import bulk
    from tiebreak.projects.configuration import find_or_create_project

    project, chance, now = find_or_create_project(f"events-{size}"), np.random.default_rng(0), timezone.now()
    sorter, models = sorter_of(project), chance.integers(len(RATES), size=size)
    signals = np.where(chance.random(size) < np.take(RATES, models), 1, -1)
    tasks = [(task, to_json(sorter.sort("", [task]))) for task in TASKS]
    drawn = (signals, models, chance.integers(len(TASKS), size=size), chance.random(size) * DAYS)
    rows = (
        (f"{at:032x}", now - timedelta(days=age), signal, f"model-{model}", *tasks[task])
        for at, (signal, model, task, age) in enumerate(zip(*(column.tolist() for column in drawn), strict=True))
    )
    for chunk in bulk.chunks(rows, 50_000):
        with bulk.short_write():
            columns = ("key", "time", "signal", "model", "context", "categories")
            bulk.insert(Event, columns, chunk, project=project, sorted_by=sorter.digest)
    started = time.process_time()
    train(project, sort_again=True)
    trained = time.process_time()
    update(project)
    return trained - started, time.process_time() - trained


def compare_sizes(targets: Targets) -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("DATABASE_URL", None)
        os.environ.update(TIEBREAK_HOME=home, DJANGO_SETTINGS_MODULE="tiebreak.settings")
        import django

        django.setup()
        from tiebreak.db.schema import ensure_database

        ensure_database()
        # Loading torch would otherwise be charged to the smaller run, and flatter the ratio.
        training_seconds(1000)
        small, large = map(training_seconds, SIZES)
    rows = [(f"{size:,}", *(f"{one:.2f}" for one in times)) for size, times in zip(SIZES, (small, large), strict=True)]
    show_table("CPU seconds, SQLite", ["Events", "--train", "--incremental"], rows)
    targets.at_most("Training on 1,000,000 events over 100,000", large[0] / small[0], 12)


if __name__ == "__main__":
    results = Targets()
    parts = {"regret": compare_regret, "scale": compare_sizes, "window": choose_window}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for part in sys.argv[1:] or ["regret", "scale"]:
        parts[part](results)
    results.finish()
