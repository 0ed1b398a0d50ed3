import pytest

from support.agent import API, FRESH, chat
from tiebreak.jobs.worker import run

SLEEP, HAIKU = chat("I need somewhere to sleep in Graz", id=7), chat("Write a haiku about the weather in Graz")


def test_the_api_does_what_the_commands_do(imported, controller, api, jsonl):
    curator, service = api("curator"), api("service")

    def finished(route, body):
        answer = curator.post(API + route, body, format="json")
        assert answer.status_code == 202
        run(answer.json()["id"])
        return curator.get(answer["Location"]).json()["result"]

    assert service.post(API + "train/").status_code == 403
    assert finished("train/", {"seed": 0})["swapped"]
    assert finished("evaluate/", {"rows": FRESH}) == controller("evaluate", "--in", jsonl(FRESH))
    many = service.post(API + "predict/", {"rows": [SLEEP, HAIKU]}, format="json").json()
    assert many == controller("predict", "--in", jsonl([SLEEP, HAIKU]))
    one = service.post(API + "predict/", SLEEP | {"top_k": 1}, format="json").json()
    assert (one["tool"], len(one["top"]), len(one["predictions"])) == ("book_hotel", 1, 1)


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("predict/", {}, "not a conversation"),
        ("predict/", SLEEP | {"top_k": 0}, "top_k"),
        ("predict/", {"rows": [SLEEP] * 65}, "at most 64"),
        ("predict/", SLEEP | {"tools": [{"name": f"t{at}"} for at in range(2049)]}, "2,048"),
        ("evaluate/", {"rows": [SLEEP]}, "row 1"),
        ("train/", {"dryrun": True}, "no such field"),
    ],
)
def test_the_api_refuses_bad_bodies(api, route, body, cause):
    answer = api("curator").post(API + route, body, format="json")
    assert answer.status_code == 400
    assert cause in answer.text
