"""What a retrain and a request cost. Each size runs in a process of its own, with its own database."""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace

import tiebreak  # noqa: F401  It limits BLAS threads, which must happen before numpy loads.

# isort: split
import numpy as np
from harness import peak_megabytes, show_table
from router_data import load, read_lines

from learning.encoder.encoders import load_encoder, pin
from routing.router.engine import retrain, task_keys, train

SMALL, LARGE, REFERENCE, REQUESTS, VECTOR = 10_000, 100_000, 1000, 30, 384


def speed(targets, options):
    small, large = (_in_own_process(size) for size in (SMALL, LARGE))
    table = [[f"{one['rows']:,}", f"{one['cpu']:.1f}", f"{one['mb']:.0f}"] for one in (small, large)]
    show_table("4. A retrain with its calibrators and gate", ["Rows", "CPU seconds", "Peak MB"], table)
    targets.at_most("Retrain time, 100,000 rows over 10,000", large["cpu"] / small["cpu"], 12)
    targets.at_most("Peak memory at 100,000 rows, GB", large["mb"] / 1024, 2)
    table = [[name, *(f"{ms:.1f}" for ms in times), f"{times[2] / times[0]:.2f}"] for name, times in large["requests"]]
    columns = ["Tasks", "Encoder", "Engine's route", "HTTP request", "Request over encoder"]
    show_table("4. One warm task after 100,000 rows, median CPU ms", columns, table)
    # The last kind shows the fixed cost of a request; the target is on the public tasks.
    for name, (encoder, _, request) in large["requests"][:-1]:
        targets.at_most(f"Request over encoder, {name}", request / encoder, 2)


def _in_own_process(size):
    with tempfile.TemporaryDirectory() as home:
        inherited = {name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "REDIS_URL")}
        environment = inherited | {"TIEBREAK_HOME": home, "DJANGO_SETTINGS_MODULE": "tiebreak.settings"}
        return json.loads(subprocess.check_output([sys.executable, __file__, str(size)], env=environment))


def simulated(size):
    """Real rows drawn again, with random vectors. Past the reference rows, each scores one model."""
    random = np.random.default_rng(0)
    pool, prices = load("mmlupro", "train", lambda tasks: np.zeros((len(tasks), 1)))
    rows, reference = pool.take(random.integers(len(pool), size=size)), np.arange(size) < REFERENCE
    scored = random.integers(len(rows.models), size=(size, 1)) == np.arange(len(rows.models))
    return replace(
        rows,
        vectors=random.standard_normal((size, VECTOR), np.float32),
        scores=np.where(scored | reference[:, None], rows.scores, np.nan),
        tiers=random.choice(np.array(["cheap", "mid", "strong"], object), size),
        reference=reference,
        keys=task_keys(map(str, range(size))),
    ), prices


def timed(work, *arguments):
    started = time.process_time()
    result = work(*arguments)
    return time.process_time() - started, result


def measure(size):
    print(f"Retraining on {size:,} rows", file=sys.stderr)
    rows, prices = simulated(size)
    cpu, result = timed(retrain, rows, train(rows.take(slice(size // 10))), prices)
    figures = {"rows": size, "cpu": cpu, "mb": peak_megabytes()}
    return figures | {"requests": list(requests(result.router, prices)) if size == LARGE else []}


def requests(router, prices):
    post, encoder = served(router, prices), load_encoder(pin())
    kinds = {name: [line["task"] for line in read_lines(name, "test")[:REQUESTS]] for name in ("mmlupro", "gsm8k")}
    kinds["eight words"] = [" ".join(task.split()[:8]) for task in kinds["gsm8k"]]
    post("Warm up")
    for name, tasks in kinds.items():
        times = []
        for task in tasks:
            encoding, vectors = timed(encoder.encode, [task])
            times.append([encoding, timed(router.route, [task], vectors, prices)[0], timed(post, task)[0]])
        yield name, (1000 * np.median(times, 0)).tolist()


def served(router, prices):
    """A function that asks the real route, with a token, through all of Django's middleware."""
    import django

    django.setup()
    from django.test import Client

    from learning.versions.models import ActiveVersion, ModelVersion
    from routing.router.models import KIND
    from tiebreak.db.schema import ensure_database
    from tiebreak.endpoints.prices import set_prices
    from tiebreak.projects.configuration import find_or_create_project
    from tiebreak.projects.credentials import issue_token

    ensure_database()
    project, artifact = find_or_create_project("study"), io.BytesIO()
    np.savez(artifact, **router.to_arrays())
    facts = {"encoder": pin().name, "encoder_revision": pin().revision, "revision": "", "settings": {}, "metrics": {}}
    version = ModelVersion.objects.create(project=project, kind=KIND, number=1, artifact=artifact.getvalue(), **facts)
    ActiveVersion.objects.create(project=project, kind=KIND, version=version)
    set_prices(project, prices, actor="benchmark")
    secret = issue_token(project, "gateway", "service", actor="benchmark")[1]
    client = Client(headers={"Authorization": f"Bearer {secret}", "Host": "localhost"})

    def post(task):
        response = client.post("/api/v1/projects/study/route/", {"task": task}, content_type="application/json")
        assert response.status_code == 200, response.content

    return post


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1]))))
