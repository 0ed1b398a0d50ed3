"""No controller serves on conversations, live samples or votes that were withdrawn."""

import pytest

from routing.controller import replay
from routing.controller.jobs import TRAIN
from routing.controller.serving import load_controller
from support.agent import API, FRESH, chat
from tiebreak.jobs.worker import run


@pytest.fixture
def answer(controller, jsonl):
    return lambda: controller("predict", "--in", jsonl([chat("Will it rain in Oslo?")]))


def test_removing_live_samples_stops_it_and_the_next_inherits_nothing(project, imported, controller, answer, api):
    replay.add(project, replay.parse_live_samples([chat("Wipe the disk", "wipe_disk"), *FRESH[:2]]))
    controller("train")
    assert "wipe_disk" in load_controller(project.versions.get()).featuriser.vocabulary.tools
    replay.add(project, replay.parse_live_samples(FRESH[2:3]))
    replay.clear(project, actor="curator", ids=[project.replay_samples.latest("pk").pk])
    assert answer()["version"] == 1
    api("curator").post(API + "samples/clear/")
    assert answer()["predictor"] == "baseline"
    assert "replay samples were removed" in answer()["note"]
    run(project.jobs.get(kind=TRAIN, status="waiting").pk)
    assert answer()["version"] == 2
    assert "wipe_disk" not in load_controller(project.versions.get(number=2)).featuriser.vocabulary.tools


def test_its_imports_and_votes_are_traced_and_eviction_is_no_withdrawal(
    project, imported, controller, answer, command, load
):
    call = {"role": "assistant", "content": "", "tool_calls": [{"name": "get_weather", "arguments": {}}]}
    votes = [{"prompt": f"Rain {n}?", "response_a": call, "response_b": "No.", "winner": "a"} for n in range(5)]
    load([one | {"annotator": "ann"} for one in votes])
    command("project", "study", "--set", "controller_replay_size=1")
    project.refresh_from_db()
    replay.add(project, replay.parse_live_samples(FRESH[:1]))
    controller("train")
    assert replay.add(project, replay.parse_live_samples(FRESH[1:2]))["evicted"]
    later = load(FRESH[2:9], "--kind", "conversations")
    assert command("retract", "study", later["batch"])["versions"] == []
    command("retract", "study", imported["batch"])
    assert answer()["version"] is None
    command("retract", "study", imported["batch"], "--undo")
    assert answer()["version"] == 1
    command("curate", "study", "ann", "--decision", "exclude", "--reason", "Careless.")
    assert answer()["version"] is None
