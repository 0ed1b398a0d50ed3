"""A simulated crowd with one annotator of each bad kind."""

import numpy as np

from learning.stats.votes import Votes

BAD = ("random", "always_left", "always_right", "always_tie", "inverted")
MODELS = 6


def simulated_votes(seed=0, honest=8, bad=BAD, comparisons=200, each=120):
    """Besides BAD there are `fan` (of the worst model) and `wordy`."""
    random = np.random.default_rng(seed)
    a, b = np.array([random.choice(MODELS, 2, replace=False) for _ in range(comparisons)]).T
    lead, lengths = 0.6 * (b - a) + random.normal(0, 1.5, comparisons), random.uniform(50, 900, 2 * comparisons)
    names = (*(f"honest-{number}" for number in range(honest)), *bad)
    columns = []
    for who, name in enumerate(names):
        seen, flipped = random.choice(comparisons, each, replace=False), random.integers(2, size=each)
        felt = lead[seen] + random.normal(0, 1, each)
        fair, left = np.sign(felt) * (np.abs(felt) > 0.5), 1 - 2 * flipped
        side = {
            "random": random.integers(-1, 2, each),
            "always_left": left,
            "always_right": -left,
            "always_tie": 0 * left,
            "inverted": -fair,
            "fan": np.select([a[seen] == MODELS - 1, b[seen] == MODELS - 1], [1, -1], fair),
            "wordy": np.sign(lengths[2 * seen] - lengths[2 * seen + 1]),
        }.get(name, fair)
        columns.append([3 * side, seen, np.full(each, who), flipped])
    preference, seen, annotator, flipped = np.concatenate(columns, axis=1).astype(int)
    places = {"comparison": seen, "prompt": seen, "response_a": 2 * seen, "response_b": 2 * seen + 1}
    models = tuple(f"model-{number}" for number in range(MODELS))
    who = {"annotator": annotator, "annotators": names, "flipped": flipped}
    places |= {"length_a": lengths[2 * seen], "length_b": lengths[2 * seen + 1]}
    return Votes.of(preference, model_a=a[seen], model_b=b[seen], models=models, **places, **who)


def as_rows(votes):
    """The same votes as rows to import."""
    return [
        {
            "prompt": f"Question {votes.prompt[i]}?",
            "response_a": f"Answer {votes.response_a[i]}.",
            "response_b": f"Answer {votes.response_b[i]}.",
            "model_a": votes.models[votes.model_a[i]],
            "model_b": votes.models[votes.model_b[i]],
            "preference": int(votes.preference[i]),
            "annotator": votes.annotators[votes.annotator[i]],
            "shown_left": "ab"[votes.flipped[i]],
        }
        for i in range(len(votes))
    ]
