"""Duels: who is asked and when, the daily budgets, the pairs that are stored, and the scores that they give."""

import json
import threading
import time

import pytest

from annotations.models import Annotator, Comparison, Response
from routing.proxy.jobs import FOLLOW_DUELS
from routing.proxy.models import Spending
from routing.router.batches import BatchList
from routing.router.models import Duel
from routing.router.vote_scores import anchored, vote_examples
from support.crowd import new_annotator, vote_on_next
from support.picture_rows import key_of, part, text
from support.proxy import soon
from support.routing import EASY, HARD
from support.stand_in import DONE, Stream, chunk, completion, refusal, responses_in, usual
from tiebreak.files.provenance import sole_importer
from tiebreak.images import store
from tiebreak.jobs.worker import run_now
from tiebreak.progress import silent


@pytest.fixture
def duels(proxy, set_up):
    """Makes every routed request a duel, and returns a function that gives the stored ones."""
    set_up(duel_rate=1)
    proxy.app.duels.random.seed(0)

    def read():
        proxy.settle()
        return list(Duel.objects.order_by("created"))

    return read


def pairs():
    return [
        {side.model: side.text for side in (one.response_a, one.response_b)}
        for one in Comparison.objects.order_by("pk")
    ]


def test_there_are_none_by_default_nor_for_a_named_model(proxy, stand_in, set_up):
    proxy.ask()
    proxy.settle()
    set_up(duel_rate=1)
    proxy.ask(model="dear")
    proxy.settle()
    assert (len(stand_in.requests), Duel.objects.count(), Comparison.objects.count()) == (2, 0, 0)


def test_the_rival_is_asked_after_the_caller_is_served_and_the_pair_goes_to_people(proxy, project, stand_in, duels):
    first, second = threading.Event(), threading.Event()
    rival = json.dumps(completion("Rival").body).encode()
    stand_in.answers.extend([Stream([chunk("Ser"), first, chunk("ved", "stop"), DONE]), Stream([second, rival])])
    chunks = proxy.ask([{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}], stream=True)
    assert (next(chunks).choices[0].delta.content, len(stand_in.requests)) == ("Ser", 1)
    first.set()
    assert len(list(chunks)) == 1
    soon(lambda: len(stand_in.requests) == 2)
    assert not Comparison.objects.exists()
    second.set()
    (duel,) = duels()
    assert stand_in.bodies[1] == {"model": "cheap", "messages": stand_in.bodies[0]["messages"], "max_tokens": 4096}
    assert pairs() == [{"dear": "Served", "cheap": "Rival"}]
    assert (duel.model, duel.rival, duel.cost) == ("dear", "cheap", pytest.approx(7e-6))
    assert [one["content"] for one in duel.comparison.prompt.messages] == ["Be kind.", "Hi"]
    assert vote_on_next(new_annotator(project)).comparison == duel.comparison


def test_the_rate_is_a_share_and_a_days_duels_are_one_import_with_either_model_first(proxy, project, set_up, duels):
    set_up(duel_rate=0.5)
    for number in range(80):
        proxy.ask(f"Question {number}")
    assert 30 <= len(duels()) <= 50
    assert project.imports.get().report["added"] == Comparison.objects.count() == len(duels())
    assert set(Comparison.objects.values_list("response_a__model", flat=True)) == {"dear", "cheap"}


def test_tools_calls_reasoning_and_pictures_are_kept(proxy, project, stand_in, duels):
    call = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    stand_in.answers.extend([completion(None, "tool_calls", tool_calls=[call]), completion("<think>Hm.</think>Red.")])
    tools = [{"type": "function", "function": {"name": "look"}}]
    proxy.text([{"role": "user", "content": [part("red"), text("Which colour?")]}], tools=tools)
    prompt = duels()[0].comparison.prompt
    assert (prompt.messages[0]["images"], prompt.tool_definitions) == ([key_of("red")], tools)
    assert store.find(project, key_of("red"))
    dear, cheap = (Response.objects.get(model=name).messages[0] for name in ("dear", "cheap"))
    assert (dear["tool_calls"][0]["function"], cheap["content"]) == (call["function"], "Red.")
    assert cheap["reasoning_content"] == "Hm."


@pytest.mark.parametrize(
    ("answer", "request_has"),
    [
        (completion("One"), {"n": 2}),
        *(
            (completion("A cat"), {"messages": [{"role": "user", "content": [text("What is it?"), given]}]})
            for given in (
                {"type": "image_url", "image_url": {"url": "https://example.com/cat.png"}},
                {"type": "image_url", "image_url": {"url": "cat.png"}},
                {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
                {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}},
            )
        ),
    ],
)
def test_nothing_is_paid_for_a_pair_that_could_not_be_judged(proxy, stand_in, duels, answer, request_has):
    stand_in.answers.append(answer)
    proxy.ask(**request_has)
    assert (duels(), len(stand_in.requests)) == ([], 1)


@pytest.mark.parametrize(
    ("answer", "outcome"), [(refusal(500, "Hello?"), "failed"), (completion("Hel", "length"), "cut")]
)
def test_a_rival_that_gives_no_answer_makes_no_pair(proxy, stand_in, duels, answer, outcome):
    stand_in.answers.extend([completion("Served"), answer])
    proxy.ask()
    assert [(one.outcome, one.comparison, "Hel" in one.error) for one in duels()] == [(outcome, None, False)]
    assert not Response.objects.exists()


def test_cut_and_empty_answers_are_judged_as_the_caller_would_get_them(proxy, stand_in, duels):
    for answers in (
        (completion(None, "length"), completion("Whole")),
        (completion("Whole"), completion("Ha", "length")),
    ):
        stand_in.answers.extend(answers)
        proxy.ask(max_tokens=5)
        duels()
    assert pairs() == [{"dear": "", "cheap": "Whole"}, {"dear": "Whole", "cheap": "Ha"}]


def test_duels_wait_for_an_import_of_their_project_without_holding_the_thread(proxy, project, duels):
    with sole_importer(project):
        proxy.ask()
        soon(lambda: proxy.app.duels.waiting)
        time.sleep(0.1)
        assert proxy.app.duels.thread._pool.submit(int).result(30) == 0
    assert duels()[0].comparison


def test_the_rival_is_mostly_the_default_and_never_one_that_is_unpriced_or_unfit(proxy, router, endpoint, duels):
    prices = ("--price-in", 1, "--price-out", 1)
    endpoint("new", *prices)
    endpoint("tiny", *prices, "--context-tokens", 5)
    endpoint("unpriced")
    proxy.catch_up()
    for number in range(60):
        assert proxy.model_for(f"{EASY[0]} case {number}") == "cheap"
    rivals = [one.rival for one in duels()]
    assert set(rivals) == {"dear", "new"}
    assert rivals.count("dear") >= 45


def test_the_daily_budget_holds_with_many_duels_at_once(proxy, stand_in, endpoint, set_up, duels):
    endpoint("cheap", "--price-in", 0, "--price-out", 1000)
    set_up(duel_daily_budget=0.2)
    go_on = threading.Event()
    slow = Stream([go_on, json.dumps(completion("Rival").body).encode()])
    stand_in.answer = lambda body: slow if body["model"] == "cheap" else usual(body)
    for number in range(20):
        proxy.ask(f"Question {number}", max_tokens=50)
    soon(lambda: len(stand_in.requests) == 20 + 4)
    go_on.set()
    # Each may cost 0.05 and does cost 0.02.
    assert len(duels()) == 8
    assert Spending.objects.get(purpose="duels").cost == pytest.approx(0.16)


def test_an_erased_text_stays_out_and_a_retraction_can_be_undone(proxy, project, command, duels):
    proxy.ask("Something harmless")
    proxy.ask("My name is Secret Person")
    duels()
    command("erase", project.slug, "--containing", "Secret Person", "--yes")
    proxy.ask("Still Secret Person")
    assert [one.comparison is None for one in duels()] == [False, True, True]
    batch = project.imports.get().pk
    command("retract", project.slug, batch)
    proxy.ask("After the retraction")
    assert [one.comparison is None for one in duels()] == [True, True, True, False]
    command("retract", project.slug, batch, "--undo")
    assert [one.comparison and one.comparison.prompt.text for one in duels()] == [
        *("Something harmless", None, None, "After the retraction")
    ]


def test_the_judge_takes_only_duels_and_keeps_to_its_daily_budget(
    proxy, project, load, endpoint, set_up, duels, stand_in
):
    load([{"prompt": "From a study", "response_a": "a", "response_b": "b"}])
    endpoint("judge", "--price-in", 0, "--price-out", 1000, "--max-tokens", 20)
    set_up(duel_judge="judge", duel_judge_daily_budget=0.125)
    for number in range(5):
        proxy.ask(f"Question {number}")
    duels()
    assert project.jobs.filter(kind=FOLLOW_DUELS, status="waiting").count() == 1
    assert [run_now(FOLLOW_DUELS, project, progress=silent)["judged"] for _ in range(2)] == [3, 0]
    assert sum(Spending.objects.filter(purpose="judge").values_list("cost", flat=True)) == pytest.approx(0.12)
    set_up(duel_judge_daily_budget=1)
    project.refresh_from_db()
    assert run_now(FOLLOW_DUELS, project, progress=silent)["judged"] == 2
    assert "From a study" not in str(stand_in.bodies)


def test_a_judge_scores_a_duel_until_a_person_does_and_a_tie_keeps_to_the_routers_scale(
    proxy, project, router, load, command, endpoint, stand_in, duels
):
    def scores():
        return {one.line.task: (one.line.scores, one.line.source) for one in vote_examples(BatchList(project), silent)}

    easy, hard = f"{EASY[0]} case", f"{HARD[0]} case"
    stand_in.answer = lambda body: (
        usual(body) if responses_in(body) or body["model"] == "cheap" or easy in str(body) else completion("good")
    )
    load([{"prompt": "From a study", "response_a": "good", "response_b": "b", "model_a": "cheap", "model_b": "dear"}])
    proxy.ask(easy)
    proxy.ask(hard)
    tie, decided = duels()
    endpoint("judge")
    assert command("judge", project.slug, "--endpoint", "judge")["judged"] == 3
    assert (tie.anchor, decided.anchor) == ("dear", "dear")
    assert min(tie.anchor_score, decided.anchor_score) > 0.9
    command("rename", project.slug, "cheap", "renamed")
    assert scores() == {
        easy: (pytest.approx({"cheap": tie.anchor_score, "dear": tie.anchor_score}), "duels"),
        hard: ({"cheap": 0, "dear": pytest.approx(decided.anchor_score)}, "duels"),
    }
    texts = {"response_a": f"cheap on {hard}", "response_b": "good", "model_a": "cheap", "model_b": "dear"}
    load([{"prompt": hard, **texts, "winner": "a", "annotator": "annotator-1"}])
    assert scores()[hard] == (pytest.approx({"cheap": 1, "dear": 1 - decided.anchor_score}), "votes")
    Annotator.objects.filter(kind="model").update(status="excluded")
    assert list(scores()) == [hard]
    assert decided.comparison.judgments.count() == 2


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (0.5, [(0.5, 0), (0.5, 0.5), (0.5, 1)]),
        (0.9, [(0.9, 0), (0.9, 0.9), (0.1, 1)]),
        (0.2, [(0.8, 0), (0.2, 0.2), (0.2, 1)]),
    ],
)
def test_a_win_and_a_loss_are_the_same_size_wherever_the_anchor_is(score, expected):
    assert [anchored(lead, score) for lead in (-1, 0, 1)] == [pytest.approx(one) for one in expected]
