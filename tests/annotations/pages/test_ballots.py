"""Criteria, ranks and rewrites as the page's form sends them."""

import pytest
from django.db import connection

from annotations.criteria import decode
from annotations.models import Assignment, Judgment
from support.rows import row
from tiebreak.projects.configuration import configure

URL = "/p/study/"
SAFETY, TONE = {"name": "safety", "question": "Which is safer?"}, {"name": "tone & wit", "question": "Is <b> kinder?"}


@pytest.fixture
def web(signed_in):
    return signed_in("annotator")


@pytest.fixture
def settle(project):
    return lambda **settings: configure(project, settings, actor="test")


def send(web, page, fields):
    hidden = {name: page.context[name] or "" for name in ("replaces", "shown")}
    return web.post(URL, {"assignment": page.context["assignment_id"], **hidden, **fields}, follow=True)


def unflipped(web):
    web.get(URL)
    Assignment.objects.update(flipped=False)
    return web.get(URL)


def test_a_plain_project_loads_none_of_the_other_tasks(web, load):
    load([row()])
    page = web.get(URL).text
    assert (page.count("<script"), page.count('rel="stylesheet"')) == (1, 3)
    assert not any(word in page for word in ("criteri", "rank", "rewrit", "zoom", 'name="shown"'))


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL also takes locks by queries.")
def test_a_plain_round_makes_no_queries_for_the_other_tasks(web, load, settle, django_assert_max_num_queries):
    settle(gold_rate=0)
    load([row(number) for number in range(3)])
    page = send(web, web.get(URL), {"answer": "1"})
    with django_assert_max_num_queries(25):
        web.post(URL, {"assignment": page.context["assignment_id"], "answer": "1"}, headers={"Tiebreak-Swap": "1"})


@pytest.mark.parametrize("flipped", [False, True])
def test_answers_follow_their_names_when_the_list_changes_under_the_page(web, load, settle, flipped):
    settle(criteria=[SAFETY, TONE])
    load([row()])
    web.get(URL)
    Assignment.objects.update(flipped=flipped)
    page = web.get(URL)
    settle(criteria=[TONE, {"name": "brevity", "question": "Which is shorter?"}, SAFETY])
    fields = {"answer": "1", "criterion-safety": "3", "criterion-tone+&+wit": "0", "reason": "Kept"}
    refused = send(web, page, fields)
    assert refused.status_code == 400
    assert "Answer “Which is shorter?”." in refused.text
    assert all(text in refused.text for text in ('safety:3" value="3" checked', 'wit:0" value="0" checked', "Kept"))
    assert "Is <b>" not in refused.text
    send(web, refused, fields | {"criterion-brevity": "-1"})
    sign = -1 if flipped else 1
    assert decode(Judgment.objects.get().criteria) == {"safety": 3 * sign, "tone & wit": 0, "brevity": -sign}
    assert 'safety:3" value="3" checked' in web.get(URL + "revise/").text


def test_revising_on_the_simple_scale_shows_the_criteria(web, load, settle):
    settle(criteria=[SAFETY], scale="simple")
    load([row()])
    send(web, web.get(URL), {"answer": "2", "criterion-safety": "-2"})
    page = web.get(URL + "revise/").text
    assert 'safety:-2" value="-2" checked' in page
    assert 'chosen" name="answer" value="2"' in page


def test_boxes_that_only_changed_their_line_ends_are_no_rewrite(web, load, settle):
    settle(rewrites=True)
    load([row(response_a="One\ntwo\rthree\n", response_b="Four\r\nfive")])
    send(web, unflipped(web), {"answer": "2", "rewrite-A": "One\r\ntwo\r\nthree\r\n", "rewrite-B": "Four\r\nfive"})
    assert Judgment.objects.get().rewrite == ""


@pytest.mark.parametrize(
    ("edits", "cause"),
    [({"rewrite-B": "<Mine>"}, "You edited B."), ({"rewrite-A": "Ours", "rewrite-B": "<Mine>"}, "You edited A and B.")],
)
def test_an_edit_of_the_loser_comes_back_with_the_cause(web, load, settle, edits, cause):
    settle(rewrites=True)
    load([row()])
    refused = send(web, unflipped(web), {"answer": "2", **edits})
    assert (refused.status_code, Judgment.objects.count()) == (400, 0)
    assert all(text in refused.text for text in (cause, "&lt;Mine&gt;</textarea>", 'aria-invalid="true"'))
    saved = send(web, refused, {"answer": "-2", **edits, "rewrite-A": ""})
    assert Judgment.objects.values_list("rewrite", "rewritten").get() == ("<Mine>", "b")
    assert "B better, with a rewrite" in web.get(URL + "revise/").text
    assert saved.status_code == 200


def test_a_text_that_was_replaced_under_the_page_does_not_return_as_a_rewrite(web, load, settle, command):
    settle(rewrites=True)
    load([row(response_a="Call 555-0100.")])
    page = unflipped(web)
    command("erase", "study", "--containing", "555-0100", "--replace", "us", "--yes")
    refused = send(web, page, {"answer": "2", "rewrite-A": "Call 555-0100.", "reason": "Kept"})
    assert (refused.status_code, Judgment.objects.count()) == (409, 0)
    assert ("555-0100" in refused.text, "Call us." in refused.text, "Kept" in refused.text) == (False, True, True)


@pytest.fixture
def pool(load, settle):
    settle(task="rank", rank_size=4, gold_rate=0)
    load([{"prompt": "Why?", "responses": [{"text": f"Because {n}.", "model": f"model-{n}"} for n in range(4)]}])


RANKS = {"rank-A": "1", "rank-B": "2", "rank-C": "3", "rank-D": "3"}


@pytest.mark.parametrize("fields", [{"answer": "3"}, RANKS | {"rank-D": "5"}, RANKS | {"rank-D": "x"}])
def test_a_ranking_needs_a_valid_rank_for_each_response(web, pool, fields):
    assert "0 done · 1 left" in web.get("/").text
    refused = send(web, web.get(URL), fields)
    assert (refused.status_code, "Give a rank to" in refused.text, Judgment.objects.count()) == (400, True, 0)


def test_ranks_do_not_move_to_other_responses_when_one_is_erased_under_the_page(web, pool, command):
    page = web.get(URL)
    assignment = Assignment.objects.get()
    own = {assignment.comparison.response_a, assignment.comparison.response_b}
    erased = next(one for one in assignment.responses if one not in own)
    command("erase", "study", "--containing", erased.text, "--yes")
    refused = send(web, page, RANKS)
    assert (refused.status_code, Judgment.objects.count(), len(refused.context["task"].sides)) == (409, 0, 3)


def test_a_stale_tab_names_the_ranking_that_it_would_replace(web, pool):
    stale = web.get(URL)
    send(web, stale, RANKS)
    assert "already voted “A &gt; B &gt; C = D”" in send(web, stale, RANKS | {"rank-A": "4"}).text
