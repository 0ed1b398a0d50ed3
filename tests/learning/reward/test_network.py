import math

import numpy as np
import pytest
import torch

from learning.encoder.encoders import LEXICAL, pin
from learning.reward import dataset
from learning.reward.network import scoring, training
from learning.reward.network.scoring import STYLES, Examples, extract_features, measure, prompt_hash
from learning.reward.network.training import Hyperparameters, out_of_fold_logits, train

SIZE = 8 + len(STYLES)


def study(size=400, noise=False):
    """Four examples to a prompt, whose soft labels follow from two of the inputs."""
    random = np.random.default_rng(0)
    inputs = random.normal(size=(2 * size, SIZE)).astype(np.float32)
    truth, a = inputs[:, 0] - 2 * np.abs(inputs[:, -1]), np.arange(size)
    label = random.integers(2, size=size) * 1.0 if noise else 1 / (1 + np.exp(truth[a + size] - truth[a]))
    ones = np.ones(size)
    examples = Examples([("", "")] * 2 * size, a, a + size, a // 4, label, ones, ones > 0, ones, ones < 0)
    return inputs, examples, truth


def examples_of(*votes):
    return dataset.examples_of(
        dataset.parse_vote({"prompt": "Q", "response_a": "x", "response_b": "yy", **v}) for v in votes
    )


def test_it_recovers_a_reward_that_is_not_linear():
    inputs, examples, truth = study()
    trained = train(inputs, examples.take(examples.prompt < 80), Hyperparameters(learning_rate=0.05))
    test = examples.take(examples.prompt >= 80)
    assert np.corrcoef(test.logits(scoring.score(trained.arrays, inputs)), test.logits(truth))[0, 1] > 0.85


def test_numpy_and_torch_give_the_same_scores_and_a_seed_fixes_them():
    inputs, examples, _ = study(60)
    first, again, other = (train(inputs, examples, Hyperparameters(epochs=3, seed=seed)).arrays for seed in (1, 1, 2))
    network = training.Network(training.MEMBERS, SIZE, torch.Generator())
    network.load_state_dict({name: torch.as_tensor(first[name]) for name in network.state_dict()})
    expected = network(torch.as_tensor(scoring.scaled(first, inputs))).detach().numpy()
    assert expected.std() > 0.05
    assert scoring.member_scores(first, inputs) == pytest.approx(expected, abs=1e-5)
    assert np.array_equal(first["hidden"], again["hidden"])
    assert not np.array_equal(first["hidden"], other["hidden"])


def test_on_noise_it_stops_early_and_keeps_each_best_epoch():
    inputs, examples, _ = study(100, noise=True)
    trained = train(inputs, examples, Hyperparameters(epochs=60, patience=3))
    curve = trained.curves["validation_loss"]
    assert len(curve) == max(trained.best_epochs) + 3 < 60
    assert measure(examples, out_of_fold_logits(trained, inputs, examples))["log_loss"] <= min(curve) + 1e-5


def test_a_member_learns_nothing_from_its_own_fold(monkeypatch):
    monkeypatch.setattr(training, "VECTOR_PRIORS", (1.0,))
    inputs, examples, _ = study(60)
    first = train(inputs, examples, Hyperparameters(epochs=1))
    assert all(len(set(first.fold[examples.prompt == prompt])) == 1 for prompt in examples.prompt)
    examples.label[first.fold == 0] = 0
    second = train(inputs, examples, Hyperparameters(epochs=1))
    assert np.array_equal(first.arrays["linear"][0], second.arrays["linear"][0])
    assert not np.array_equal(first.arrays["linear"][1], second.arrays["linear"][1])


def test_the_schedule_and_the_curriculum():
    assert [training.rate_at(at) for at in (0.025, 0.05, 0.525, 1)] == pytest.approx([0.5, 1, 0.5, 0])
    _, examples, _ = study(100)
    plan, random = Hyperparameters(epochs=8, curriculum=True), np.random.default_rng(0)
    lessons = [training.epoch_examples(examples, plan, epoch, random) for epoch in range(3)]
    assert [len(one) for one in lessons] == [40, 70, 100]
    assert set(lessons[0]) == set(np.argsort(-np.abs(examples.label - 0.5))[:40])


def test_votes_pool_whichever_way_round_and_a_ruling_outranks_them():
    swapped = {"response_a": " yy", "response_b": "x", "preference": 1, "confidence": 0.45}
    examples = examples_of({"winner": "a"}, swapped, {"winner": "a", "response_b": "x"})
    label = (1 + 0.5 / 3) / 1.5
    assert (examples.label.tolist(), examples.weight.tolist()) == ([pytest.approx(label)], [1.5])
    figures = measure(examples, np.array([math.log(3)]))
    assert (figures["accuracy"], figures["longer_wins"]) == (1, 0)
    assert figures["log_loss"] == pytest.approx(-label * math.log(0.75) - (1 - label) * math.log(0.25), abs=1e-6)
    assert measure(examples, np.zeros(1))["accuracy"] == 0.5
    assert examples_of({"winner": "a", "count": 99}, {"winner": "b", "purpose": "ruling"}).label.tolist() == [0]
    assert measure(examples_of({"winner": "a"}, {"winner": "tie"}), np.ones(1))["accuracy"] is None


def test_the_split_never_changes():
    # The start of SHA-256's test vector.
    assert prompt_hash(" abc\n") == 0xBA7816BF8F01CFE


def test_style_features_by_hand():
    inputs = extract_features(
        [("one two three", "one two three one two three."), ("", "")], lambda texts: np.ones((3, 1)), pin(LEXICAL)
    )
    styles = dict(zip(STYLES, inputs[:, 2:].T.tolist(), strict=True))
    assert styles["length"] == pytest.approx([math.log(29), 0])
    assert (styles["repeated"], styles["copied"]) == ([0.25, 0], pytest.approx([1 / 3, 0]))
    assert (styles["empty"], styles["finished"], styles["on_topic"]) == ([0, 1], [1, 0], [1, 0])
