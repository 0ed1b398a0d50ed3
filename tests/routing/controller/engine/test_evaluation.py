import math

import pytest

from learning.encoder.encoders import LEXICAL, load_encoder, pin
from routing.controller.engine.evaluation import evaluate
from routing.controller.engine.gate import score_samples
from routing.controller.engine.predictions import Answer, Predictor, SimilarityBaseline, choose
from routing.controller.engine.samples import NO_TOOL, Sample, Tool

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
    scores, clusters = score_samples(Scripted(), SAMPLES, embed).of()
    assert scores == pytest.approx([(1 + 0.96) / 2, (0 + 0.5) / 2, 0, 0.75])
    assert clusters.tolist() == [0, 0, 1, 2]
    assert Scripted().losses(SAMPLES, embed)[[0, 2]] == pytest.approx([-math.log(0.9 * 0.8) / 2, -math.log(0.1)])


def test_the_baseline_calls_only_a_tool_that_is_like_enough():
    tools = (Tool("get_weather"), Tool("send_mail"))
    samples = [Sample("k", "g", [{"role": "user", "content": text}], tools) for text in ("send mail", "a joke")]
    assert [one.tool for one in SimilarityBaseline().predict(samples, embed)] == ["send_mail", NO_TOOL]
