"""The controller on unseen tools, beside BM25 and MiniLM cosine; and what training costs in time and memory.

    python benchmarks/controller.py [--only accuracy|sources|memory]

`sources` reads training rows only, and is the part to tune on. `accuracy` scores the test rows.
"""

import argparse
import gzip
import json
import math
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from controller_vectors import TimedVectors
from harness import Targets, data_folder, peak_megabytes, show_table

from routing.controller.conversations.transcripts import samples_of
from routing.controller.engine.dataset import GATE, featurise
from routing.controller.engine.evaluation import evaluate, summarise
from routing.controller.engine.predictions import choose
from routing.controller.engine.samples import NO_TOOL
from routing.controller.engine.text import EmbeddingTable, bucket, read_request, read_tool, tool_sentence
from routing.controller.engine.training import Plan, train

HELD_OUT = ("glaive", "reason", "toolalpaca", "apibank")
FIGURES = {
    "accuracy": "Accuracy",
    "no_tool_recall": "No-tool recall",
    "ranking_accuracy": "Ranking",
    "top_5_recall": "In top 5",
    "calibration_error": "Calibration error",
}
MEMORY_ROWS = 660


def read(name):
    """Pairs of a data set's name and a sample."""
    with gzip.open(data_folder() / "conversations" / f"{name}.jsonl.gz") as file:
        for row in map(json.loads, file):
            yield from ((row["meta"]["source"], sample) for sample in samples_of(row))


class Bm25:
    """Okapi BM25 over each tool's different words, with the training tools' document frequencies."""

    def __init__(self, samples):
        self.known = {}
        for sample in samples:
            for tool in sample.tools:
                self.words(tool)
        self.frequency = Counter(word for words in self.known.values() for word in words)
        self.count, self.length = len(self.known), self.frequency.total() / len(self.known)

    def words(self, tool):
        if (key := (tool.name, tool.description, repr(tool.parameters))) not in self.known:
            text = read_tool(tool)
            self.known[key] = Counter(map(bucket, text.encoded_words + text.detail_words))
        return self.known[key]

    def term(self, word, words):
        rarity = math.log(1 + (self.count - self.frequency[word] + 0.5) / (self.frequency[word] + 0.5))
        return rarity * words[word] * 2.5 / (words[word] + 1.5 * (0.25 + 0.75 * words.total() / self.length))

    def __call__(self, samples):
        for sample in samples:
            asked = set(map(bucket, read_request(sample).words))
            yield [sum(self.term(one, words) for one in asked & set(words)) for words in map(self.words, sample.tools)]


def cosines(samples, embed):
    for sample in samples:
        texts = [read_request(sample).query, *map(tool_sentence, sample.tools)]
        vectors = EmbeddingTable(texts, embed).of(texts)
        yield (vectors[1:] @ vectors[0]).tolist()


def thresholded(score, training, testing):
    """A peer's figures, calling its best tool when that passes the threshold most accurate on `training`."""
    best, gain = [], []
    for sample, scores in zip(training, score(training), strict=True):
        if scores:
            best.append(max(scores))
            gain.append((sample.tools[np.argmax(scores)].name in sample.correct) - (NO_TOOL in sample.correct))
    best, gain = np.array(best), np.array(gain)
    threshold = max(np.quantile(best, np.linspace(0, 1, 201)), key=lambda one: gain[best > one].sum())
    answers = (choose(one, [threshold, *scores]) for one, scores in zip(testing, score(testing), strict=True))
    unsure = (replace(answer, confidence=None) for answer in answers)
    return summarise(zip(testing, unsure, strict=True)) | {"calibration_error": None}


def show(title, results):
    rows = [
        [name, *("" if one[key] is None else f"{one[key]:.1%}" for key in FIGURES)] for name, one in results.items()
    ]
    show_table(title, ["", *FIGURES.values()], rows)


def compare(title, controller, training, testing, embed):
    ours = evaluate(controller, testing, embed)
    bm25 = thresholded(Bm25(training), training, testing)
    cosine = thresholded(lambda samples: cosines(samples, embed), training, testing)
    show(f"{title} ({len(testing):,} decisions)", {"Controller": ours, "BM25": bm25, "MiniLM cosine": cosine})
    return ours


def accuracy(targets, folder):
    embed, start = TimedVectors(), time.process_time()
    store = featurise((sample for _, sample in read("train")), embed, folder)
    featurising = time.process_time() - start - embed.spent
    trained = train(store)
    gate = evaluate(trained.controller, store.samples(GATE), embed)
    rest, encoding = time.process_time() - start - embed.spent, embed.cost()
    embed.save()
    print(f"Samples: {store.counts}. Epochs: {len(trained.curve)}. Texts encoded: {len(embed.asked):,}.")
    print(f"CPU seconds: encoding {encoding:.0f}, features {featurising:.0f}, the rest {rest - featurising:.0f}.")
    show("Held-out groups of the training file", {"Controller": gate})
    training, testing = ([sample for _, sample in read(name)] for name in ("train", "test"))
    ours = compare("Test file", trained.controller, training, testing, embed)
    embed.save()
    print(f"The top 5 saves {ours['tool_tokens_saved']:,} of about {ours['tool_tokens']:,} tool tokens on the test")
    print(
        f"file ({ours['tool_tokens_saved_share']:.1%}), and {gate['tool_tokens_saved_share']:.1%} on held-out groups."
    )
    targets.at_least("Accuracy", ours["accuracy"], 0.86)
    targets.at_least("No-tool recall", ours["no_tool_recall"], 0.8)
    targets.at_most("End to end ÷ encoding", (encoding + rest) / encoding, 2)


def sources(targets, folder):
    embed, pairs = TimedVectors(), list(read("train"))
    training, held = ([one for source, one in pairs if (source in HELD_OUT) == side] for side in (False, True))
    controller = train(featurise(training, embed, folder)).controller
    compare(f"Held-out data sets: {', '.join(HELD_OUT)}", controller, training, held, embed)
    embed.save()


def peak_memory(times, folder):
    """Megabytes, for an epoch on `times` copies of some training rows, each copy in groups of its own."""
    some = [sample for _, sample in islice(read("train"), 0, None, 10)][:MEMORY_ROWS]
    copies = (replace(one, group=f"{copy}/{one.group}") for copy in range(times) for one in some)
    train(featurise(copies, TimedVectors(), folder), Plan(epochs=1))
    return peak_megabytes()


def memory(targets, folder):
    command = [sys.executable, __file__, "--peak-memory"]
    small, large = (float(subprocess.check_output([*command, times])) for times in ("1", "10"))
    print(f"Peak memory: {small:.0f} MB for {MEMORY_ROWS:,} samples, {large:.0f} MB for {10 * MEMORY_ROWS:,}.")
    targets.at_most("Memory at ten times the rows", large / small, 1.2)


def main():
    parts = {part.__name__: part for part in (accuracy, sources, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts)
    parser.add_argument("--peak-memory", type=int, help=argparse.SUPPRESS)
    options, targets = parser.parse_args(), Targets()
    with tempfile.TemporaryDirectory() as folder:
        if options.peak_memory:
            return print(peak_memory(options.peak_memory, Path(folder)))
        for name in options.only or parts:
            parts[name](targets, Path(folder) / name)
    return targets.finish()


if __name__ == "__main__":
    main()
