"""The reward model with people's votes on a fifth of PandaLM's training prompts, and judges' labels on the rest.

    python benchmarks/reward_judges.py [--seeds 5]

Each fold's training prompts are imported into a project in a temporary database, which settles labels and trains as
any project does. The fold's own prompts are never imported, and are scored against people's votes.
"""

import argparse
import gzip
import json
import os
import tempfile
from io import StringIO
from pathlib import Path

import django
import numpy as np
from django.core.management import call_command
from harness import Targets, data_folder, show_table

from learning.encoder.encoders import DEFAULT
from learning.reward.network.scoring import accuracy, losses, prompt_hash
from learning.reward.network.training import folds_of
from tiebreak.progress import silent

EVERYONE, FIFTH = "People on all", "People on a fifth"
# The first is the one with a target: a round figure just above the model's own accuracy.
AGREEMENTS = (0.75, 0.85)
WITH_JUDGES = {f"{FIFTH}, and judges at {agreement:.0%}": agreement for agreement in AGREEMENTS}


def rows_of(name):
    with gzip.open(data_folder() / "preferences" / "pandalm" / f"{name}.jsonl.gz") as lines:
        return list(map(json.loads, lines))


def command(*arguments):
    call_command(*map(str, arguments), "--json", stdout=(out := StringIO()), stderr=StringIO())
    return json.loads(out.getvalue())


def new_project(slug, rows, home, seed):
    (file := home / "votes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    command("project", slug, f"--set=reward_seed={seed}")
    command("import", slug, file)


def trained(slug, test):
    """Train a version, and return its logits for `test`, its metrics, and the share of open comparisons settled."""
    from annotations.models import Comparison
    from learning.reward.serving import reward_model
    from learning.reward.training import TRAIN
    from tiebreak.jobs.worker import run_now
    from tiebreak.projects.models import Project

    project = Project.objects.get(slug=slug)
    metrics = run_now(TRAIN, project, {"force": True, "encoder": DEFAULT}, progress=silent)["metrics"]
    unvoted = Comparison.objects.filter(project=project, votes=0)
    settled = unvoted.filter(triage=Comparison.Triage.SETTLED).count() / max(unvoted.count(), 1)
    return test.logits(reward_model(project).score(test.replies, silent)), metrics, settled


def train_fold(name, people, judges, test, home, seed):
    """Yield each way of training with its result. `people` and `judges` are the rows on the training prompts."""
    new_project(f"all-{name}", people, home, seed)
    yield EVERYONE, trained(f"all-{name}", test)
    prompts = np.random.default_rng(seed).permutation(sorted({row["prompt"] for row in people}))
    asked, slug = set(prompts[: round(len(prompts) / 5)]), f"fifth-{name}"
    new_project(slug, [row for row in people if row["prompt"] in asked] + judges, home, seed)
    for way, agreement in {FIFTH: 0, **WITH_JUDGES}.items():
        command("project", slug, f"--set=settle_agreement={agreement}")
        yield way, trained(slug, test)


def cross_validate(seed, home):
    """Return for each way its accuracy and log loss, and for each fold its comparisons, model labels and share."""
    from learning.reward.dataset import examples_of, parse_vote

    people, judges = rows_of("votes"), rows_of("judges")
    examples, logits, sizes = examples_of(map(parse_vote, people)), {}, {}
    fold = folds_of(examples.prompt, seed)
    for number in range(fold.max() + 1):
        test = examples.take(fold == number).trimmed()
        unseen = set(test.prompt.tolist())
        known = ([row for row in rows if prompt_hash(row["prompt"]) not in unseen] for rows in (people, judges))
        for way, (values, metrics, settled) in train_fold(f"{seed}-{number}", *known, test, home, seed):
            logits.setdefault(way, np.zeros(len(examples)))[fold == number] = values
            sizes.setdefault(way, []).append([metrics["trained_on"], metrics["model_labelled"], settled, settled > 0])
    return {
        way: [
            accuracy(examples, one),
            np.average(losses(examples, one), weights=examples.weight),
            *np.mean(sizes[way], 0),
        ]
        for way, one in logits.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="Each deals other folds, and asks people about others.")
    seeds = parser.parse_args().seeds
    with tempfile.TemporaryDirectory() as home:
        for name in ("DATABASE_URL", "REDIS_URL"):
            os.environ.pop(name, None)
        os.environ.update(TIEBREAK_HOME=home, DJANGO_SETTINGS_MODULE="tiebreak.settings")
        django.setup()
        call_command("migrate", verbosity=0)
        runs = [cross_validate(seed, Path(home)) for seed in range(seeds)]
    figures, table = {way: np.array([run[way] for run in runs]) for way in runs[0]}, []
    for way, values in figures.items():
        right, loss, size, labelled, settled, any_settled = values.mean(0)
        spread = f"{values[:, 0].min():.1%} to {values[:, 0].max():.1%}"
        sizes = (f"{size:.0f}", f"{labelled:.0f}", f"{settled:.0%}", f"{any_settled:.0%}")
        table.append([way, f"{right:.1%}", spread, f"{loss:.3f}", *sizes])
    columns = ["Votes", "Accuracy", "Over the seeds", "Log loss", "Trained on", "Model-labelled", "Settled", "In folds"]
    show_table("PandaLM, tested on people's votes", columns, table)
    targets, gap = Targets(), (figures[EVERYONE] - figures[next(iter(WITH_JUDGES))])[:, 0].mean()
    targets.at_most("Points of accuracy behind people on all", 100 * gap, 2)
    targets.finish()


if __name__ == "__main__":
    main()
