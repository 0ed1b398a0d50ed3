from datetime import timedelta

import pytest
from django.utils import timezone

from annotations.models import Annotator, Assignment, Judgment
from annotations.pages import context
from annotations.rendering import cpu_limit
from support.crowd import new_annotator
from support.rows import row

URL = "/p/study/"


@pytest.fixture
def web(signed_in):
    return signed_in("annotator")


@pytest.fixture
def configure(project):
    def change(**settings):
        project.settings |= settings
        project.save()

    return change


def question(page):
    return page.context["task"].latest.source


def answer(web, value, url=URL, **fields):
    return submit(web, web.get(url), value, **fields)


def submit(web, page, value, **fields):
    """Sends the ballot of a page that may have been loaded long ago."""
    shown = {"assignment": page.context["assignment_id"], "replaces": page.context.get("replaces") or ""}
    return web.post(URL, {**shown, "answer": value, **fields}, follow=True)


@pytest.mark.parametrize("flipped", [False, True])
def test_a_vote_for_a_goes_to_the_text_shown_as_a(web, load, flipped):
    load([row()])
    web.get(URL)
    Assignment.objects.update(flipped=flipped)
    assert ("Second" if flipped else "First") in web.get(URL).context["task"].sides[0].html
    answer(web, "3", confidence="0.9", reason="Clearer.")
    vote = Judgment.objects.get()
    assert (vote.preference, vote.confidence, vote.reason) == (-3 if flipped else 3, 0.9, "Clearer.")


def test_no_page_shows_a_model_an_id_metadata_or_anothers_vote(web, load):
    secrets = {"id": "secret-id", "metadata": {"k": "secret-note"}, "category": "secret-kind"}
    load([row(**secrets), row(winner="a", annotator="secret-voter", reason="secret-reason")])
    pages = [web.get(URL), answer(web, "1"), web.get(URL + "revise/"), web.get("/")]
    assert "First answer" in pages[0].text
    for page in pages:
        assert not any(word in page.text for word in ("secret-", "model-alpha", "model-beta"))
        assert "unsafe" not in page.headers["Content-Security-Policy"]


def test_a_double_submit_is_one_vote(web, load):
    load([row(1), row(2)])
    data = {"assignment": web.get(URL).context["assignment_id"], "answer": "both_bad"}
    web.post(URL, data, follow=True)
    assert "1 done · 1 left" in web.post(URL, data, follow=True).text
    assert Judgment.objects.get().both_bad


def test_revising_shows_the_old_answer_and_supersedes_it(web, load):
    load([row(1), row(2)])
    first = question(web.get(URL))
    second = question(answer(web, "2", reason="At first sight.", confidence="0.6"))
    page = web.get(URL + "revise/")
    assert all(text in page.text for text in (first, "<b>A better</b>", "At first sight."))
    assert page.context["form"]["confidence"][1].data["selected"]
    assert question(answer(web, "-1", URL + "revise/")) == second != first
    assert Judgment.objects.current().get().shown_preference == -1


def test_a_stale_tab_cannot_change_an_older_vote(web, load):
    load([row(1), row(2)])
    first = web.get(URL).context["assignment_id"]
    answer(web, "1")
    answer(web, "1")
    assert "Only your last vote" in web.post(URL, {"assignment": first, "answer": "-3"}, follow=True).text
    assert Judgment.objects.count() == 2


def test_a_stale_tab_shows_both_answers_before_it_replaces_a_vote(web, load):
    load([row(1), row(2)])
    stale = web.get(URL)
    answer(web, "2", reason="<b>Thought through</b>")
    asked = submit(web, stale, "-1", reason="Second thoughts")
    assert (asked.status_code, Judgment.objects.get().reason) == (409, "<b>Thought through</b>")
    assert all(text in asked.text for text in ("Not saved", "A better", "&lt;b&gt;Thought through", "Second thoughts"))
    for _ in range(2):
        assert "Last vote saved: B slightly better" in submit(web, asked, "-1", reason="Second thoughts").text
    assert (Judgment.objects.count(), Judgment.objects.current().get().reason) == (2, "Second thoughts")


def test_a_stale_revision_does_not_replace_a_newer_one(web, load, configure):
    configure(reason="required")
    load([row(1), row(2)])
    answer(web, "1", reason="First")
    stale = web.get(URL + "revise/")
    answer(web, "2", URL + "revise/", reason="Newer")
    incomplete = submit(web, stale, "-3")
    assert (incomplete.status_code, submit(web, incomplete, "-3", reason="Stale").status_code) == (400, 409)
    assert Judgment.objects.current().get().reason == "Newer"


def test_a_missing_required_field_keeps_the_rest_of_the_answer(web, load, configure):
    configure(confidence="required")
    load([row()])
    page = answer(web, "-2", reason="<kept>")
    assert page.status_code == 400
    assert all(text in page.text for text in ("Say how sure", "&lt;kept&gt;", 'chosen" name="answer" value="-2"'))
    assert not Judgment.objects.exists()


def test_the_simple_scale_without_extras(web, load, configure):
    configure(scale="simple", confidence="off", reason="off")
    load([row(1), row(2)])
    page = web.get(URL).text
    assert page.count('name="answer"') == 4
    assert "<textarea" not in page
    assert 'name="confidence"' not in page
    assert "Last vote saved: B better." in answer(web, "-2").text
    assert not Judgment.objects.get().graded


def test_a_skip_needs_a_reason(web, load):
    load([row(1), row(2)])
    data = {"assignment": web.get(URL).context["assignment_id"], "reason": " "}
    refused = web.post(URL + "skip/", data, follow=True)
    assert "Say why" in refused.text
    assert question(web.post(URL + "skip/", data | {"reason": "Too hard"}, follow=True)) != question(refused)
    assert Assignment.objects.get(state="skipped").skip_reason == "Too hard"


def test_waiting_for_others_differs_from_being_done(web, signed_in, load, configure):
    configure(overlap=1)
    load([row()])
    signed_in("annotator", "annotator-2").get(URL)
    assert "Others hold the rest" in web.get(URL).text
    Assignment.objects.update(expires=timezone.now() - timedelta(seconds=1))
    assert "All done" in answer(web, "0").text


@pytest.mark.parametrize("action", ["", "skip/"])
def test_only_ones_own_assignment_can_be_answered(web, signed_in, load, action):
    load([row()])
    theirs = signed_in("annotator", "annotator-2").get(URL).context["assignment_id"]
    for assignment, status in ((theirs, 404), ("x", 400), (10**30, 400)):
        data = {"assignment": assignment, "answer": "1", "reason": "Why"}
        assert web.post(URL + action, data).status_code == status
    assert not Assignment.objects.exclude(state="open").exists()


def test_only_active_voters_reach_a_project(client, web, signed_in):
    assert client.get(URL).url == f"/login/?next={URL}"
    assert signed_in("service").get(URL).status_code == 404
    assert web.get(URL + "revise/").url == URL
    web.member.is_active = False
    web.member.save()
    assert "Page not found" in web.get(URL).text


def test_home_shows_progress_and_makes_no_annotator(web, signed_in, load):
    load([row(number) for number in range(4)])
    page = signed_in("curator").get("/").text
    assert "0 done · 4 left" in page
    assert 'href="/admin/"' in page
    assert not Annotator.objects.exists()
    answer(web, "1")
    assert "1 done · 3 left" in web.get("/").text
    assert 'href="/admin/"' not in web.get("/").text
    load([row(number) for number in range(100, 100 + context.MAX_COUNTED)])
    assert "1 done · 500+ left" in web.get("/").text


def test_a_chat_too_costly_to_format_is_still_shown_in_order(web, load, monkeypatch):
    monkeypatch.setattr(cpu_limit, "SECONDS", -1)
    load([row(prompt=[{"role": "user", "content": f"<turn {number}>"} for number in range(3)])])
    page = web.get(URL).text
    assert page.index("&lt;turn 0") < page.index("&lt;turn 1") < page.index("&lt;turn 2")


def test_the_last_question_stays_out_of_the_earlier_messages_when_tools_follow_it(web, load):
    call = {"type": "function", "function": {"name": "tide", "arguments": "{}"}}
    chat = [{"role": role, "content": f"Turn {n}"} for n, role in enumerate(["user", "assistant", "user"])]
    chat += [{"role": "assistant", "content": "", "tool_calls": [call]}, {"role": "tool", "content": "High at six"}]
    load([row(prompt=chat)])
    earlier, _, rest = web.get(URL).text.partition("</details>")
    assert "2 earlier messages" in earlier
    assert rest.index("Turn 2") < rest.index("Tool call: tide") < rest.index("High at six")


def test_the_script_gets_the_next_comparison_in_the_answer_to_its_vote(web, load):
    load([row(number) for number in range(2)])
    first = web.get(URL)
    vote = {"assignment": first.context["assignment_id"], "answer": "2"}
    second, again = (web.post(URL, vote, headers={"Tiebreak-Swap": "1"}) for _ in range(2))
    assert (second.status_code, Judgment.objects.count()) == (200, 1)
    assert question(first) != question(second) == question(again)
    assert "Last vote saved: A better." in second.text
    # Without the script, reloading the page must not send the vote again.
    assert web.post(URL, vote).url == URL


def test_a_long_queue_is_counted_exactly_for_someone_who_has_met_most_of_it(project, load, configure, monkeypatch):
    monkeypatch.setattr(context, "MAX_COUNTED", 3)
    load([*(row(number) for number in range(20)), *(row(number, winner="a", annotator="busy") for number in range(18))])
    configure(overlap=3)
    assert [context.tasks_waiting(new_annotator(project, name)) for name in ("new", "busy")] == [4, 2]
