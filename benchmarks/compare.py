"""Whether `compare` keeps its promises, on simulated studies whose votes cluster by prompt.

A prompt's lead in log-odds is normal about the study's own. Each vote is a tie with a fixed probability, and otherwise
follows the prompt's lead. The studies go through the engine that the command uses, and the last two parts run the
command itself.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import refitting
from harness import Targets, data_folder, show_table
from scipy.optimize import brentq
from scipy.special import expit

from learning.compare.engine.question import MARGIN
from learning.stats import compare
from learning.stats.compare import Sample, clustered_interval, sequential_interval

STUDIES = 2000
# The parts that look many times at each study.
WATCHED_STUDIES = 500
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(60)


@dataclass(frozen=True)
class Design:
    name: str
    # The votes on a prompt. With `uneven` it is their mean, and they follow a geometric distribution.
    votes: int
    spread: float
    ties: float = 0.15
    uneven: bool = False

    def lead_for(self, win_rate: float) -> float:
        def rate(lead: float) -> float:
            return self.ties / 2 + (1 - self.ties) * np.average(expit(lead + self.spread * NODES), weights=NODE_WEIGHTS)

        return float(brentq(lambda lead: rate(lead) - win_rate, -20, 20))

    def draw(self, random: np.random.Generator, lead: float, prompts: int) -> "Study":
        counts = random.geometric(1 / self.votes, prompts) if self.uneven else np.full(prompts, self.votes)
        prompt = np.repeat(np.arange(prompts), counts)
        won = random.random(len(prompt)) < expit(lead + self.spread * random.standard_normal(prompts))[prompt]
        return Study(prompt, np.where(random.random(len(prompt)) < self.ties, 0.5, won))


@dataclass(frozen=True)
class Study:
    prompt: Any
    share: Any

    def sample(self, votes: Any = slice(None)) -> Sample:
        ones = np.ones(len(self.share[votes]), np.int64)
        return Sample.of(self.prompt[votes], self.share[votes], ones * 1.0, ones)

    def first(self, prompts: int) -> Sample:
        return self.sample(slice(np.searchsorted(self.prompt, prompts)))


USUAL = Design("3 votes, sd 1.5", 3, 1.5)
DESIGNS = (USUAL, Design("10 votes, sd 1", 10, 1.0), Design("About 5 votes, uneven, sd 1.5", 5, 1.5, uneven=True))


def coverage(targets: Targets) -> None:
    random, rows, ours = np.random.default_rng(101), [], []
    for design in DESIGNS:
        for prompts in (15, 30, 100, 400):
            held: Counter[str] = Counter()
            for rate in (0.5, 0.65):
                lead = design.lead_for(rate)
                for _ in range(STUDIES):
                    study = design.draw(random, lead, prompts)
                    found, mean = clustered_interval(study.sample()), study.share.mean()
                    held["ours"] += found.low <= rate <= found.high
                    held["binomial"] += abs(mean - rate) <= 1.96 * np.sqrt(mean * (1 - mean) / len(study.share))
            ours.append(held["ours"] / (2 * STUDIES))
            rows.append((design.name, prompts, f"{ours[-1]:.1%}", f"{held['binomial'] / (2 * STUDIES):.1%}"))
    show_table("How often 95% intervals hold", ("Each prompt", "Prompts", "Tiebreak", "Binomial"), rows)
    targets.at_least("The lowest coverage", min(ours), 0.935)
    targets.at_most("The highest coverage", max(ours), 0.97)


def false_alarms(targets: Targets) -> None:
    random, rows = np.random.default_rng(102), []
    for prompts in (15, 80):
        alarms: Counter[str] = Counter()
        for _ in range(STUDIES):
            samples = [USUAL.draw(random, 0, prompts).sample() for _ in range(8)]
            alarms["ours"] += any(map(_has_winner, compare.corrected_intervals(samples, clustered_interval)))
            alarms["other"] += any(_has_winner(clustered_interval(sample)) for sample in samples)
        rows.append(
            (f"An alarm in any of 8 slices of {prompts} prompts", *(alarms[n] / STUDIES for n in ("ours", "other")))
        )
        targets.at_most(rows[-1][0], rows[-1][1], 0.06)

    def after_each_prompt(study: Study) -> Any:
        return (study.first(count) for count in range(1, 501))

    def after_each_vote(study: Study) -> Any:
        # Every prompt gets its first vote before any gets a second, so each is looked at while it is unfinished.
        order = np.argsort(np.arange(len(study.share)) % USUAL.votes, kind="stable")
        return (study.sample(order[:count]) for count in range(1, len(order) + 1))

    for name, prompts, looks in (
        ("each of 500 prompts", 500, after_each_prompt),
        ("each vote, in 3 passes over 150 prompts", 150, after_each_vote),
    ):
        stops: Counter[str] = Counter()
        for _ in range(WATCHED_STUDIES):
            samples = list(looks(USUAL.draw(random, 0, prompts)))
            stops["ours"] += any(map(_rules_out_half, samples))
            stops["other"] += any(_has_winner(clustered_interval(sample)) for sample in samples)
        rows.append((f"A winner, looking after {name}", *(stops[n] / WATCHED_STUDIES for n in ("ours", "other"))))
        targets.at_most(rows[-1][0], rows[-1][1], 0.05)
    cells = [(name, f"{ours:.1%}", f"{other:.1%}") for name, ours, other in rows]
    show_table("Between equal models", ("Studies with", "Tiebreak", "Ordinary intervals"), cells)


def _has_winner(interval: compare.Interval) -> bool:
    return interval.verdict(0) != "undecided"


def _rules_out_half(sample: Sample) -> bool:
    # The sequential interval is the wider, and takes far longer to find.
    return _has_winner(clustered_interval(sample, 0.5)) and _has_winner(sequential_interval(sample))


def hidden_loss(targets: Targets) -> None:
    random, rows = np.random.default_rng(103), []
    for design in (
        USUAL,
        replace(USUAL, name="1 vote", votes=1),
        replace(USUAL, name="1 vote, no ties", votes=1, ties=0),
    ):
        leads, found = [design.lead_for(rate) for rate in (0.3, 0.7, 0.7, 0.7, 0.7)], 0
        for _ in range(STUDIES):
            samples = [design.draw(random, lead, 80).sample() for lead in leads]
            found += compare.corrected_intervals(samples, clustered_interval)[0].verdict(MARGIN) == "worse"
        rows.append((design.name, f"{found / STUDIES:.1%}"))
        targets.at_least(f"A hidden loss is found: {design.name}", found / STUDIES, 0.9)
    show_table(
        "A loss in one slice of five: 30% there and 70% elsewhere, 80 prompts each", ("Each prompt", "Found"), rows
    )


def planning(targets: Targets) -> None:
    """Set `more_prompts` beside the prompts after which an undecided study that goes on first has a verdict."""
    random, rows, everywhere = np.random.default_rng(104), [], []
    for rate, prompts in ((0.5, 60), (0.55, 60), (0.55, 150), (0.6, 30)):
        ratios, settled, lead = [], 0, USUAL.lead_for(rate)
        while len(ratios) < WATCHED_STUDIES:
            study = USUAL.draw(random, lead, 6000)
            if said := compare.more_prompts(study.first(prompts), clustered_interval, MARGIN):
                ratios.append(said / (_decided_at(study, clustered_interval, prompts + 1) - prompts))
                settled += clustered_interval(study.first(prompts + said)).verdict(MARGIN) != "undecided"
        rows.append((f"{rate:.0%}", prompts, f"{np.median(ratios):.2f}", f"{settled / len(ratios):.0%}"))
        everywhere += ratios
    columns = ("True win rate", "Prompts so far", "Median, over what it took", "Decided after that many")
    show_table("more_prompts", columns, rows)
    median = float(np.median(everywhere))
    targets.at_most("The factor by which more_prompts is off, in the median", max(median, 1 / median), 1.5)


def _decided_at(study: Study, method: compare.Method, prompts: int) -> int:
    """Return the size of the first look that gives a verdict. Each look has 5% more prompts than the last."""
    while prompts <= study.prompt[-1] and method(study.first(prompts), compare.ALPHA).verdict(MARGIN) == "undecided":
        prompts += max(prompts // 20, 1)
    return prompts


def stopping(targets: Targets) -> None:
    """The fixed study has 80% power against a win rate of 55%, the least lead that is not the same, or of 60%."""
    random, rows = np.random.default_rng(105), []
    variance = float(np.var(USUAL.draw(random, 0, 200_000).share.reshape(-1, USUAL.votes).mean(axis=1)))
    fixed = [round(variance * (2.8 / lead) ** 2) for lead in (0.05, 0.1)]
    for rate in (0.6, 0.7):
        studies = (USUAL.draw(random, USUAL.lead_for(rate), 3000) for _ in range(WATCHED_STUDIES))
        mean = float(np.mean([_decided_at(study, sequential_interval, 10) for study in studies]))
        rows.append((f"{rate:.0%}", f"{mean:.0f}", *(f"{1 - mean / size:.0%}" for size in fixed)))
    columns = (
        "True win rate",
        "Mean prompts",
        *(f"Saved of {size} (for {rate}%)" for size, rate in zip(fixed, (55, 60), strict=True)),
    )
    show_table("Stopping as soon as the sequential test decides", columns, rows)
    targets.at_least("Votes saved at a win rate of 70%, of a study planned for 60%", 1 - mean / fixed[1], 0.4)


def mt_bench(targets: Targets) -> None:
    file = data_folder() / "preferences" / "mtbench" / "human.jsonl"
    rows, worst = [json.loads(line) for line in file.read_text().splitlines()], 0.0
    with tempfile.TemporaryDirectory() as home:
        _tiebreak(home, "import", "study", str(file))
        for a, b in (pairs := list(combinations(sorted({row["model_a"] for row in rows}), 2))):
            direct = [row for row in rows if {row["model_a"], row["model_b"]} == {a, b}]
            counted = np.mean([row[row["winner"]] == a if row["winner"] in row else 0.5 for row in direct])
            for source in (("study",), ("--file", str(file))):
                found = json.loads(_tiebreak(home, "compare", *source, a, b, "--plain", "--json")[0])
                worst = max(worst, abs(found["win_rate"] - counted))
    targets.at_most(f"MT-Bench: the largest gap to a plain count, in {len(pairs)} pairs", worst, 1e-6)


def speed(targets: Targets) -> None:
    rows = []
    for models in (50, 5):
        with tempfile.TemporaryDirectory() as home:
            subprocess.run([sys.executable, __file__, "--fill", str(models)], env=_environment(home), check=True)
            _tiebreak(home, "fit", "study")
            runs = [_tiebreak(home, "compare", "study", "model-00000000", "model-00000001", "--json") for _ in range(5)]
            start = np.median([_tiebreak(home, "imports", "study")[1] for _ in range(5)])
        seconds = float(np.median([seconds for _, seconds in runs]))
        rows.append((models, f"{json.loads(runs[0][0])['votes']:,}", f"{seconds:.2f}", f"{start:.2f}"))
        targets.at_most(f"CPU seconds of the whole command, among {models} models and 1,000,000 votes", seconds, 2)
    show_table("1,000,000 votes", ("Models", "Direct votes", "CPU s, whole command", "Of which start-up"), rows)


def _environment(home: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "REDIS_URL")}
    return inherited | {"TIEBREAK_HOME": home, "DJANGO_SETTINGS_MODULE": "tiebreak.settings"}


def _tiebreak(home: str, *arguments: str) -> tuple[str, float]:
    """Run a command, and return its output and its CPU seconds."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.check_output([sys.executable, "-m", "tiebreak", *arguments], env=_environment(home), text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return output, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


PARTS: Sequence[Callable[[Targets], None]] = (coverage, false_alarms, hidden_loss, planning, stopping, mt_bench, speed)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=[part.__name__ for part in PARTS])
    parser.add_argument("--fill", type=int, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.fill:
        import django

        django.setup()
        refitting.fill(1_000_000, given.fill)
        sys.exit()
    results = Targets()
    for part in PARTS:
        if not given.only or part.__name__ in given.only:
            part(results)
    results.finish()
