import pytest

from annotations.crowds.entry import create_link
from annotations.models import Comparison, Gold
from support.rows import row
from support.workers import TERMS
from tiebreak.projects.configuration import configure


@pytest.fixture
def link(project, load):
    configure(project, {"gold_rate": 0, "overlap": 1}, actor="test")
    load([row(number) for number in range(4)])
    return lambda **terms: f"/enter/{create_link(project, actor='test', **TERMS | terms)[1]}/"


@pytest.fixture
def gold(project, load):
    def add(count, **settings):
        load([row(number) for number in range(100, 100 + count)])
        for comparison in Comparison.objects.order_by("-pk")[:count]:
            Gold.objects.create(project=project, comparison=comparison, direction=1, explanation="First is *sound*.")
        Comparison.objects.exclude(gold=None).update(wanted=0)
        configure(project, settings, actor="test")

    return add


@pytest.fixture
def work(command):
    return lambda *columns: [tuple(map(one.get, columns)) for one in command("work-report", "study")["workers"]]
