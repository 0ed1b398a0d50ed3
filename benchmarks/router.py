"""The router on public data: its routing, its promise, its gate and its cost. See docs/benchmarks.md."""

import argparse

import tiebreak  # noqa: F401  It limits BLAS threads, which must happen before numpy loads.

# isort: split
import numpy as np
from harness import Targets, show_table
from router_data import load
from router_gate import gate
from router_speed import speed

from routing.router.engine import Policy, evaluate, train
from routing.router.engine.frontier import apgr, cost_of_quality

APGR = {"mmlu": 0.68, "gsm8k": 0.63}
SPLITS = 10


def two_models(targets, options):
    table = []
    for name in options.sets:
        (rows, prices), (test, _) = load(name, "train"), load(name, "test")
        router = train(rows)
        report, own = evaluate(router, test, prices), evaluate(router, rows, prices)
        sign = np.where(np.array(router.models) == report.best, 1, -1)
        seen, gains = router.predictor.space.features(test.tasks, test.vectors), test.scores @ sign
        alone = router.predictor.ridge.predict(seen.dense), router.predictor.neighbours.predict(seen.axes)
        priority = router.predict(test.tasks, test.vectors) @ sign
        samples = np.random.default_rng(0).integers(len(test), size=(200, len(test)))
        error = np.std([apgr(priority[some], gains[some]) for some in samples])
        figures = report.apgr, error, own.apgr, *(apgr(one[:, :2] @ sign, gains) for one in alone)
        table.append([name, len(rows), len(test), *(f"{figure:.3f}" for figure in figures)])
        targets.at_least(f"APGR on {name}", report.apgr, APGR[name])
    columns = ["Set", "Train", "Test", "APGR", "Standard error", "Left out on train", "Ridge alone", "kNN alone"]
    show_table("1. Two models", columns, table)


def seven_models(targets, options):
    rows, prices = load("mmlupro", "train")
    splits(targets, rows, prices)
    router, test = train(rows), load("mmlupro", "test")[0]
    reports = {share: evaluate(router, test, prices, Policy("keep_quality", share)) for share in (0.9, 0.95, 0.98)}
    show_reports("2. On test", "Keeping", reports)
    targets.at_most("Cost of 98% of the quality on mmlupro", cost_of(reports[0.98], "frontier", 0.98), 0.44)


def splits(targets, rows, prices):
    reports = {}
    for seed in range(SPLITS):
        held = np.random.default_rng(seed).permutation(len(rows)) < 0.3 * len(rows)
        reports[seed] = evaluate(train(rows.take(~held)), rows.take(held), prices)
    show_reports("2. Keeping 0.95 on 70/30 splits of train", "Split", reports)
    targets.at_least("Splits that keep 0.95", sum(one.quality_kept >= 0.95 for one in reports.values()), 9)
    # The mix need only reach the promise, and is chosen with hindsight on the held-out rows.
    routed, mixed = np.mean([(one.relative_cost, cost_of(one, "fixed_mix", 0.95)) for one in reports.values()], 0)
    targets.at_most("Cost over that of the fixed mix that keeps 0.95", routed / mixed, 1)


def cost_of(report, curve, share):
    points = [(point["cost"], point["quality"]) for point in getattr(report, curve)]
    return cost_of_quality(points, share * report.best_quality) or np.inf


def show_reports(title, label, reports):
    curves = {
        "Mix at 0.95": ("fixed_mix", 0.95),
        "Frontier at 0.98": ("frontier", 0.98),
        "Mix at 0.98": ("fixed_mix", 0.98),
    }
    table = [
        [
            name,
            f"{one.quality_kept:.3f}",
            f"{one.relative_cost:.1%}",
            *(f"{cost_of(one, *at):.1%}" for at in curves.values()),
        ]
        for name, one in reports.items()
    ]
    show_table(title, [label, "Kept", "Cost", *curves], table)


if __name__ == "__main__":
    parts = {1: two_models, 2: seven_models, 3: gate, 4: speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=int, choices=parts, action="append", help="run this part; may be repeated")
    parser.add_argument("--sets", nargs="+", choices=APGR, default=list(APGR), help="the data of part 1")
    parser.add_argument("--trials", type=int, default=100, help="batches of each kind in part 3")
    options, targets = parser.parse_args(), Targets()
    for number in options.only or parts:
        parts[number](targets, options)
    targets.finish()
