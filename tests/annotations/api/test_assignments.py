import pytest

from annotations.models import Assignment, Judgment
from support.rows import row

NEXT = "/api/v1/projects/study/assignments/"


def vote(client, assignment, **body):
    return client.post(f"/api/v1/assignments/{assignment['id']}/judgment/", body)


def test_a_round_of_voting(api, load):
    load([row()])
    annotator = api("annotator")
    first, again = annotator.post(NEXT), annotator.post(NEXT)
    assert (first.status_code, again.status_code, again.json()) == (201, 200, first.json())
    assert [vote(annotator, first.json(), preference=2).status_code for _ in range(2)] == [201, 200]
    assert Judgment.objects.count() == 1
    assert annotator.post(NEXT).status_code == 204


@pytest.mark.parametrize("flipped", [False, True])
def test_a_positive_preference_favours_the_text_on_the_left(api, load, flipped):
    load([row()])
    annotator = api("annotator")
    annotator.post(NEXT)
    Assignment.objects.update(flipped=flipped)
    shown = annotator.post(NEXT).json()
    body = {"preference": 2, "both_bad": False, "confidence": 0.75, "reason": "Clearer."}
    assert vote(annotator, shown, **body).json() == body
    assert shown["left"] == row()["response_b" if flipped else "response_a"]
    assert Judgment.objects.get().preference == (-2 if flipped else 2)


def test_payloads_hold_nothing_but_the_texts(api, load):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    named = [turns[0], turns[1] | {"name": "model-alpha"}]
    call = {"content": None, "tool_calls": [{"id": "model-beta-1", "name": "look_up", "arguments": "{}"}]}
    load([row(prompt=named, response_a="  kept", response_b=call, id="row-7", metadata={"by": "model-alpha"})])
    answer = api("annotator").post(NEXT)
    shown = answer.json()
    assert list(shown) == ["id", "prompt", "left", "right", "expires"]
    assert shown["prompt"] == turns
    assert {shown["left"], shown["right"]} == {"  kept", '<tool_call>{"name":"look_up","arguments":"{}"}</tool_call>'}
    assert "model-" not in answer.text


def test_only_the_last_vote_can_be_revised(api, load):
    load([row(0), row(1)])
    annotator = api("annotator")
    first = annotator.post(NEXT).json()
    vote(annotator, first, preference=1)
    assert vote(annotator, first, both_bad=True).status_code == 201
    assert [(one.both_bad, one.superseded) for one in Judgment.objects.order_by("pk")] == [(False, True), (True, False)]
    vote(annotator, annotator.post(NEXT).json(), preference=0)
    assert vote(annotator, first, preference=3).status_code == 409


def test_a_skip_needs_a_reason_and_is_final(api, load):
    load([row()])
    annotator = api("annotator")
    shown = annotator.post(NEXT).json()
    url = f"/api/v1/assignments/{shown['id']}/skip/"
    assert list(annotator.post(url, {"reason": " "}).json()) == ["reason"]
    assert annotator.post(url, {"reason": "I cannot read it."}).status_code == 204
    assert vote(annotator, shown, preference=1).status_code == 409
    assert annotator.post(NEXT).status_code == 204


def test_a_bad_vote_names_its_field(api, load):
    load([row()])
    annotator = api("annotator")
    shown = annotator.post(NEXT).json()
    wrong = {"preference": [4, 1.5, True, None, "left"], "confidence": [2, "nan"], "reason": ["x" * 5001, []]}
    for field, values in wrong.items():
        for value in values:
            assert list(vote(annotator, shown, **{"preference": 1, field: value}).json()) == [field]
    for body in ({}, {"preference": 1, "both_bad": True}):
        assert list(vote(annotator, shown, **body).json()) == ["preference"]
    assert not Judgment.objects.exists()


def test_nobody_votes_on_anothers_assignment(api, load):
    load([row()])
    shown = api("annotator").post(NEXT).json()
    assert vote(api("annotator", "annotator-2"), shown, preference=1).status_code == 404
    assert api("service").post(NEXT).status_code == 403
