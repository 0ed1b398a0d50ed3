"""The reward model on real votes, in five folds by prompt, beside the longer response and a linear probe.

    python benchmarks/reward.py [--data pandalm|llmfao] [--seeds 5] [--curriculum] [--vectors FILE.npz]

Within a fold it trains as the job does, so a fifth of the training prompts is held out and goes unused.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import django
import numpy as np
from harness import Targets, data_folder, show_table
from sklearn.linear_model import LogisticRegression

from learning.encoder.encoders import DEFAULT, load_encoder, pin
from learning.reward.network import scoring
from learning.reward.network.scoring import STYLES, extract_features, measure
from learning.reward.network.training import Hyperparameters, folds_of, train
from tiebreak.files.readers import Source, file_rows

MODEL, LONGER = "Reward model", "The longer one wins"


def read_examples(path):
    """The product's reader needs Django's models, though no database."""
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(TIEBREAK_HOME=home, DJANGO_SETTINGS_MODULE="tiebreak.settings")
        django.setup()
        from learning.reward.dataset import examples_of, parse_vote

        return examples_of(file_rows(Source(path, path.name), parse_vote))


def read_inputs(replies, kept):
    """Encodes once; `kept` saves that on later runs."""
    if kept and kept.exists():
        return np.load(kept)["inputs"]
    inputs = extract_features(replies, load_encoder(pin(DEFAULT)).encode, pin(DEFAULT))
    if kept:
        np.savez(kept, inputs=inputs)
    return inputs


def probe(inputs, examples):
    """Logistic regression on the differences, with scikit-learn's default penalty, on all the training prompts."""
    sided = examples.take(examples.decisive)
    leads, won = inputs[sided.a] - inputs[sided.b], sided.label > 0.5
    return inputs @ LogisticRegression(fit_intercept=False, max_iter=1000).fit(leads, won).coef_[0]


def cross_validate(inputs, examples, seed, curriculum):
    """Each method's figures, over the leads that it gave prompts which it had not seen."""
    size = (inputs.shape[1] - len(STYLES)) // 2
    with_length = inputs[:, [*range(size), 2 * size + STYLES.index("length")]]
    fold, leads = folds_of(examples.prompt, seed), {}
    for number in range(fold.max() + 1):
        known, test = examples.take(fold != number), fold == number
        trained = train(inputs, known.take(~known.held_out()), Hyperparameters(seed=seed, curriculum=curriculum))
        scores = {
            MODEL: scoring.score(trained.arrays, inputs),
            "Linear probe: vector": probe(inputs[:, :size], known),
            "Linear probe: vector and length": probe(with_length, known),
            "Linear probe: all the model's inputs": probe(scoring.scaled(trained.arrays, inputs), known),
        }
        for name, values in scores.items():
            leads.setdefault(name, np.zeros(len(examples)))[test] = examples.logits(values)[test]
    return {name: measure(examples, values) for name, values in leads.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=["pandalm", "llmfao"], default="pandalm")
    parser.add_argument("--seeds", type=int, default=5, help="Each deals other folds and starting weights.")
    parser.add_argument("--curriculum", action="store_true")
    parser.add_argument("--vectors", type=Path, help="A .npz file that keeps this data set's vectors between runs.")
    given = parser.parse_args()
    examples = read_examples(data_folder() / "preferences" / given.data / "votes.jsonl.gz")
    inputs, started = read_inputs(examples.replies, given.vectors), time.process_time()
    runs = [cross_validate(inputs, examples, seed, given.curriculum) for seed in range(given.seeds)]
    table, first = [], runs[0][MODEL]
    for name in runs[0]:
        right, loss = (np.array([run[name][figure] for run in runs]) for figure in ("accuracy", "log_loss"))
        table.append([name, f"{right.mean():.1%}", f"{right.min():.1%} to {right.max():.1%}", f"{loss.mean():.3f}"])
    table.append([LONGER, f"{first['longer_wins']:.1%}", "", ""])
    title = "{data}: {decisive:,} decisive of {comparisons:,} comparisons, {prompts} prompts"
    show_table(title.format(data=given.data, **first), ["Method", "Accuracy", "Over the seeds", "Log loss"], table)
    print(f"CPU seconds per fold, probes included: {(time.process_time() - started) / given.seeds / 5:.1f}")
    targets, accuracy = Targets(), np.mean([run[MODEL]["accuracy"] for run in runs])
    if given.data == "pandalm":
        targets.at_least("Accuracy on decisive majorities", accuracy, 0.72)
        targets.finish()


if __name__ == "__main__":
    main()
