"""The controller where only a picture says which tool is right, and what chats without pictures pay for that.

    OMP_NUM_THREADS=1 python benchmarks/controller_images.py

It runs the commands on a new database, with the default encoders. The design was chosen on pictures from seed 0.
"""

import io
import json
import math
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import django
from controller_shapes import TOOLS, labelled_pictures
from django.core.management import call_command
from harness import Targets, show_table

IMPORTED, TESTED, IMPORTED_SEED, TESTED_SEED = 250, 200, 1, 2
CHANCE = 1 / len(TOOLS)
REPEATS = 21
IMAGE_ENCODER = "learning.encoder.images"


def command(*arguments):
    call_command(*map(str, arguments), "--json", stdout=(out := io.StringIO()))
    return json.loads(out.getvalue())


def write_set(folder, count, seed):
    """A file of rows with their pictures beside it. Each is a group of its own, also when its picture is left out."""
    folder.mkdir()
    with (folder / "rows.jsonl").open("w") as file:
        for at, (row, picture) in enumerate(labelled_pictures(count, seed)):
            (folder / f"{at}.image").write_bytes(picture)
            print(json.dumps(row | {"image_paths": [f"{at}.image"], "group": str(at)}), file=file)
    return folder / "rows.jsonl"


def train(slug, rows, *flags):
    command("project", slug)
    command("import", slug, rows, "--kind", "conversations", *flags)
    start = time.process_time()
    result = command("controller", "train", slug)
    print(f"{slug}: trained in {time.process_time() - start:.1f} CPU seconds. {result['reason']}")


def seconds_without_pictures(folder):
    """Each project's median CPU time to predict for TESTED chats that have no picture, taken in turns."""
    rows = folder / "texts.jsonl"
    rows.write_text("".join(json.dumps(row) + "\n" for row, _ in labelled_pictures(TESTED, 0)))
    times = {"texts": [], "pictures": []}
    for _ in range(REPEATS):
        for slug, taken in times.items():
            start = time.process_time()
            assert command("controller", "predict", slug, "--in", rows)["predictor"] == "trained"
            taken.append(time.process_time() - start)
    return {slug: statistics.median(taken) for slug, taken in times.items()}


def measure(folder, targets):
    imported = write_set(folder / "imported", IMPORTED, IMPORTED_SEED)
    tested = write_set(folder / "tested", TESTED, TESTED_SEED)
    train("texts", imported, "--map", "image_paths=")
    blind = command("controller", "evaluate", "texts", "--in", tested)
    targets.at_most("Image encoder imported by a project without pictures", int(IMAGE_ENCODER in sys.modules), 0)
    train("pictures", imported)
    seeing = command("controller", "evaluate", "pictures", "--in", tested)
    hidden = command("controller", "evaluate", "pictures", "--in", tested, "--ignore-pictures")
    results = {"With pictures": seeing, "The same version, not shown them": hidden, "Trained without them": blind}
    rows = [
        (name, one["predictor"], f"{one['accuracy']:.1%}", f"{one['calibration_error']:.1%}")
        for name, one in results.items()
    ]
    show_table(f"{TESTED} new pictures; chance is {CHANCE:.0%}", ["", "Predictor", "Accuracy", "Calibration"], rows)
    targets.at_least("Accuracy with pictures", seeing["accuracy"], 0.9)
    error = math.sqrt(CHANCE * (1 - CHANCE) / TESTED)
    for name, one in list(results.items())[1:]:
        targets.at_most(f"{name}: standard errors from chance", abs(one["accuracy"] - CHANCE) / error, 3)
    seconds = seconds_without_pictures(folder)
    for slug, taken in seconds.items():
        print(f"{slug}: {1000 * taken / TESTED:.3f} ms for a chat without pictures")
    targets.at_most("Time without pictures ÷ that of a version of texts", seconds["pictures"] / seconds["texts"], 1.1)


def main():
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder:
        for name in ("DATABASE_URL", "REDIS_URL", "TIEBREAK_ENCODER", "TIEBREAK_IMAGE_ENCODER"):
            os.environ.pop(name, None)
        os.environ.update(TIEBREAK_HOME=f"{folder}/home", DJANGO_SETTINGS_MODULE="tiebreak.settings")
        django.setup()
        from tiebreak.db.schema import ensure_database

        ensure_database()
        measure(Path(folder), targets)
    targets.finish()


if __name__ == "__main__":
    main()
