"""Judge models beside people on public votes, and the speed of generating. Exits 1 on a missed target.

    python benchmarks/judges.py [PART]...

1. Intervals and gain with 10% of the comparisons labelled by people. 2. Settled labels. 3. Generating, with voters.
"""

import gzip
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from harness import Targets, data_folder, show_table

from learning.compare.engine.direct_votes import DirectVotes
from learning.offline.log import open_log
from learning.stats.compare import clustered_interval
from learning.stats.judges.assistance import rank_with_judges
from learning.stats.judges.panel import Panel
from learning.stats.judges.settling import find_rule
from learning.stats.ranking.leaderboard import rank_models
from learning.stats.votes import OMISSION_CODES, Votes
from tiebreak.files.shapes import Hints
from tiebreak.progress import silent

SHARE, TRIALS, SPLITS, AGREEMENT = 0.1, 400, 10, 0.85
# A tenth of one pair's comparisons is too few for judges to be used.
PAIR_SHARE = 0.25
FILES = {
    "Arena": ("arena/human.jsonl.gz", "arena/judges.jsonl.gz"),
    "MT-Bench": ("mtbench/human.jsonl", "mtbench/gpt4_pair.jsonl"),
    "PandaLM": ("pandalm/votes.jsonl.gz", "pandalm/judges.jsonl.gz"),
}
LEAST_GAIN = {"Arena": 1.08, "PandaLM": 1.3}
JUDGES = ("real", "random", "inverted")


def rows_of(name: str) -> list[dict[str, Any]]:
    path = data_folder() / "preferences" / name
    with (gzip.open if name.endswith(".gz") else open)(path, "rt") as lines:
        return list(map(json.loads, lines))


@dataclass(frozen=True)
class Study:
    name: str
    votes: Votes
    by_judge: Any

    @classmethod
    def read(cls, name: str) -> "Study":
        """Read a data set as `rank` does, and keep the comparisons that people have labelled."""
        people, judges = map(rows_of, FILES[name])
        rows = [
            row | {"annotator_kind": kind} for kind, some in (("person", people), ("model", judges)) for row in some
        ]
        study = open_log(rows, Hints(), silent).study
        by_judge = np.append(study.judges, False)[study.votes.annotator]
        kept = np.isin(study.votes.comparison, study.votes.comparison[~by_judge])
        return cls(name, study.votes.take(kept), by_judge[kept])

    def draw(self, seed: int, judge: str = "real", *, share: float = SHARE, anew: bool = False) -> tuple[Votes, Any]:
        """Keep people's votes on a share of the comparisons. With `anew`, first draw the prompts with replacement."""
        random, votes, by_judge = np.random.default_rng(seed), self.votes, self.by_judge
        if anew:
            order = np.argsort(votes.conversation, kind="stable")
            groups = np.split(order, np.flatnonzero(np.diff(votes.conversation[order])) + 1)
            drawn = [groups[at] for at in random.integers(len(groups), size=len(groups))]
            rows, copy = np.concatenate(drawn), np.repeat(np.arange(len(drawn)), list(map(len, drawn)))
            comparison = np.unique(copy * len(votes) + votes.comparison[rows], return_inverse=True)[1]
            votes = replace(votes.take(rows), comparison=comparison, prompt=copy, joined_prompt=None)
            by_judge = by_judge[rows]
        comparisons = np.unique(votes.comparison)
        labelled = np.isin(votes.comparison, random.permutation(comparisons)[: round(share * len(comparisons))])
        said = {"real": votes.preference, "inverted": -votes.preference, "random": random.choice([-3, 3], len(votes))}
        votes = replace(votes, preference=np.where(by_judge, said[judge], votes.preference).astype(np.int8))
        return votes.take(labelled | by_judge), by_judge[labelled | by_judge]


def omissions(by_judge: Any) -> Any:
    return (by_judge * OMISSION_CODES["judge"]).astype(np.int8)


def scores(board: Any, names: list[str]) -> Any:
    found = {one["name"]: (one["score"], one["low"], one["high"]) for one in board["models"]}
    return np.array([found.get(name, (np.nan,) * 3) for name in names])


def ranking_trials(study: Study, judge: str, anew: bool) -> dict[str, Any]:
    """Return (trials, models, 3) for each method, and the scores that all people's votes give."""
    whole = rank_models(study.votes.take(~study.by_judge), plain=True)
    names = [one["name"] for one in whole["models"]]
    found: dict[str, list[Any]] = {"people": [], "with judges": [], "pooled": []}
    for seed in range(TRIALS):
        votes, by_judge = study.draw(seed, judge, anew=anew)
        assisted = rank_with_judges(votes, 1.0 * ~by_judge, omissions(by_judge), plain=True, style=None)[1]
        boards = (rank_models(votes.take(~by_judge), plain=True), assisted, rank_models(votes, plain=True))
        for trials, board in zip(found.values(), boards, strict=True):
            trials.append(scores(board, names))
    return {"truth": scores(whole, names)[:, 0], **{name: np.array(trials) for name, trials in found.items()}}


def win_rate_trials(study: Study, judge: str, anew: bool) -> dict[str, Any]:
    """Do the same for `compare`, on the two models that met most often."""
    votes = study.votes
    pairs = np.sort([votes.model_a, votes.model_b], axis=0)
    distinct, counts = np.unique(pairs, axis=1, return_counts=True)
    a, b = distinct[:, counts.argmax()]
    theirs = (pairs[0] == a) & (pairs[1] == b)
    facing = replace(votes, preference=np.where(votes.model_a == a, votes.preference, -votes.preference))
    pair = Study(study.name, facing.take(theirs), study.by_judge[theirs])
    found: dict[str, list[Any]] = {"people": [], "with judges": [], "pooled": []}
    for seed in range(TRIALS):
        votes, by_judge = pair.draw(seed, judge, share=PAIR_SHARE, anew=anew)
        unused: Any = dict.fromkeys(("judges", "everyone", "has_categories", "slicer", "read"))
        direct = DirectVotes(np.arange(len(votes)), votes, 1.0 * ~by_judge, omissions(by_judge), ~by_judge, **unused)
        ways = (direct, replace(direct, assisted=True), replace(direct, weight=np.ones(len(votes))))
        for trials, way in zip(found.values(), ways, strict=True):
            trials.append([tuple(vars(clustered_interval(way.sample())).values())])
    truth = pair.votes.hard_labels()[~pair.by_judge].mean()
    return {"truth": truth, **{name: np.array(trials) for name, trials in found.items()}}


def coverage(trials: dict[str, Any], method: str) -> float:
    _, low, high = np.moveaxis(trials[method], -1, 0)
    return float(np.mean((low <= trials["truth"]) & (trials["truth"] <= high)))


def gain(trials: dict[str, Any]) -> float:
    """Return the mean squared error of people alone over that with judges."""
    alone, helped = (np.nanmean((trials[name][..., 0] - trials["truth"]) ** 2) for name in ("people", "with judges"))
    return float(alone / helped)


def intervals(studies: list[Study], targets: Targets) -> None:
    rows = []
    cases = [(study, "ranking", ranking_trials) for study in studies] + [
        (studies[0], f"win rate at {PAIR_SHARE:.0%}", win_rate_trials)
    ]
    for study, what, trials_of in cases:
        for judge in JUDGES:
            trials, anew = (trials_of(study, judge, anew) for anew in (False, True))
            held = [coverage(one, "with judges") for one in (trials, anew)]
            shares = (coverage(trials, "people"), *held, coverage(trials, "pooled"))
            rows.append([f"{study.name}, {what}", judge, *(f"{one:.1%}" for one in shares), f"{gain(trials):.3f}"])
            name = f"{study.name}, {what}, {judge} judge"
            targets.at_least(f"{name}: coverage", min(held), 0.93)
            is_named = judge == "real" and what == "ranking"
            targets.at_least(f"{name}: gain", gain(trials), LEAST_GAIN.get(study.name, 0.98) if is_named else 0.98)
    columns = ("Data", "Judge", "People alone", "With judges", "With judges, new prompts", "Pooled", "Gain")
    show_table(f"95% intervals that hold all people's answer, with {SHARE:.0%} labelled", columns, rows)


def settled_splits(study: Study, share: float) -> Iterator[tuple[float, float]]:
    """Yield the share of the unlabelled comparisons that is settled, and how many of those agree with people."""
    everything = Panel.of(study.votes, study.votes.hard_labels(), 1.0 * ~study.by_judge, omissions(study.by_judge))
    truth = np.sign((everything.people - 0.5).round(9))
    for seed in range(SPLITS):
        votes, by_judge = study.draw(seed, share=share)
        panel = Panel.of(votes, votes.hard_labels(), 1.0 * ~by_judge, omissions(by_judge))
        hashes = np.random.default_rng(seed).integers(3, size=len(panel))
        rule, open_to = find_rule(votes, panel, hashes, AGREEMENT), ~panel.sampled & (truth != 0)
        if rule is None:
            yield 0, np.nan
        else:
            yield rule.settled[open_to].mean(), (rule.lead * truth > 0)[rule.settled & open_to].mean()


def settling(studies: list[Study], targets: Targets) -> None:
    rows = []
    for study in studies:
        for share in (SHARE, 0.3, 0.5):
            settled, agreement = np.transpose(list(settled_splits(study, share)))
            kept, any_settled = int((~(agreement < AGREEMENT)).sum()), agreement[settled > 0]
            least = f"{any_settled.min():.1%}" if len(any_settled) else "–"
            rows.append([study.name, f"{share:.0%}", len(any_settled), f"{settled.mean():.0%}", least, kept])
            targets.at_least(f"{study.name}, {share:.0%} labelled: splits that keep the promise", kept, 9)
    columns = ("Data", "Labelled", "Splits that settle any", "Settled", "Least agreement", "Promise kept")
    show_table(f"Settling at {AGREEMENT:.0%}, in {SPLITS} splits, without people's ties", columns, rows)


if __name__ == "__main__":
    parts, targets = sys.argv[1:] or ["1", "2", "3"], Targets()
    studies = [Study.read(name) for name in FILES] if {"1", "2"} & {*parts} else []
    if "1" in parts:
        intervals(studies, targets)
    if "2" in parts:
        settling(studies, targets)
    if "3" in parts:
        from judges_speed import generating

        generating(targets)
    targets.finish()
