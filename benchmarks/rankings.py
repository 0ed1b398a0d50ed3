"""Whether a ranking counts as one witness, in simulated studies: python benchmarks/rankings.py [--seed N]"""

import argparse
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from harness import Targets, show_table
from rankings_data import Study, as_independent

from learning.stats.bradley_terry import count_pairs, fit_scores
from learning.stats.compare import Sample, clustered_interval
from learning.stats.ranking.intervals import Z_95
from learning.stats.ranking.leaderboard import fit_ranking
from learning.stats.ranking.strengths import fit_strengths
from learning.stats.trust.assessment import assess
from learning.stats.votes import Votes
from learning.stats.witnesses import pair_shares, task_shares

RUNS, WORTH_RUNS, CROWDS = 400, 2000, 20
STUDIES = {
    "Of 3, 200 prompts": Study(size=3),
    "Of 4, 200 prompts": Study(),
    "Of 8, 200 prompts": Study(size=8),
    "Of 8, models far apart": Study(size=8, top=3),
    "Of 4, Thurstone, with ties": Study(step=2, thurstone=True),
    "Of 8, with ties": Study(size=8, step=3),
    "Of 8, 40 prompts, 3 rankers each": Study(size=8, prompts=40, rankers=3),
    "Of 8, 10 prompts, 20 rankers each": Study(size=8, prompts=10, rankers=20),
    "Of 4, 12 prompts, 20 rankers each": Study(models=4, prompts=12, rankers=20),
    "Of 4, no prompt ids": Study(named_prompts=False),
    "Of 8, no prompt ids": Study(size=8, prompts=100, named_prompts=False),
    "Of 8, from 3 models": Study(size=8, models=3, samples=3, prompts=100),
    "Of 4, beside 3 single votes": Study(prompts=150, voters=3),
    "Of 8, 20 rankings in all": Study(size=8, prompts=20),
    "Of 4, 30 rankings in all": Study(prompts=30),
}
# For each size.
RANKINGS_EACH = {4: (3, 15, 60, 120), 8: (3, 15, 60)}
# Who is who in a crowd of 30. The rest are honest.
RANDOM, KEEPS_ORDER, BY_LENGTH, REVERSES_ONCE, KEEPS_ONCE, HONEST = 0, 1, 2, slice(3, 8), slice(8, 13), slice(13, None)


def scores(votes: Votes, weight: Any = 1.0) -> Any:
    weights = weight * np.ones(len(votes))
    return fit_scores(count_pairs(votes.model_a, votes.model_b, votes.hard_labels(), weights, len(votes.models)))


def win_rates(votes: Votes) -> dict[int, Any]:
    """Return `compare`'s interval for each model against the next, where they met."""
    found = {}
    for model in range(len(votes.models) - 1):
        lower, higher = np.minimum(votes.model_a, votes.model_b), np.maximum(votes.model_a, votes.model_b)
        if len(met := votes.take((lower == model) & (higher == model + 1))):
            share = np.where(met.model_a == model, met.hard_labels(), 1 - met.hard_labels())
            found[model] = clustered_interval(Sample.of(met.prompt, share, np.ones(len(met)), met.count, met.cluster))
    return found


def coverage(study: Study, seed: int) -> list[float]:
    """Return how often the leaderboard's intervals hold, also for independent pairs, and the same of compare's."""
    endless = study.endless()
    truth, rates = dict(zip(endless.models, scores(endless), strict=True)), win_rates(endless)
    held: list[list[bool]] = [[], [], [], []]
    for run in range(RUNS):
        ranked = study.tasks(seed + run).votes()
        for at, votes in enumerate((ranked, as_independent(ranked))):
            held[at] += [one["low"] < truth[one["name"]] < one["high"] for one in fit_ranking(votes).board()["models"]]
            held[at + 2] += [one.low < rates[model].win_rate < one.high for model, one in win_rates(votes).items()]
    return [float(np.mean(one)) for one in held]


def intervals(targets: Targets, seed: int) -> None:
    found = {name: coverage(study, seed) for name, study in STUDIES.items()}
    show_table(
        f"How often 95% intervals hold, in {RUNS} studies each",
        ["Rankings", "Leaderboard", "as independent pairs", "compare", "as independent pairs"],
        [(name, *(f"{share:.1%}" for share in shares)) for name, shares in found.items()],
    )
    for at, what in ((0, "Leaderboard"), (2, "compare")):
        targets.at_least(f"{what}: lowest coverage", min(one[at] for one in found.values()), 0.93)
        targets.at_most(f"{what}: highest coverage", max(one[at] for one in found.values()), 0.97)


def response_strengths(targets: Targets, seed: int) -> None:
    """Responses drawn from the prior, and one ranking of eight on each prompt."""
    study = Study(size=8, prompts=2000, top=0, prompt_sd=0, response_sd=1)
    tasks = study.tasks(seed)
    votes, truth = tasks.votes(), np.zeros(tasks.response.size)
    truth[tasks.response] = tasks.merit
    a, b = (8 * np.arange(study.prompts) + np.array(list(combinations(range(8), 2))).T[..., None]).reshape(2, -1)
    held = []
    for weight in (pair_shares(votes), np.ones(len(votes))):
        pairs = count_pairs(votes.response_a, votes.response_b, votes.hard_labels(), weight, len(truth))
        fit = fit_strengths(pairs, np.zeros(len(truth)))
        error = fit.strength - truth
        held.append(np.mean(np.abs(error[a] - error[b]) < Z_95 * np.sqrt(fit.difference_variance(a, b))))
    print(f"Gaps between two responses' strengths: {held[0]:.1%} hold, and {held[1]:.1%} as independent pairs.")
    targets.at_least("Responses' strengths: coverage", held[0], 0.93)
    targets.at_most("Responses' strengths: coverage", held[0], 0.97)


def variance(study: Study, seed: int, weigh: Any = pair_shares) -> float:
    runs = (study.tasks(seed + run).votes() for run in range(WORTH_RUNS))
    return float(np.var([scores(votes, weigh(votes)) for votes in runs], axis=0).mean())


def worth(targets: Targets, seed: int) -> None:
    """How many single votes, each on a prompt of its own, would measure the scores as well as one ranking does."""
    study = Study(prompts=400, people=1)
    single = 3 * variance(replace(study, size=2, prompts=1200), seed)
    found = {size: single / variance(replace(study, size=size), seed) for size in (3, 4, 8)}
    show_table(
        "The single votes that one ranking is worth",
        ["Responses", "Pairs", "Counted as", "Measured"],
        [(k, k * (k - 1) // 2, f"{1.5 * k * (k - 1) / (k + 1):.2f}", f"{votes:.2f}") for k, votes in found.items()],
    )
    targets.at_most("A ranking of four: measured worth against 3.6, relative gap", abs(found[4] / 3.6 - 1), 0.1)

    def error(weigh: Any) -> float:
        errors = []
        for run in range(WORTH_RUNS // 2):
            tasks = Study(size=8, prompts=440, people=1).tasks(seed + run)
            votes = replace(tasks, is_ranking=np.arange(440) < 40).votes()
            errors.append(scores(votes, weigh(votes)))
        return float(np.var(errors, axis=0).mean())

    ours, whole, one = (error(weigh) for weigh in (pair_shares, lambda _: 1.0, task_shares))
    print(f"40 rankings of 8 beside 400 votes: the variance is {whole / ours:.2f} times ours with each pair as a vote,")
    print(f"and {one / ours:.2f} times with each ranking as a vote.")
    targets.at_least("Mixed study: variance at the better other weight, over ours", min(whole, one) / ours, 1)


def distrusted(size: int, tasks_each: int, seed: int) -> Any:
    """Return (2, crowds, people): who weighs under a half, with rankings and with their pairs as separate votes."""
    found = []
    for run in range(CROWDS):
        tasks = Study(size=size, prompts=10 * tasks_each, rankers=3, step=0.5).tasks(seed + run)
        who, seen, people = tasks.annotator, tasks.seen.copy(), np.arange(tasks.study.people)
        first, as_shown = np.array([np.argmax(who == one) for one in people]), -np.arange(size)
        seen[who == RANDOM] = np.random.default_rng([seed, run]).random(seen.shape)[who == RANDOM]
        seen[who == KEEPS_ORDER], seen[who == BY_LENGTH] = as_shown, tasks.length[who == BY_LENGTH]
        seen[first[REVERSES_ONCE]] *= -1
        seen[first[KEEPS_ONCE]] = as_shown
        votes = replace(tasks, seen=seen).votes()
        found.append([assess(one).weight < 0.5 for one in (votes, as_independent(votes, prompts=True))])
    return np.swapaxes(found, 0, 1)


def trust(targets: Targets, seed: int) -> None:
    kinds = {
        "Honest": HONEST,
        "Reverses one": REVERSES_ONCE,
        "Leaves one as shown": KEEPS_ONCE,
        "Random": RANDOM,
        "Keeps the order": KEEPS_ORDER,
        "By length": BY_LENGTH,
    }
    found = {(size, each): distrusted(size, each, seed) for size, amounts in RANKINGS_EACH.items() for each in amounts}
    show_table(
        f"Distrusted, in {CROWDS} crowds of 30 each; in brackets, with the pairs as separate votes",
        ["Rankings each", *kinds],
        [
            (f"{each} of {size}", *(f"{ours[:, at].mean():.0%} ({pairs[:, at].mean():.0%})" for at in kinds.values()))
            for (size, each), (ours, pairs) in found.items()
        ],
    )
    for name, at in kinds.items():
        if isinstance(at, slice):
            targets.at_most(f"{name}: distrusted, at worst", max(one[0][:, at].mean() for one in found.values()), 0.03)
        else:
            caught = min(found[size, 60][0][:, at].mean() for size in RANKINGS_EACH)
            targets.at_least(f"{name}: caught after 60 rankings", caught, 0.9)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=100_000)
    first_seed, results = parser.parse_args().seed, Targets()
    for part in (intervals, response_strengths, worth, trust):
        part(results, first_seed)
    results.finish()
