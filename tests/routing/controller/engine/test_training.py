import io
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from learning.encoder.encoders import LEXICAL, load_encoder, pin
from learning.stats.gate import NO_IMPROVEMENT, REGRESSION, SWAP, judge
from routing.controller.engine import features
from routing.controller.engine.dataset import GATE, TRAIN, VALIDATION, featurise
from routing.controller.engine.evaluation import evaluate
from routing.controller.engine.features import Vocabulary
from routing.controller.engine.gate import score_samples
from routing.controller.engine.network import Controller, ToolLogits, columns, json_from_array, json_to_array
from routing.controller.engine.parameters import CPU, Parameters, as_tensors, tensors, tool_losses
from routing.controller.engine.predictions import SimilarityBaseline
from routing.controller.engine.samples import NO_TOOL, Sample, Tool
from routing.controller.engine.training import Plan, train
from tiebreak.errors import BadInput

embed = load_encoder(pin(LEXICAL)).encode
SEEN = ["weather", "invoice", "flight", "recipe", "stock", "movie", "parcel", "lyrics"]
UNSEEN = ["volcano", "passport", "guitar", "bicycle", "museum", "harbour"]
QUICK = Plan(epochs=5, batch=48)


def made_up(count, topics=SEEN, seed=0, labelled=0.4):
    """Each head's label follows from another input, and most rows lack it."""
    random = np.random.default_rng(seed)
    for at in range(count):
        topic, *others = map(str, random.choice(topics, 4, replace=False))
        offered = random.permutation([*others[:2], topic if random.random() < 0.65 else others[2]]).tolist()
        careful, level, big = bool(random.integers(2)), int(random.integers(3)), bool(random.integers(2))
        mood = float(random.uniform(-1, 1))
        labels = {
            "think": int(careful),
            "difficulty": level,
            "tier": "large" if big else "small",
            "value": 5 + 2 * mood,
            "latency_s": 100.0 if careful else 2.0,
            "cache_hit": 1,
        }
        text = f"{'carefully' if careful else 'quickly'} show {topic} {('plain', 'tricky', 'fiendish')[level]}"
        yield Sample(
            key=f"{seed}/{at}",
            group=f"{seed}/{at}",
            messages=[{"role": "user", "content": text}],
            tools=tuple(Tool(f"get_{name}", f"Look up a {name} in the company's records") for name in offered),
            correct=frozenset({f"get_{topic}" if topic in offered else NO_TOOL}),
            labels={name: label for name, label in labels.items() if random.random() < labelled},
            source="big-model" if big else "small-model",
            mood=(mood, 0, 0, 0),
        )


def through_npz(arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return dict(np.load(io.BytesIO(file.getvalue()), allow_pickle=False))


def same(first, second):
    first, second = first.controller.to_arrays(), second.controller.to_arrays()
    return all(np.array_equal(first[name], second[name]) for name in first)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return featurise(made_up(600), embed, tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def checkpoints():
    return []


@pytest.fixture(scope="module")
def trained(store, checkpoints):
    return train(store, QUICK, checkpoint=checkpoints.append)


@pytest.fixture(scope="module")
def figures(trained):
    return evaluate(trained.controller, made_up(200, seed=1, labelled=1), embed)


def verdict(candidate, other, store):
    (ours, clusters), (theirs, _) = (
        score_samples(one, store.samples(GATE), embed).of("tool") for one in (candidate, other)
    )
    return judge(ours, theirs, clusters=clusters).decision


@pytest.mark.parametrize("head", ["tool", "think", "difficulty", "tier"])
def test_choices_are_learnt_from_some_labelled_rows(figures, head):
    assert figures["by_head"][head]["accuracy"] > 0.9
    assert figures["by_head"][head]["calibration_error"] < 0.15


def test_numbers_are_learnt_from_some_labelled_rows(figures):
    # The best constants miss by 1 and by 49.
    assert figures["by_head"]["value"]["mean_error"] < 0.3
    assert figures["by_head"]["latency_s"]["mean_error"] < 16


def test_an_absent_label_is_not_a_no_and_a_head_without_labels_answers_null(trained):
    for prediction in trained.controller.predict(made_up(20, seed=2), embed):
        assert prediction.heads["cache_hit"].probabilities[True] > 0.95
        assert [prediction.heads[name] for name in ("refusal", "token_budget")] == [None, None]


def test_unseen_tools_work_and_leave_the_vocabulary_alone(trained):
    before = replace(trained.controller.featuriser.vocabulary)
    samples = [replace(one, source="new-model") for one in made_up(100, UNSEEN)]
    figures = evaluate(trained.controller, samples, embed)
    assert min(figures["accuracy"], figures["no_tool_recall"]) > 0.9
    assert trained.controller.featuriser.vocabulary == before
    assert trained.controller.featuriser.vocabulary.tool_id("get_volcano") == 0


def test_the_right_tool_is_found_at_the_end_of_a_long_list(trained):
    filler = tuple(Tool(f"tool_{at}", "Look up a thing in the company's records") for at in range(300))
    sample = next(one for one in made_up(9, UNSEEN) if NO_TOOL not in one.correct)
    (prediction,) = trained.controller.predict([replace(sample, tools=filler + sample.tools)], embed, top_k=2)
    assert len(prediction.top) == 2
    assert prediction.top[0][0] in sample.correct


def test_a_request_after_a_long_document_is_read_except_by_versions_that_never_did(trained):
    document = "\n\n".join(["The harbour board met in spring, and went over its accounts. " * 5] * 20)
    samples = [
        replace(one, messages=[{"role": "user", "content": f"{document}\n\n{one.messages[-1]['content']}"}])
        for one in made_up(60, UNSEEN)
    ]
    assert evaluate(trained.controller, samples, embed)["accuracy"] > 0.9
    arrays = trained.controller.to_arrays()
    about = {name: value for name, value in json_from_array(arrays["about"]).items() if name != "finds_requests"}
    assert evaluate(Controller.from_arrays(arrays | {"about": json_to_array(about)}), samples, embed)["accuracy"] < 0.6


def test_an_empty_chat_with_no_tools_needs_no_tool(trained):
    (prediction,) = trained.controller.predict([Sample("k", "g", [])], embed)
    assert (prediction.tool, prediction.confidence, prediction.top) == (NO_TOOL, 1, [])


def test_arrays_bring_back_the_same_predictions(trained):
    copy, samples = Controller.from_arrays(through_npz(trained.controller.to_arrays())), list(made_up(10, seed=3))
    assert copy.predict(samples, embed) == trained.controller.predict(samples, embed)


def test_numpy_serves_what_torch_trained(store, trained):
    served, featuriser, records = trained.controller.network, store.featuriser, next(store.batches(VALIDATION))
    parameters = Parameters(store.size, featuriser.vocabulary, featuriser.picture_size)
    parameters.load_state_dict(as_tensors(served.weights, ""))
    in_numpy, in_torch = (
        [network.log_probabilities(batch), *network.heads(batch)]
        for network, batch in [(served, columns(records)), (parameters.network(), tensors(records, CPU))]
    )
    for found, expected in zip(in_numpy, in_torch, strict=True):
        assert found == pytest.approx(expected.detach().numpy(), rel=1e-5, abs=1e-5)


def test_a_resumed_run_ends_where_an_unbroken_one_does(store, trained, checkpoints):
    epochs = []
    resumed = train(store, QUICK, resume=through_npz(checkpoints[2]), progress=lambda done, *_: epochs.append(done))
    assert epochs == [3, 4]
    assert resumed.curve == trained.curve
    assert same(resumed, trained)


def test_a_checkpoint_of_another_plan_is_ignored(store, trained, checkpoints):
    plan = replace(QUICK, epochs=1, seed=5)
    assert same(train(store, plan, resume=checkpoints[2]), train(store, plan))


def test_training_stops_when_validation_does_not_improve(store):
    assert len(train(store, replace(QUICK, rate=0, patience=1)).curve) == 2


def test_a_wrong_label_has_the_higher_loss(trained):
    sample = replace(next(one for one in made_up(9, seed=4) if NO_TOOL not in one.correct), labels={})
    wrong, unlabelled = replace(sample, correct=frozenset({NO_TOOL})), replace(sample, correct=None)
    losses = trained.controller.losses([sample, wrong, unlabelled], embed)
    assert losses[0] < 0.2 < 2 < losses[1]
    assert losses[2] == 0


def test_the_gate_prefers_training_to_the_baseline(store, trained):
    assert verdict(trained.controller, SimilarityBaseline(), store) == SWAP


def test_a_version_trained_on_poison_does_not_pass_the_gate(store, trained, tmp_path):
    poison = [
        replace(one, correct=frozenset({min({tool.name for tool in one.tools} - one.correct)}))
        for one in made_up(400, seed=6)
    ]
    poisoned = featurise(made_up(200), embed, tmp_path, replay=poison)
    assert not {one.key for one in poison} & {one.key for part in (VALIDATION, GATE) for one in poisoned.samples(part)}
    candidate = train(poisoned, replace(QUICK, epochs=2)).controller
    held_out = [replace(one, labels={}) for one in store.samples(GATE)]
    assert candidate.losses(held_out, embed).mean() > 2 * trained.controller.losses(held_out, embed).mean()
    assert verdict(candidate, trained.controller, store) in (NO_IMPROVEMENT, REGRESSION)


def test_a_sample_counts_by_its_weight(tmp_path):
    samples = [Sample(str(at), "g", [], labels={"think": at}) for at in (0, 1)]
    store = featurise([], embed, tmp_path, replay=samples, weight=lambda one: 1 + 3 * one.labels["think"])
    (prediction,) = train(store, Plan(epochs=3)).controller.predict(samples[:1], embed)
    assert prediction.heads["think"].probabilities[True] == pytest.approx(0.8, abs=0.05)


def test_habits_learn_what_descriptions_do_not_say(tmp_path):
    tools = (Tool("alpha"), Tool("beta"))
    samples = [
        replace(one, tools=tools, labels={}, correct=frozenset({tools["quickly" in one.messages[0]["content"]].name}))
        for one in made_up(200)
    ]
    store = featurise(samples, embed, tmp_path)
    assert evaluate(train(store, replace(QUICK, epochs=3)).controller, store.samples(GATE), embed)["accuracy"] == 1


def test_without_tool_labels_the_tool_is_null(tmp_path):
    samples = [replace(one, tools=(), correct=None) for one in made_up(5, labelled=1)]
    store = featurise([], embed, tmp_path, replay=samples)
    (prediction,) = train(store, Plan(epochs=1)).controller.predict(samples[:1], embed)
    assert (prediction.tool, prediction.confidence) == (None, None)
    assert prediction.heads["think"] is not None


def test_nothing_to_learn_is_an_error(tmp_path):
    with pytest.raises(BadInput, match="No training sample has a label"):
        train(featurise([], embed, tmp_path))


def test_parallel_calls_are_all_right_and_an_unlabelled_row_has_no_loss():
    batch = {
        "offered": torch.tensor([[True, True, True, False]] * 3),
        "right": torch.tensor([[True, True, False, False], [False] * 4, [False] * 4]),
        "choice": torch.tensor([features.CALLS, features.ANSWERS, features.UNLABELLED]),
    }
    losses = tool_losses(ToolLogits(torch.zeros(3, 4), torch.zeros(3)), batch)
    assert losses.tolist() == pytest.approx([math.log(3), math.log(2), 0])


def test_groups_stay_together_and_samples_come_back_whole(tmp_path):
    samples = [replace(one, group=str(at // 3)) for at, one in enumerate(made_up(150))]
    store = featurise(samples, embed, tmp_path)
    parts = [list(store.samples(part)) for part in (TRAIN, VALIDATION, GATE)]
    assert all(parts)
    assert sum(len({one.group for one in part}) for part in parts) == 50
    assert {one.key: one for part in parts for one in part} == {one.key: one for one in samples}


def test_vocabularies_only_grow_and_sources_past_sixteen_are_unknown(tmp_path):
    samples = [replace(one, source=f"model-{at}") for at, one in enumerate(made_up(20))]
    previous = Vocabulary(("retired", "get_stock"), ("old-model",), ("tiny",))
    grown = featurise([], embed, tmp_path, replay=samples, previous=previous).featuriser.vocabulary
    assert (grown.tools[:2], len(grown.tools), grown.tiers[0]) == (previous.tools, 9, "tiny")
    assert [grown.source_id(name) for name in ("old-model", "model-14", "model-15")] == [1, 16, 0]
