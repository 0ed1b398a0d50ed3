from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from learning.encoder.encoders import LEXICAL, Pin, load_encoder, normalise, pin
from routing.controller.engine.dataset import GATE, TRAIN, VALIDATION, featurise, part_of
from routing.controller.engine.evaluation import evaluate
from routing.controller.engine.network import Controller
from routing.controller.engine.pictures import ImageReader
from routing.controller.engine.samples import Sample, Tool
from routing.controller.engine.training import Plan, train

TOOLS = (Tool("left"), Tool("right"))


def vectors_of(keys, encoder=None):
    """A picture is a number, and its vector is noise with its parity in the first places."""
    noise = np.array([np.random.default_rng(int(key)).normal(size=32) for key in keys])
    noise[:, :8] += [[3 * (int(key) % 2)] for key in keys]
    return normalise(noise)


READER = ImageReader(Pin("parity", "1"), 32, vectors_of)


@pytest.fixture
def embed(vector_size):
    vector_size(32)
    return load_encoder(pin(LEXICAL)).encode


def sample(group, pictures, tool=0, text="Go on", **labels):
    message = {"role": "user", "content": text} | ({"images": [*map(str, pictures)]} if pictures else {})
    return Sample(str(group), str(group), [message], TOOLS, frozenset([TOOLS[tool].name]), labels)


def group_in(part):
    return next(str(number) for number in count() if part_of(str(number)) == part)


def test_a_picture_in_several_parts_stays_only_in_the_last(embed, tmp_path):
    shown = {TRAIN: [[1], [2], [3, 4]], VALIDATION: [[2], [3]], GATE: [[3]]}
    samples = [sample(group_in(part), pictures) for part, lists in shown.items() for pictures in lists]
    dataset = featurise(samples, embed, tmp_path, replay=[sample("live", [3])], images=lambda: READER)
    one, two, four = vectors_of("124")
    [training], [validation] = dataset.batches(TRAIN), dataset.batches(VALIDATION)
    assert training["picture"] == pytest.approx(np.array([one, 0 * one, four, 0 * one]), abs=1e-3)
    assert validation["picture"] == pytest.approx(np.array([two, 0 * two]), abs=1e-3)
    assert (dataset.pictures, dataset.withheld) == ({"1", "2", "4"}, 4)


def test_pictures_that_recur_with_arbitrary_labels_cannot_be_memorised(embed, tmp_path):
    labels = np.random.default_rng(0).integers(2, size=100)
    samples = [sample(at, [2 * (at % 100)], labels[at % 100]) for at in range(500)]
    dataset = featurise(samples, embed, tmp_path, images=lambda: READER)
    assert evaluate(train(dataset).controller, dataset.samples(GATE), embed)["accuracy"] < 0.7


def test_it_learns_from_picture_and_text_together_and_is_stored_whole(embed, tmp_path):
    def case(at):
        flipped = at // 2 % 2
        return sample(at, [at], at % 2 ^ flipped, ("Same side", "Mirror image")[flipped], think=at % 2)

    dataset = featurise(map(case, range(400)), embed, tmp_path, images=lambda: READER)
    controller, fresh = train(dataset, Plan(epochs=30)).controller, [case(at) for at in range(400, 500)]
    figures = evaluate(controller, fresh, embed)
    assert min(figures["accuracy"], figures["by_head"]["think"]["accuracy"]) > 0.9
    loaded = Controller.from_arrays(controller.to_arrays())
    assert (loaded.featuriser.images.encoder, loaded.pictures) == (READER.encoder, dataset.pictures)
    assert loaded.reading(vectors_of).predict(fresh, embed) == controller.predict(fresh, embed)
    # It asks for no vector where there is no picture.
    assert loaded.predict([replace(fresh[0], messages=[{"role": "user", "content": "Same side"}])], embed)


def test_without_pictures_no_encoder_is_asked_for_and_nothing_more_is_stored(embed, tmp_path):
    dataset = featurise([sample(at, []) for at in range(20)], embed, tmp_path, images=pytest.fail)
    assert not any("picture" in name for name in train(dataset, Plan(epochs=1)).controller.to_arrays())
