"""How a full refit grows with the number of stored judgments, and how long votes wait while it runs.

The studies are simulated, in a temporary SQLite database. Each fit is the first, so it writes every derived row.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy as np
from filling import names, store
from harness import ROOT, Targets, peak_megabytes, show_table

SIZES = (100_000, 1_000_000)
MODELS, ANNOTATORS, RESPONSES_EACH, VOTES_EACH = 50, 200, 5, 5
PAUSE_SECONDS = 0.05


def measure(targets: Targets) -> None:
    small, large = results = [_in_own_database(size) for size in SIZES]
    cells = {
        "Judgments": "{judgments:,}",
        "Fit, CPU s": "{cpu:.1f}",
        "Fit, wall s": "{wall:.1f}",
        "Peak MB": "{mb:.0f}",
    }
    cells |= {"Votes cast": "{cast}", "Median wait, s": "{median:.3f}", "Worst wait, s": "{worst:.2f}"}
    cells |= {"Update by 32 votes, CPU s": "{update:.3f}"}
    show_table(
        "A full fit with trust", list(cells), ([cell.format(**one) for cell in cells.values()] for one in results)
    )
    targets.at_most("CPU of a fit on 1,000,000 judgments, over that on 100,000", large["cpu"] / small["cpu"], 12)
    targets.at_least("Votes cast during the large fit", large["cast"], 100)
    targets.at_most("The worst wait of a vote, in seconds", max(small["worst"], large["worst"]), 2)


def _in_own_database(size: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as home:
        inherited = {name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "REDIS_URL")}
        environment = inherited | {"TIEBREAK_HOME": home, "DJANGO_SETTINGS_MODULE": "tiebreak.settings"}
        return dict(json.loads(subprocess.check_output([sys.executable, __file__, str(size)], env=environment)))


def _run(size: int) -> dict[str, Any]:
    import django

    django.setup()
    from annotations.leasing import annotator_for, lease_next
    from annotations.voting import Vote, cast_vote
    from learning.jobs import UPDATE
    from tiebreak.jobs.worker import run_now
    from tiebreak.progress import silent
    from tiebreak.projects.members import add_member

    project = fill(size)
    voter = annotator_for(add_member(project, "annotator-live", "annotator", actor="benchmark"))

    def vote() -> float:
        started = time.monotonic()
        assignment, _ = lease_next(voter)
        assert assignment is not None
        cast_vote(voter, assignment, Vote(preference=1))
        return time.monotonic() - started

    def update() -> float:
        started = time.process_time()
        run_now(UPDATE, project, progress=silent)
        return time.process_time() - started

    print(f"Fitting {size:,} judgments", file=sys.stderr)
    waits, started = [], time.monotonic()
    with subprocess.Popen([sys.executable, __file__, "fit"], stdout=subprocess.PIPE) as fitting:
        while fitting.poll() is None:
            waits.append(vote())
            time.sleep(PAUSE_SECONDS)
        fitted = json.loads(fitting.communicate()[0])
    wall = time.monotonic() - started
    update()
    for _ in range(32):
        vote()
    voting = {"cast": len(waits), "median": float(np.median(waits)), "worst": max(waits)}
    return {**fitted, **voting, "judgments": size, "wall": wall, "update": update()}


def _fit() -> dict[str, Any]:
    """Timed after the imports, whose fixed cost would flatter the ratio."""
    import django

    django.setup()
    import scipy.stats  # noqa: F401
    from django.core.management import call_command

    import learning.ranking.updates
    import learning.refit.store
    import learning.selection.priorities  # noqa: F401

    started = time.process_time()
    call_command("fit", "study", stdout=sys.stderr)
    return {"cpu": time.process_time() - started, "mb": peak_megabytes()}


def fill(size: int, models: int = MODELS) -> Any:
    """Every two responses to a prompt are compared. One annotator in ten votes at random."""
    from annotations.models import Annotator, Comparison, Judgment, Prompt, Response
    from tiebreak.db.schema import ensure_database
    from tiebreak.projects.configuration import configure, find_or_create_project

    print(f"Storing {size:,} judgments", file=sys.stderr)
    ensure_database()
    project, random = find_or_create_project("study"), np.random.default_rng(0)
    # Every comparison keeps a place for the live annotator.
    configure(project, {"overlap": VOTES_EACH + 1}, actor="benchmark")

    own = {"project": project}
    first, second = np.triu_indices(RESPONSES_EACH, 1)
    prompts = np.arange(size // VOTES_EACH // len(first))
    model = random.random((len(prompts), models)).argsort()[:, :RESPONSES_EACH].ravel()
    responses, strength = np.arange(len(model)), random.normal(size=models)[model] + random.normal(size=len(model))
    a, b = ((prompts[:, None] * RESPONSES_EACH + side).ravel() for side in (first, second))
    on = np.repeat(np.arange(len(a)), VOTES_EACH)
    who = (random.integers(ANNOTATORS, size=len(a))[on] + 7 * (np.arange(size) % VOTES_EACH)) % ANNOTATORS
    felt = np.where(who % 10 == 0, 0, (strength[a] - strength[b])[on]) + random.logistic(size=size)

    store(Annotator, own, name=names("annotator-", np.arange(ANNOTATORS)))
    store(Prompt, own | {"text": "A simulated prompt."}, key=names("p", prompts))
    store(
        Response,
        own | {"text": "A simulated response. " * 20, "length": 440},
        key=names("r", responses),
        prompt=responses // RESPONSES_EACH + 1,
        model=names("model-", model),
        text_hash=random.integers(2**62, size=len(model)),
    )
    store(
        Comparison,
        own | {"votes": VOTES_EACH, "wanted": VOTES_EACH + 1},
        key=names("c", np.arange(len(a))),
        prompt=a // RESPONSES_EACH + 1,
        response_a=a + 1,
        response_b=b + 1,
    )
    store(
        Judgment,
        own | {"time": project.created},
        key=names("j", np.arange(size)),
        comparison=on + 1,
        annotator=who + 1,
        preference=felt.round().clip(-3, 3).astype(int),
        flipped=random.random(size) < 0.5,
        seconds=random.lognormal(3, 0.5, size),
    )
    return project


if __name__ == "__main__":
    if sys.argv[1:]:
        sys.path[:0] = [str(ROOT), str(ROOT / "platform")]
        print(json.dumps(_fit() if sys.argv[1] == "fit" else _run(int(sys.argv[1]))))
    else:
        measure(targets := Targets())
        targets.finish()
