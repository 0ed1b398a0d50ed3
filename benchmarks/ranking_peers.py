"""Each library's ranking of a log, as {name: (score, low, high)} in centred log-odds.

As a script: `ranking_peers.py LIBRARY` ranks the many-items log under a memory limit and prints what it cost.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import peak_megabytes
from ranking_data import Log, simulate

Scores = dict[str, tuple[float, ...]]
Run = Callable[[], Scores]

MANY_ITEMS, THEIR_VOTES = 50_000, 500_000
# One table of all pairs of those items takes 20 GB. The limit refuses it before any memory is touched.
ADDRESS_SPACE = 12 * 2**30

EVALICA_SCRIPT = """
import sys, evalica, pandas
votes = pandas.read_csv(sys.argv[1])
winners = votes.winner.map({"model_a": evalica.Winner.X, "model_b": evalica.Winner.Y, "tie": evalica.Winner.Draw})
print(evalica.bradley_terry(votes.model_a, votes.model_b, winners).scores)
"""

# Each function imports its library and prepares what may be prepared, and returns the part to be timed.


def tiebreak(log: Log, **columns: Any) -> Run:
    from learning import rank

    def run() -> Scores:
        board = rank(**log.columns(), **columns, plain=True)
        return {model["name"]: (model["score"], model["low"], model["high"]) for model in board["models"]}

    return run


def evalica(log: Log, weights: list[int] | None = None) -> Run:
    from evalica import Winner, bradley_terry

    known = {"model_a": Winner.X, "model_b": Winner.Y, "tie": Winner.Draw}
    winners = [known.get(winner, Winner.Draw) for winner in log.winner]

    def run() -> Scores:
        scores = np.log(bradley_terry(log.model_a, log.model_b, winners, weights=weights).scores)
        return {name: (score,) for name, score in (scores - scores.mean()).items()}

    return run


def choix(log: Log) -> Run:
    """It knows no ties, so they are dropped."""
    from choix import ilsr_pairwise

    places = {name: place for place, name in enumerate(sorted({*log.model_a, *log.model_b}))}

    def run() -> Scores:
        votes = zip(log.model_a, log.model_b, log.winner, strict=True)
        wins = [
            (places[a], places[b])[:: 1 if winner == "model_a" else -1] for a, b, winner in votes if winner != "tie"
        ]
        scores = ilsr_pairwise(len(places), wins, alpha=1e-4)
        return {name: (scores[place],) for name, place in places.items()}

    return run


def arena_rank(log: Log, intervals: bool = True, solved: Scores | None = None) -> Run:
    """Given the `solved` scores, it computes only the intervals."""
    import pandas
    from arena_rank.models.bradley_terry import BradleyTerry
    from arena_rank.utils.data_utils import PairDataset

    def run() -> Scores:
        frame = pandas.DataFrame({"model_a": log.model_a, "model_b": log.model_b, "winner": log.winner})
        pairs = PairDataset.from_pandas(frame)
        model = BradleyTerry(pairs.n_competitors, scale=1, base=np.e, init_rating=0)
        if solved:
            model.params, model.fitted = {"ratings": np.array([solved[name][0] for name in pairs.competitors])}, True
        if intervals:
            fitted = model.compute_ratings_and_cis(pairs)
            table = np.array([fitted[key] for key in ("ratings", "rating_lower", "rating_upper")])
        else:
            model.fit(pairs)
            table = np.array([model.params["ratings"]])
        return dict(zip(pairs.competitors, map(tuple, (table - table[0].mean()).T.tolist()), strict=True))

    return run


def arena_rank_intervals(log: Log) -> Run:
    """Its solver compiles anew for every fit, which takes seconds, so evalica finds the same optimum for it."""
    return arena_rank(log, solved=evalica(log)())


def timed(run: Run) -> tuple[float, Scores]:
    start = time.process_time()
    scores = run()
    return time.process_time() - start, scores


def rank_many_items(library: str) -> dict[str, float]:
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    truth = np.random.default_rng(4).normal(size=MANY_ITEMS)
    libraries: dict[str, Callable[[Log], Run]] = {
        "tiebreak": tiebreak,
        "evalica": evalica,
        "choix": choix,
        "arena-rank": lambda log: arena_rank(log, intervals=False),
    }
    seconds, scores = timed(libraries[library](simulate(truth, THEIR_VOTES, seed=4)))
    pairs = [(figures[0], truth[int(name.removeprefix("model-"))]) for name, figures in scores.items()]
    return {"seconds": seconds, "megabytes": peak_megabytes(), "correlation": np.corrcoef(np.array(pairs).T)[0, 1]}


if __name__ == "__main__":
    print(json.dumps(rank_many_items(sys.argv[1])))
