import json

import pytest

from support.routing import PRICES, scored


@pytest.fixture(autouse=True)
def short_vectors(vector_size):
    vector_size(96)


@pytest.fixture
def prices(tmp_path):
    path = tmp_path / "prices.json"
    path.write_text(json.dumps(PRICES))
    return path


@pytest.fixture
def retrain(project, command, jsonl):
    """`rows` are given with --in."""

    def run(*flags, rows=None):
        return command("router", "retrain", project.slug, *flags, *(() if rows is None else ("--in", jsonl(rows))))

    return run


@pytest.fixture
def trained(retrain, jsonl, prices):
    return retrain("--seed-rows", jsonl(scored(400)), "--prices", prices)
