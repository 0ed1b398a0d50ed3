"""The router on public data: its routing, its promise, its gate and its cost. See docs/benchmarks.md."""

import argparse

import tiebreak  # noqa: F401  It limits BLAS threads, which must happen before numpy loads.

# isort: split
import numpy as np
from harness import Targets, show_table
from router_data import beside_documents, load
from router_gate import SUBJECTS, gate
from router_speed import speed

from routing.router.engine import Policy, evaluate, train
from routing.router.engine.evaluation import apgr, cost_of_quality

APGR = {"mmlu": 0.68, "gsm8k": 0.63}
SPLITS = 10
DOCUMENT_FIRST, TASK_FIRST = "{document}\n\n{task}", "{task}\n\n{document}"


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


def long_prompts(targets, options):
    (rows, prices), (test, _) = load("mmlu", "train"), load("mmlu", "test")
    plain, table = train(rows), []
    lead = evaluate(plain, test, prices).apgr - 0.5
    for name, layout in (("before", DOCUMENT_FIRST), ("after", TASK_FIRST))[: 1 + options.task_first]:
        routers = {"without": plain, "with": train(beside_documents(rows, layout))}
        for trained, router in routers.items():
            report = evaluate(router, beside_documents(test, layout), prices)
            kept = (report.apgr - 0.5) / lead
            figures = f"{report.apgr:.3f}", f"{kept:.1%}", f"{report.quality_kept:.3f}", f"{report.relative_cost:.1%}"
            table.append([f"{name} the task", f"{trained} documents", *figures])
            if layout == DOCUMENT_FIRST:
                targets.at_least(f"Lead over random routing that is kept, trained {trained} documents", kept, 0.9)
    columns = ["Document", "Trained", "APGR", "Lead kept", "Quality kept", "Cost"]
    show_table(f"5. With a 2,000-token document, on mmlu, where APGR is {lead + 0.5:.3f} without", columns, table)


def keeping_quality(targets, options):
    for name in ("mmlu", "gsm8k", "mmlupro"):
        splits(targets, name)
    rows, prices = load("mmlupro", "train")
    router, test = train(rows), load("mmlupro", "test")[0]
    reports = {share: evaluate(router, test, prices, Policy("keep_quality", share)) for share in (0.9, 0.95, 0.98)}
    show_reports("2. On test", "Keeping", reports)
    targets.at_most("Cost of 98% of the quality on mmlupro", cost_of(reports[0.98], "frontier", 0.98), 0.44)


def splits(targets, name):
    (rows, prices), reports = load(name, "train"), {}
    for seed in range(SPLITS):
        held = np.random.default_rng(seed).permutation(len(rows)) < 0.3 * len(rows)
        reports[seed] = evaluate(train(rows.take(~held)), rows.take(held), prices)
    show_reports(f"2. Keeping 0.95 on 70/30 splits of {name}'s train", "Split", reports)
    targets.at_least(f"Splits of {name} that keep 0.95", sum(one.quality_kept >= 0.95 for one in reports.values()), 9)
    # The mix need only reach the promise, and is chosen with hindsight on the held-out rows.
    routed, mixed = np.mean([(one.relative_cost, cost_of(one, "fixed_mix", 0.95)) for one in reports.values()], 0)
    print(f"Mean cost on {name}: {routed:.1%}, and {mixed:.1%} for the fixed mix")
    if name == "mmlupro":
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
    parts = {1: two_models, 2: keeping_quality, 3: gate, 4: speed, 5: long_prompts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", type=int, choices=parts, action="append", help="run this part; may be repeated")
    parser.add_argument("--sets", nargs="+", choices=APGR, default=list(APGR), help="the data of part 1")
    parser.add_argument("--trials", type=int, default=100, help="bad batches of each kind in part 3")
    parser.add_argument("--gate-set", choices=SUBJECTS, default="mmlupro", help="the data of part 3")
    parser.add_argument("--task-first", action="store_true", help="in part 5, also put the document after the task")
    options, targets = parser.parse_args(), Targets()
    for number in options.only or parts:
        parts[number](targets, options)
    targets.finish()
