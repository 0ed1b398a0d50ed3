import math

import numpy as np
import pytest
import torch

from learning.encoder.encoders import LEXICAL, load_encoder, pin
from routing.controller.conversations.samples import NO_TOOL, Sample, Tool
from routing.controller.engine import rows
from routing.controller.engine.baseline import Similarity
from routing.controller.engine.evaluation import evaluate
from routing.controller.engine.heads import BY_NAME, check_labels
from routing.controller.engine.negatives import Pool, made_up
from routing.controller.engine.network import Choice
from routing.controller.engine.predictions import Answer, Predictor, choose
from routing.controller.engine.texts import read_request, read_tool
from routing.controller.engine.words import bucket, words_of
from tiebreak.errors import BadInput

embed = load_encoder(pin(LEXICAL)).encode
TOOLS = tuple(map(Tool, "abcdef"))


class Scripted(Predictor):
    """It gives no tool 0.1, a 0.65, b 0.25, thinks with chance 0.8, and values every step at 3."""

    def _predict(self, samples, embed):
        for sample in samples:
            prediction = choose(sample, [0.1, 0.65, 0.25, 0, 0, 0, 0])
            prediction.heads.update(think=Answer(True, 0.8, {False: 0.2, True: 0.8}), value=Answer(3.0))
            yield prediction


SAMPLES = [
    Sample("1", "x", [], TOOLS, frozenset("ab"), {"think": 1}, "one"),
    Sample("2", "x", [], TOOLS, frozenset("f"), {"value": 4.0}, "one"),
    Sample("3", "y", [], TOOLS, frozenset({NO_TOOL})),
    Sample("4", "z", [], TOOLS, None, {"stall": 0}),
]


def test_figures_match_a_count_by_hand():
    figures = evaluate(Scripted(), SAMPLES, embed)
    expected = {
        "samples": 4,
        "accuracy": 1 / 3,
        "no_tool_recall": 0,
        "ranking_accuracy": 0.5,
        "top_5_recall": 0.5,
        "calibration_error": 0.65 - 1 / 3,
        "tool_tokens_saved_share": 1 / 6,
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
    assert {name: one["accuracy"] for name, one in figures["by_source"].items()} == {"one": 0.5, "unknown": 0}
    assert (set(figures["by_head"]), figures["by_head"]["value"]["mean_error"]) == ({"tool", "think", "value"}, 1)
    assert figures["confusions"][0] == {"expected": "f", "predicted": "a", "count": 1}


def test_scores_and_losses_match_a_count_by_hand():
    scores, clusters = Scripted().scores(SAMPLES, embed).of()
    assert scores == pytest.approx([(1 + 0.96) / 2, (0 + 0.5) / 2, 0, 0.75])
    assert clusters.tolist() == [0, 0, 1, 2]
    assert Scripted().losses(SAMPLES, embed)[[0, 2]] == pytest.approx([-math.log(0.9 * 0.8) / 2, -math.log(0.1)])


def test_parallel_calls_are_all_right_and_an_unlabelled_row_has_no_loss():
    batch = {
        "offered": torch.tensor([[True, True, True, False]] * 3),
        "right": torch.tensor([[True, True, False, False], [False] * 4, [False] * 4]),
        "choice": torch.tensor([rows.CALLS, rows.ANSWERS, rows.UNLABELLED]),
    }
    losses = Choice(torch.zeros(3, 4), torch.zeros(3)).losses(batch)
    assert losses.tolist() == pytest.approx([math.log(3), math.log(2), 0])


def test_the_baseline_calls_only_a_tool_that_is_like_enough():
    tools = (Tool("get_weather"), Tool("send_mail"))
    samples = [Sample("k", "g", [{"role": "user", "content": text}], tools) for text in ("send mail", "a joke")]
    assert [one.tool for one in Similarity().predict(samples, embed)] == ["send_mail", NO_TOOL]


def test_a_twin_or_an_offered_tool_never_stands_in():
    right, twin = (Tool(name, "Tell the weather in a city today or later") for name in ("weather", "get_weather"))
    near, offered, far = Tool("climate", "Tell the climate in a city"), Tool("rain", "Tell the weather"), Tool("mail")
    sample = Sample("k", "g", [], (right, offered), frozenset({"weather"}))
    assert Pool([far, right, twin, offered, near], embed).stand_ins([sample], np.random.default_rng(0)) == [[near, far]]


def test_a_made_up_list_calls_exactly_when_it_holds_the_right_tool():
    batch = np.zeros(400, rows.row_type(1, 4))
    batch["place"], batch["choice"] = [rows.OFFERED, rows.OFFERED, rows.STAND_IN, rows.EMPTY], rows.CALLS
    batch["right"][:, 0] = True
    batch["pairs"][:, 0, 0] = 0.5
    made = made_up(batch, 0.4, np.random.default_rng(0))
    offered = made["place"] == rows.OFFERED
    assert (offered[:, 0] == (made["choice"] == rows.CALLS)).all()
    assert offered.any(1).all()
    assert not offered[:, 3].any()
    assert (made["choice"] == rows.ANSWERS).mean() == pytest.approx(0.4, abs=0.07)


def test_identifiers_are_taken_apart_and_word_forms_meet():
    assert words_of("getHTTPStatus of the stock_prices, naïve 42", 9) == [
        "get",
        "http",
        "status",
        "stock",
        "prices",
        "naïve",
    ]
    assert bucket("prices") == bucket("price") == bucket("pricing") != bucket("prince")


def test_a_request_keeps_twelve_messages_sixteen_calls_and_its_query():
    calls = [{"role": "assistant", "content": "", "tool_calls": [{"function": {"name": str(at)}}]} for at in range(20)]
    request = read_request(Sample("k", "g", [{"role": "user", "content": "Add 2.5 and 7"}, *calls]))
    assert (len(request.messages), request.calls[0], request.calls[-1]) == (12, "19", "4")
    assert (request.query, request.numbers) == ("Add 2.5 and 7", 2)


@pytest.mark.parametrize("parameters", [{"properties": []}, {"properties": {"a": None}, "required": True}])
def test_an_odd_schema_is_read(parameters):
    assert read_tool(Tool("t", "", parameters)).required_words == set()


@pytest.mark.parametrize(
    "labels", [{"think": 2}, {"difficulty": "odd"}, {"latency_s": -1}, {"value": math.nan}, {"colour": 1}]
)
def test_an_unusable_label_is_refused_by_name(labels):
    with pytest.raises(BadInput, match=next(iter(labels))):
        check_labels(labels)


def test_a_class_may_be_given_by_name_or_number():
    assert BY_NAME["difficulty"].read(2) == BY_NAME["difficulty"].read("hard") == "hard"
