import numpy as np
import pytest

from learning.encoder.encoders import LEXICAL, load_encoder, pin
from routing.controller.engine import features
from routing.controller.engine.dataset import TRAIN, ToolPool, featurise, synthetic_lists
from routing.controller.engine.samples import Sample, Tool

embed = load_encoder(pin(LEXICAL)).encode


def test_a_twin_or_an_offered_tool_never_stands_in():
    right, twin = (Tool(name, "Tell the weather in a city today or later") for name in ("weather", "get_weather"))
    near, offered, far = Tool("climate", "Tell the climate in a city"), Tool("rain", "Tell the weather"), Tool("mail")
    sample = Sample("k", "g", [], (right, offered), frozenset({"weather"}))
    pool = ToolPool([far, right, twin, offered, near], embed)
    assert pool.stand_ins([sample], np.random.default_rng(0)) == [[near, far]]


def test_a_synthetic_list_calls_exactly_when_it_holds_the_right_tool():
    batch = np.zeros(400, features.record_type(1, 4))
    batch["place"] = [features.OFFERED, features.OFFERED, features.STAND_IN, features.EMPTY]
    batch["choice"] = features.CALLS
    batch["right"][:, 0] = True
    batch["pairs"][:, 0, 0] = 0.5
    made = synthetic_lists(batch, 0.4, np.random.default_rng(0))
    offered = made["place"] == features.OFFERED
    assert (offered[:, 0] == (made["choice"] == features.CALLS)).all()
    assert offered.any(1).all()
    assert not offered[:, 3].any()
    assert (made["choice"] == features.ANSWERS).mean() == pytest.approx(0.4, abs=0.07)


def test_a_long_list_keeps_its_right_tool_for_training(tmp_path):
    tools = (*(Tool(f"weather_{at}", "weather") for at in range(40)), Tool("other"))
    sample = Sample("k", "g", [{"role": "user", "content": "weather"}], tools, frozenset({"other"}))
    store = featurise([], embed, tmp_path, replay=[sample])
    (row,) = store.take(TRAIN, [0])
    assert row["ids"][row["right"]].tolist() == [41]
