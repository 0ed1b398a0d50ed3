from collections import Counter
from itertools import count

import pytest
from django.core.management import CommandError

from annotations.generation import run as generation
from annotations.models import Comparison, Response
from support.rows import row
from support.stand_in import completion, usual
from tiebreak.jobs.models import Job
from tiebreak.jobs.queue import enqueue
from tiebreak.jobs.worker import claim, execute, put_back, run
from tiebreak.projects.configuration import find_or_create_project

# An answer of 20 tokens then costs $0.02, and its prompt nothing.
PRICED = ("--price-in", "0", "--price-out", "1000")


@pytest.fixture
def study(load, endpoint):
    load([{"prompt": f"Question {number}?", "category": "quiz", "metadata": {"set": "x"}} for number in range(6)])
    for name in ("new", "old", "third"):
        endpoint(name, *PRICED)


@pytest.fixture
def generate(command):
    return lambda *arguments: command("generate", "study", "--endpoint", *arguments)


def pairs():
    models = Comparison.objects.values_list("response_a__model", "response_b__model")
    return Counter(" ".join(sorted(pair)) for pair in models)


def each_different(stand_in):
    numbers = count()
    stand_in.answer = lambda body: completion(f"Answer {next(numbers)}.")


def test_it_fills_in_responses_and_comparisons_once(study, generate, stand_in, signed_in):
    report = generate("new", "old")
    assert [report[name] for name in ("generated", "failed", "stopped", "comparisons")] == [12, 0, None, 6]
    assert (report["cost"], report["estimate"]["calls"], pairs()) == (pytest.approx(0.24), 12, {"new old": 6})
    assert set(Comparison.objects.values_list("wanted", "metadata")) == {(3, '{"set":"x"}')}
    assert "old on Question" in signed_in("annotator").get("/p/study/").text
    again = generate("new", "old")
    assert (again["generated"], again["cost"], again["batch"], len(stand_in.requests)) == (0, 0, None, 12)


def test_two_system_prompts_on_one_model_are_two_models(load, endpoint, generate, stand_in):
    load([{"prompt": "Why?"}])
    for name in ("brief", "long"):
        endpoint(name, "--model", "same", "--system-prompt", f"Be {name}.")
    generate("brief", "long")
    assert pairs() == {"brief long": 1}
    assert sorted(body["messages"][0]["content"] for body in stand_in.bodies) == ["Be brief.", "Be long."]


def test_a_later_model_meets_all_others_or_only_the_one_named(study, generate, endpoint):
    generate("old")
    generate("third")
    generate("new", "--against", "old")
    assert pairs() == {"old third": 6, "new old": 6}
    with pytest.raises(CommandError, match="Did you mean 'old'"):
        generate("new", "--against", "olde")


def test_imported_responses_are_not_asked_for_and_gold_is_left_alone(load, endpoint, generate, stand_in):
    load([row(1, model_a="old")])
    load([{"prompt": "Unanswered?"}])
    load([row(2, winner="a")], "--kind", "gold")
    endpoint("old")
    generate("old")
    assert [body["messages"][0]["content"] for body in stand_in.bodies] == ["Unanswered?"]


def test_samples_meet_in_turn_or_each_other(study, generate, stand_in):
    each_different(stand_in)
    generate("new", "--samples", "3")
    assert pairs() == {"new new": 18}
    generate("old", "third", "--samples", "2", "--against", "new")
    assert pairs() == {"new new": 18, "new old": 18, "new third": 18}


def test_a_sample_that_repeats_another_is_not_paid_for_twice(study, generate, stand_in):
    report = generate("new", "--samples", "3")
    assert (report["generated"], report["repeated"]) == (6, 12)
    generate("new", "--samples", "3")
    assert len(stand_in.requests) == 18


def test_the_estimate_calls_nothing_and_learns_the_answers_length(study, generate, stand_in):
    first = generate("new", "--dry-run")["estimate"]
    assert (first["calls"], first["cost"], stand_in.requests) == (6, pytest.approx(6 * 0.5), [])
    generate("new")
    assert generate("new", "--samples", "2", "--dry-run")["estimate"]["cost"] == pytest.approx(6 * 0.02)


def test_concurrency_is_bounded(study, generate, endpoint, stand_in):
    stand_in.delay = 0.1
    endpoint("new", "--concurrency", "3")
    generate("new", "--samples", "2")
    assert stand_in.most_busy == 3


@pytest.mark.parametrize("limit", [(), ("--max-tokens", "20"), ("--max-tokens", "50")])
@pytest.mark.parametrize("usage", [True, False])
def test_the_cap_holds_under_concurrency(load, endpoint, generate, stand_in, limit, usage):
    load([{"prompt": f"Question {number}?"} for number in range(100)])
    for name in ("new", "old"):
        endpoint(name, *PRICED, "--concurrency", "16", *limit)
    stand_in.delay, stand_in.answer = 0.02, usual if usage else lambda body: completion(body["model"], usage=None)
    report = generate("new", "old", "--max-cost", "1.01")
    assert (report["stopped"], report["generated"]) == ("max_cost", len(stand_in.requests))
    assert 0 < len(stand_in.requests) <= 50
    assert all("max_tokens" in body for body in stand_in.bodies)
    if usage:
        assert (report["generated"], report["cost"]) == (50, pytest.approx(1))
        assert (stand_in.most_busy > 8) == bool(limit)


def test_the_cap_allows_for_tokens_that_the_server_adds(load, endpoint, generate, stand_in):
    load([{"prompt": f"Question {number}?"} for number in range(50)])
    endpoint("new", "--price-in", "100", "--price-out", "0", "--concurrency", "32")
    stand_in.answer = lambda body: completion("Yes.", usage={"prompt_tokens": 900, "completion_tokens": 1})
    assert generate("new", "--max-cost", "1")["cost"] == pytest.approx(0.99)


def test_an_answer_that_the_last_of_the_money_cut_is_asked_for_again_later(study, generate, stand_in):
    stand_in.answers.append(completion("Half", "length", {"prompt_tokens": 1, "completion_tokens": 100}))
    report = generate("new", "--max-cost", "0.1")
    assert (stand_in.bodies[0]["max_tokens"], report["stopped"], report["failed"]) == (100, "max_cost", 0)
    assert generate("new")["generated"] == 6


def test_no_cap_is_promised_that_cannot_hold(study, generate, endpoint, stand_in):
    endpoint("free")
    with pytest.raises(CommandError, match="none is set for free"):
        generate("free", "--max-cost", "1")
    assert (generate("new", "--max-cost", "0")["stopped"], stand_in.requests) == ("max_cost", [])
    endpoint("new", "--max-tokens", "5")
    with pytest.raises(CommandError, match="ignores the output limit"):
        generate("new", "--max-cost", "1")
    assert len(stand_in.requests) == 1


def test_another_attempt_at_a_job_spends_only_what_is_left(project, study, endpoint, stand_in):
    endpoint("new", "--max-tokens", "20", "--concurrency", "1")
    job = enqueue("generate", project, {"order": {"endpoints": ["new"], "max_cost": 0.09}, "actor": "test"})

    def die(done, total, message):
        if done == 2:
            raise SystemExit

    with pytest.raises(SystemExit):
        execute(attempt := claim(job.pk), die)
    put_back(attempt, "It died.")
    run(job.pk)
    job.refresh_from_db()
    # The third call was under way, and may have been billed.
    assert (job.result["stopped"], Response.objects.count(), project.imports.count()) == ("max_cost", 3, 2)


def test_one_name_never_mixes_two_models(study, generate, endpoint, command):
    batch = generate("new")["batch"]
    endpoint("new", "--concurrency", "2", "--max-tokens", "99")
    assert generate("new")["generated"] == 0
    endpoint("new", "--system-prompt", "Be brief.")
    with pytest.raises(CommandError, match="must not mix two"):
        generate("new")
    command("retract", "study", batch)
    assert generate("new")["generated"] == 6


def test_a_run_is_retracted_and_restored_like_a_file(study, generate, command):
    batch = generate("new", "old")["batch"]
    assert command("imports", "study")["imports"][-1]["added"] == 18
    command("retract", "study", batch)
    assert (Response.objects.count(), pairs()) == (0, {})
    command("retract", "study", batch, "--undo")
    assert (generate("new", "old")["generated"], pairs()) == (0, {"new old": 6})


def test_a_renamed_model_keeps_its_responses(study, generate, command, load):
    generate("new", "old")
    command("rename", "study", "new", "v2")
    load([{"prompt": "One more?"}])
    assert (generate("new", "old")["generated"], pairs()) == (2, {"old v2": 7})


def test_an_erased_text_does_not_come_back(study, generate, command, stand_in):
    command("erase", "study", "--containing", "Jane Roe", "--yes")
    command("erase", "study", "--containing", "555-0100", "--replace", "NUMBER", "--yes")
    stand_in.answers += [completion("Ask jane roe."), completion("Call 555-0100.")]
    assert generate("new")["endpoints"][0]["filtered"] == 1
    assert [one.text for one in Response.objects.exclude(text__contains="Question")] == ["Call NUMBER."]


def test_a_prompt_that_is_erased_in_mid_run_gets_no_response(study, generate, command, monkeypatch):
    def erase_first(self, wanted, tasks=generation._Generator._tasks):
        made = list(tasks(self, wanted))
        command("erase", "study", "--containing", "Question 3", "--replace", "Gone", "--yes")
        return iter(made)

    monkeypatch.setattr(generation._Generator, "_tasks", erase_first)
    assert generate("new")["failed"] == 1
    assert not Response.objects.filter(text__contains="Question 3").exists()


def test_a_verdict_tells_of_the_answers_that_it_lacks(study, generate, command, stand_in):
    stand_in.answer = lambda body: completion("Half", "length") if body["model"] == "new" else usual(body)
    stand_in.answers.append(completion("Whole."))
    generate("new")
    generate("old")
    (warning,) = command("compare", "study", "new", "old")["warnings"]
    assert warning.startswith("Some calls to new gave no response")
    assert warning.endswith("5 cut at the output limit.")


def test_a_project_runs_one_job_of_calls_at_a_time_and_holds_up_no_other(project):
    first, second = (enqueue(kind, project) for kind in ("generate", "judge"))
    theirs = enqueue("generate", find_or_create_project("other"))
    assert claim(first.pk)
    assert (list(Job.objects.due()), claim(second.pk)) == ([theirs], None)


def test_the_api_estimates_and_then_queues(study, api, stand_in):
    curator, url = api("curator"), "/api/v1/projects/study/generate/"
    assert curator.post(url, {"endpoints": ["new"], "dry_run": True}, format="json").json()["calls"] == 6
    assert "no endpoint 'nwe'" in curator.post(url, {"endpoints": ["nwe"]}, format="json").json()["endpoints"][0]
    queued = curator.post(url, {"endpoints": ["new", "old"], "max_cost": 50}, format="json")
    assert (queued.status_code, stand_in.requests) == (202, [])
    run(queued.json()["id"])
    assert curator.get(queued["Location"]).json()["result"]["generated"] == 12


def test_the_page_starts_only_what_it_has_estimated(study, signed_in, project):
    web, url, asked = signed_in("curator"), "/admin/p/study/generate/", {"endpoints": "new", "samples": 1}
    start = web.post(url, asked).context["asked"]
    assert "Calls to make: 30" in web.post(url, asked | {"samples": 5, "start": start}).text
    assert not project.jobs.filter(kind="generate").exists()
    assert "Waiting for a worker" in web.post(url, asked | {"start": start}, follow=True).text


def test_undoing_a_retraction_forgets_nothing_and_mixes_nothing(study, generate, endpoint, command, stand_in):
    batch = generate("new", "--samples", "2")["batch"]
    command("retract", "study", batch)
    command("retract", "study", batch, "--undo")
    assert generate("new", "--samples", "2", "--dry-run")["estimate"]["calls"] == 0
    endpoint("new", "--model", "newer")
    with pytest.raises(CommandError, match=f"or retract import {batch}"):
        generate("new")
    command("retract", "study", batch)
    generate("new")
    with pytest.raises(CommandError, match="Nothing was restored"):
        command("retract", "study", batch, "--undo")
    assert {text.split()[0] for text in Response.objects.values_list("text", flat=True)} == {"newer"}


def test_the_refusal_names_the_judges_run_that_still_holds_the_responses(study, generate, endpoint, command):
    batch = generate("new", "old")["batch"]
    judged = command("judge", "study", "--endpoint", "third")["batch"]
    command("retract", "study", batch)
    endpoint("new", "--model", "newer")
    with pytest.raises(CommandError, match=f"or retract import {judged}"):
        generate("new")
