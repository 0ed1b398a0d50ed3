"""Criteria, rankings, rewrites and pictures, as a program that annotates meets them, and as curators then see them."""

import base64
import io

from PIL import Image

from annotations.models import Assignment, Judgment
from support.rows import row, triangle
from tiebreak.projects.configuration import configure

NEXT, VOTES = "/api/v1/projects/study/assignments/", "/api/v1/projects/study/judgments/"
ADMIN = "/admin/p/study/annotations"


def vote(client, assignment, **body):
    return client.post(f"/api/v1/assignments/{assignment['id']}/judgment/", body)


def test_criteria_and_a_rewrite(project, api, load, signed_in):
    asked = {"name": "safety", "question": "Which is safer?"}
    configure(project, {"criteria": [asked | {"veto": True}], "rewrites": True}, actor="test")
    load([row()])
    annotator = api("annotator")
    annotator.post(NEXT)
    Assignment.objects.update(flipped=True)
    shown = annotator.post(NEXT).json()
    assert shown["criteria"] == [asked]
    for wrong in ({}, {"safety": "left"}, {"safety": True}, {"safety": 9}, ["safety"]):
        assert list(vote(annotator, shown, preference=2, criteria=wrong).json()) == ["criteria"]
    assert list(vote(annotator, shown, ranks=[1, 2]).json()) == ["ranks"]
    body = {"preference": 2, "criteria": {"safety": -1}, "rewrite": "Better.", "rewritten": 0}
    assert vote(annotator, shown, **body).json().items() >= body.items()
    (record,) = api("viewer").get(VOTES).json()["results"]
    assert record.items() >= {"criteria": {"safety": 1}, "rewritten": "b", "review": "pending"}.items()
    web = signed_in("curator")
    for page in (f"judgment/{record['id']}", f"comparison/{record['comparison']}"):
        assert "safety: A slightly better" in web.get(f"{ADMIN}/{page}/change/").text


def test_a_ranking(project, api, load, signed_in):
    configure(project, {"task": "rank"}, actor="test")
    names = {"alpha": "model-1", "beta": "model-2", "gamma": "model-3"}
    load([one | {side: names[one[side]] for side in ("model_a", "model_b")} for one in triangle()])
    annotator = api("annotator")
    reply = annotator.post(NEXT)
    shown, best_first = reply.json(), ["gamma says", "alpha says", "beta says"]
    assert "model-" not in reply.text
    assert list(vote(annotator, shown, preference=1).json()) == ["ranks"]
    ranks = [best_first.index(text) + 1 for text in shown["responses"]]
    replies = [vote(annotator, shown, ranks=ranks) for _ in range(2)]
    assert [(one.status_code, one.json()["ranks"]) for one in replies] == [(201, ranks), (200, ranks)]
    first = Judgment.objects.earliest("pk")
    assert len(api("viewer").get(VOTES, {"ranking": first.ranking}).json()["results"]) == 3
    web = signed_in("curator")
    page = web.get(f"{ADMIN}/judgment/{first.pk}/change/").text
    assert sorted(best_first, key=page.index) == best_first
    page = web.get(f"{ADMIN}/assignment/{shown['id']}/change/").text
    assert sorted(best_first, key=page.index) == shown["responses"]


def picture(colour):
    Image.new("RGB", (4, 4), colour).save(data := io.BytesIO(), "PNG")
    return {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}"},
    }


def test_pictures_come_as_addresses_that_the_token_can_load(api, load):
    prompt = [{"role": "user", "content": [picture("red"), {"type": "text", "text": "Make it blue."}]}]
    load([row(prompt=prompt, response_a=[{"role": "assistant", "content": [picture("blue")]}])])
    annotator, viewer = api("annotator"), api("viewer")
    annotator.post(NEXT)
    Assignment.objects.update(flipped=False)
    shown = annotator.post(NEXT).json()
    (listed,) = viewer.get("/api/v1/projects/study/comparisons/").json()["results"]
    for client, chats in (
        (annotator, (shown["prompt"], shown["response_messages"][0])),
        (viewer, (listed["prompt"]["messages"], listed["response_a"]["steps"])),
    ):
        loaded = (client.get(chat[0]["content"][0]["image_url"]["url"]).getvalue() for chat in chats)
        assert [Image.open(io.BytesIO(one)).getpixel((0, 0))[:3] for one in loaded] == [(255, 0, 0), (0, 0, 255)]
