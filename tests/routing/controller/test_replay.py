import math

import numpy as np
import pytest

from routing.controller import replay
from routing.controller.conversations.transcripts import samples_of
from routing.controller.engine.dataset import TRAIN, part_of
from routing.controller.replay import draw_indexes, surprise_of
from support.agent import API, FRESH, IMPORTED, chat, poison
from tiebreak.projects.configuration import find_or_create_project


@pytest.fixture
def send(api):
    service = api("service")
    return lambda body: service.post(API + "samples/", body, format="json")


def test_draws_follow_surprise_down_to_the_floor():
    surprise = np.array([0, 0.05, 0.2, 0.7])
    shares = np.bincount([draw_indexes(surprise, 1, seed)[0] for seed in range(4000)]) / 4000
    assert shares == pytest.approx([0.05, 0.05, 0.2, 0.7], abs=0.02)
    assert len(set(draw_indexes(surprise, 3, 0))) == 3
    assert (list(draw_indexes(surprise, 9, 0)), list(draw_indexes(surprise, 0, 0))) == ([0, 1, 2, 3], [])


def test_surprise_is_the_chance_given_to_wrong_answers():
    assert surprise_of(np.array([0, -math.log(0.8), math.inf, math.nan])) == pytest.approx([0, 0.2, 1, 1])


def test_the_oldest_leave_first_and_other_projects_keep_theirs(send, command, project):
    other = find_or_create_project("other")
    replay.add(other, replay.parse_live_samples(FRESH[:2]))
    assert command("project", "study")["controller_replay_size"] == 8192
    command("project", "study", "--set", "controller_replay_size=3")
    send({"rows": [chat(text, "get_weather") for text in "ab"]})
    answer = send({"rows": [chat(text, "get_weather") for text in "bcde"]})
    assert (answer.status_code, answer.json()) == (201, {"added": 3, "duplicates": 1, "evicted": 2, "size": 3})
    assert [one.asked for one in project.replay_samples.order_by("pk")] == ["c", "d", "e"]
    assert send(chat("e", "get_weather")).status_code == 200
    assert other.replay_samples.count() == 2


def test_a_chat_sent_again_as_it_grows_adds_only_its_new_turn(send):
    turns = [{"role": role, "content": f"Turn {at}"} for at, role in enumerate(["user", "assistant"] * 2)]
    send({"messages": turns[:2]})
    grown = send({"messages": turns})
    assert grown.json()["size"] == 2


def test_a_sample_comes_back_as_it_went_in(project):
    [sample] = samples_of(chat("Ünï 😀", "book_hotel", mood=[0, 1, 2, 3], image_paths=["a.png"], target_tier="big"))
    replay.add(project, [sample])
    assert [one for _, one in replay.read(replay.draw_ids(project, 5, 0))] == [sample]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (chat("Unlabelled"), "row 2: there is nothing to learn"),
        (chat("Hi", "get_weather", target_thonk=True), "row 2: "),
        (chat("x" * 2**20, "get_weather"), "up to 1 MiB"),
    ],
    ids=["unlabelled", "unknown head", "huge"],
)
def test_one_bad_row_refuses_the_request(send, project, bad, cause):
    answer = send({"rows": [FRESH[0], bad]})
    assert (answer.status_code, project.replay_samples.count()) == (400, 0)
    assert cause in answer.text


def test_only_a_curator_clears_it(send, api, project):
    send({"rows": FRESH[:3]})
    assert api("annotator").post(API + "samples/", FRESH[4], format="json").status_code == 403
    assert api("service", "second").post(API + "samples/clear/").status_code == 403
    assert api("curator").post(API + "samples/clear/").json() == {"removed": 3, "versions": [], "notes": []}
    assert project.audit_entries.filter(action="removed replay samples").count() == 1


def test_live_samples_alone_train_nothing(send, controller):
    send({"rows": IMPORTED})
    assert controller("train")["decision"] == "no-data"


def test_training_updates_surprise_and_skips_copies_of_held_out_chats(send, imported, controller, project):
    held = [row for row in IMPORTED if part_of(samples_of(row)[0].group) != TRAIN]
    right, wrong = chat("Book a hotel in Graz", "book_hotel"), chat("Book a hotel in Bonn", "get_weather")
    send({"rows": [right, wrong, *(row | {"conversation_id": "renamed"} for row in held)]})
    assert controller("train")["replayed"] == 2
    expected, unexpected, *untouched = project.replay_samples.order_by("pk").values_list("surprise", flat=True)
    assert expected < 0.5 < unexpected < 1
    assert set(untouched) == {1}


def test_a_poisoned_buffer_does_not_replace_a_good_version(send, trained, controller, jsonl):
    questions = jsonl([chat("I need somewhere to sleep in Graz")])
    before = controller("predict", "--in", questions)
    send({"rows": poison(30)})
    result = controller("train")
    assert (result["decision"], result["swapped"], result["replayed"]) == ("regression", False, 450)
    assert "Worse than version 1" in result["reason"]
    assert result["metrics"]["samples"] == trained["metrics"]["samples"]
    assert controller("predict", "--in", questions) == before
    assert before["predictions"][0]["tool"] == "book_hotel"
