"""Works out and words a predictor's figures on labelled samples. Only counts are kept, so any number will do."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from routing.controller.engine.predictions import Prediction, Predictor, SimilarityBaseline
from routing.controller.engine.samples import HEADS, NO_TOOL, Sample, chunked
from routing.controller.engine.text import Embed
from tiebreak.progress import Progress
from tiebreak.text import percent

TOP, BINS, CONFUSIONS = 5, 10, 10
CHARACTERS_PER_TOKEN = 4


class Means:
    def __init__(self) -> None:
        self.totals: defaultdict[str, float] = defaultdict(float)
        self.counts: Counter[str] = Counter()

    def add(self, name: str, value: float) -> None:
        self.totals[name] += value
        self.counts[name] += 1

    def of(self, *names: str) -> dict[str, float | None]:
        return {name: self.totals[name] / self.counts[name] if self.counts[name] else None for name in names}


class Reliability:
    def __init__(self) -> None:
        # For each tenth of confidence: the count, the summed confidence, and the right answers.
        self.sums = np.zeros((BINS, 3))

    def add(self, confidence: float, hit: bool) -> None:
        self.sums[min(int(confidence * BINS), BINS - 1)] += (1, confidence, hit)

    def error(self) -> float | None:
        """Return the expected calibration error: the gap between confidence and accuracy, weighted by bin size."""
        rows, confidence, hits = self.sums.T
        return float(np.abs(confidence - hits).sum() / rows.sum()) if rows.any() else None

    def bins(self) -> list[dict[str, float]]:
        filled = [one for one in self.sums.tolist() if one[0]]
        return [{"rows": int(rows), "confidence": sure / rows, "accuracy": hits / rows} for rows, sure, hits in filled]


def evaluate(predictor: Predictor, samples: Iterable[Sample], embed: Embed) -> dict[str, Any]:
    return summarise(predictor.paired(samples, embed))


def summarise(pairs: Iterable[tuple[Sample, Prediction]]) -> dict[str, Any]:
    """Return the figures as JSON, with None for one that no sample bears on. `by_head` has the answered heads."""
    overall, count, offered, kept = Means(), 0, 0, 0
    sources: defaultdict[str, Means] = defaultdict(Means)
    heads: defaultdict[str, Means] = defaultdict(Means)
    reliability: defaultdict[str, Reliability] = defaultdict(Reliability)
    confusions: Counter[tuple[str, str]] = Counter()
    for sample, prediction in pairs:
        count += 1
        for head in HEADS:
            label, answer = head.read(sample.labels.get(head.name)), prediction.heads[head.name]
            if answer and isinstance(label, float):
                heads[head.name].add("mean_error", abs(float(answer.value) - label))
            elif answer and label is not None:
                heads[head.name].add("accuracy", answer.value == label)
                reliability[head.name].add(answer.confidence or 0, answer.value == label)
        if not sample.correct or prediction.tool is None:
            continue
        hit, top = prediction.tool in sample.correct, [name for name, _ in prediction.top[:TOP]]
        for means in overall, sources[sample.source or "unknown"], heads["tool"]:
            means.add("accuracy", hit)
            if NO_TOOL in sample.correct:
                means.add("no_tool_recall", prediction.tool == NO_TOOL)
            else:
                means.add("ranking_accuracy", not sample.correct.isdisjoint(top[:1]))
                means.add("top_5_recall", not sample.correct.isdisjoint(top))
        if prediction.tool == NO_TOOL:
            overall.add("no_tool_precision", hit)
        reliability["tool"].add(prediction.confidence or 0, hit)
        if not hit:
            confusions[min(sample.correct), prediction.tool] += 1
        for tool in sample.tools:
            size = len(json.dumps(vars(tool), ensure_ascii=False))
            offered, kept = offered + size, kept + size * (tool.name in top)
    return {
        "samples": count,
        **overall.of("accuracy", "no_tool_recall", "no_tool_precision", "ranking_accuracy", "top_5_recall"),
        "calibration_error": reliability["tool"].error(),
        "calibration": reliability["tool"].bins(),
        "tool_tokens": offered // CHARACTERS_PER_TOKEN,
        "tool_tokens_saved": (offered - kept) // CHARACTERS_PER_TOKEN,
        "tool_tokens_saved_share": 1 - kept / offered if offered else None,
        "by_head": {
            name: {"samples": max(means.counts.values()), "calibration_error": reliability[name].error()}
            | means.of("accuracy", "mean_error")
            for name, means in heads.items()
        },
        "by_source": {
            name: {"samples": means.counts["accuracy"]} | means.of("accuracy", "no_tool_recall", "ranking_accuracy")
            for name, means in sorted(sources.items())
        },
        "confusions": [
            {"expected": expected, "predicted": predicted, "count": times}
            for (expected, predicted), times in confusions.most_common(CONFUSIONS)
        ],
    }


def evaluate_with_baseline(
    predictor: Predictor, samples: Iterable[Sample], embed: Embed, progress: Progress
) -> dict[str, Any]:
    """Return the predictor's figures and the baseline's accuracy, reading `samples` only once."""
    baseline = Means()

    def pairs() -> Iterator[tuple[Sample, Prediction]]:
        for chunk in chunked(with_progress(samples, progress, "Evaluating")):
            for sample, guess in SimilarityBaseline().paired((one for one in chunk if one.correct), embed):
                baseline.add("baseline_accuracy", guess.tool in (sample.correct or ()))
            yield from predictor.paired(chunk, embed)

    return summarise(pairs()) | baseline.of("baseline_accuracy")


def with_progress(samples: Iterable[Sample], progress: Progress, doing: str, total: int = 0) -> Iterator[Sample]:
    for done, sample in enumerate(samples):
        progress(done, total or None, doing if total else f"{doing}: {done:,} samples")
        yield sample


def head_figure(figures: dict[str, Any]) -> str:
    """Word an entry of `by_head`: its accuracy, or for a number its mean error."""
    return f"off by {figures['mean_error']:.3g}" if figures["accuracy"] is None else percent(figures["accuracy"])
