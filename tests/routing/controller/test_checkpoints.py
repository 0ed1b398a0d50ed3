from pathlib import Path

import pytest

from routing.controller import checkpoints, replay
from routing.controller.jobs import TRAIN
from routing.controller.models import Checkpoint
from support.agent import FRESH
from tiebreak.errors import BadInput
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import cancel, enqueue
from tiebreak.jobs.worker import claim, execute, recover, run_now

ALL = [1, 2, 3]


class Killed(BaseException):
    """Nothing catches it, so the job's row stays as a killed worker leaves it."""


def attempt(job, dies_in=None):
    """The epochs that it began, and its result."""
    epochs = []

    def watch(done, total, message):
        if message.startswith("Training, epoch"):
            epochs.append(done + 1)
            if done + 1 == dies_in:
                raise Killed

    result = execute(claim(job.pk), watch)
    return epochs, result


@pytest.fixture(autouse=True)
def short_epochs(monkeypatch):
    monkeypatch.setattr(checkpoints, "MIN_SECONDS_APART", 0)
    monkeypatch.setattr("routing.controller.engine.training.MIN_STEPS", 1)


@pytest.fixture
def killed(imported, controller, project):
    replay.add(project, replay.parse_live_samples(FRESH[:4]))
    job = enqueue(TRAIN, project)
    with pytest.raises(Killed):
        attempt(job, dies_in=3)
    recover(Job.objects.all())
    return job


def test_the_next_attempt_resumes_on_another_host_despite_live_traffic(killed, controller, project, settings, tmp_path):
    unbroken = controller("train", "--dry-run")
    replay.add(project, replay.parse_live_samples(FRESH[4:]))
    settings.TIEBREAK_HOME = tmp_path
    epochs, result = attempt(killed)
    assert (killed.queue, epochs) == ("training", [3])
    assert result["metrics"] == unbroken["metrics"]
    assert not Checkpoint.objects.exists()


@pytest.mark.parametrize("change", ["data", "settings", "buffer"])
def test_the_checkpoint_is_dropped_when_anything_differs(killed, load, command, project, change):
    {
        "data": lambda: load(FRESH, "--kind", "conversations"),
        "settings": lambda: command("project", "study", "--set", "controller_seed=1"),
        "buffer": lambda: replay.clear(project, actor="test"),
    }[change]()
    assert attempt(killed)[0] == ALL


def test_a_cancelled_run_stores_no_version_and_leaves_no_files(imported, controller, project, settings):
    scratch = Path(settings.TIEBREAK_HOME) / "controller-scratch"
    (scratch / "999999-left-by-a-kill").mkdir(parents=True)

    def stop(done, total, message):
        if message == "Training, epoch 2":
            cancel(project.jobs.get(kind=TRAIN))

    project.refresh_from_db()
    with pytest.raises(BadInput, match="cancelled"):
        run_now(TRAIN, project, progress=stop)
    assert (project.versions.count(), list(scratch.iterdir())) == (0, [])
    assert attempt(enqueue(TRAIN, project))[0] == [2, 3]
