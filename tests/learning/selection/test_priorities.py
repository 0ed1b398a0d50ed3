from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from django.db import connection
from django.db.models import F
from django.utils import timezone

from annotations.leasing import lease_next, most_urgent
from annotations.models import Comparison, Response
from learning.selection import queue
from learning.selection.queue import queued
from learning.selection.spending import outlook_of
from learning.stats.selection.strategies import STRATEGIES
from support.crowd import new_annotator, vote_on_next
from support.rows import row
from tiebreak.db import bulk
from tiebreak.db.locks import exclusive
from tiebreak.projects.configuration import configure


@pytest.fixture
def fit(project, command):
    def run(**settings):
        configure(project, settings, actor="test")
        command("fit", "study")
        return list(Comparison.objects.order_by("pk").values_list("priority", "queue_reason"))

    return run


def pool(size):
    return {"prompt": "Pool?", "responses": [{"text": f"Answer {n}", "model": f"model-{n}"} for n in range(size)]}


def test_every_strategy_writes_a_batch_with_reasons_and_the_same_one_again(load, fit):
    load([row(number) for number in range(20)] + [row(0, winner="a", annotator="one")])
    for strategy in STRATEGIES:
        rows = fit(strategy=strategy, batch_size=5)
        assert sum(priority > 0 and bool(reason) for priority, reason in rows) == 5
        assert sum(-1 < priority < 0 and not reason for priority, reason in rows) == 15
    assert fit(strategy="hybrid") == fit()


def test_a_refit_writes_only_the_batch_and_those_leaving_it(project, load, fit, monkeypatch):
    load([row(number) for number in range(200)])
    fit(batch_size=5)
    top = queued(project).first()
    assert vote_on_next(new_annotator(project)).comparison == top
    written, update = [], bulk.update

    def counting(model, names, rows):
        written.extend(rows if model is Comparison else [])
        update(model, names, rows)

    monkeypatch.setattr(bulk, "update", counting)
    fit()
    assert 0 < len(written) <= 10
    written.clear()
    fit()
    assert not written


def test_serving_walks_the_index_without_sorting(project, load):
    load([row(number) for number in range(300)])
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # On so few rows the planner would rather read them all.
            cursor.execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off")
    plan = most_urgent.queryset(project.pk, new_annotator(project).pk, timezone.now()).explain()
    assert "INDEX queue" in plan or "using queue" in plan
    assert not any(word in plan for word in ("Sort", "TEMP B-TREE"))
    assert all("import_hidden" in step for step in plan.splitlines() if "SCAN" in step)


def test_a_new_model_is_asked_soon(project, load, fit):
    load([row(number, winner="ab"[number % 2], annotator="one") for number in range(60)])
    load([row(99, model_b="model-new")])
    fit(batch_size=10)
    assert "model-new" in [each.response_b.model for each in queued(project)[:5]]


def test_a_prior_steers_uncertainty_and_a_broken_one_is_passed_over(project, load, fit, monkeypatch):
    load([row(number) for number in range(12)])
    close = Comparison.objects.order_by("pk")[7]

    def rewards(project, ids):
        favoured = Response.objects.filter(model="model-alpha").exclude(pk=close.response_a_id)
        return 6.0 * np.isin(ids, list(favoured.values_list("pk", flat=True)))

    monkeypatch.setattr(queue, "_sources", [lambda project, ids: 1 / 0, rewards])
    fit(strategy="uncertainty", random_share=0)
    assert queued(project).first() == close


def test_a_pool_grows_as_it_is_answered_and_ends_at_its_bound(project, load, fit):
    plain = [row(response_a=f"Answer {n}", response_b=f"Answer {n + 1}") for n in range(4)]
    load([pool(8), *plain])
    assert len(fit(overlap=1, gold_rate=0)) == 12
    assert outlook_of(project).to_finish.votes == 20
    annotator, sizes = new_annotator(project), []
    while lease_next(annotator)[0]:
        while vote_on_next(annotator):
            pass
        sizes.append(len(fit()))
        assert len(fit()) == sizes[-1]
    assert sizes == [16, 20, 20]
    assert Counter(Comparison.objects.values_list("prompt__text", flat=True)) == {"Pool?": 16, "Question 0?": 4}
    assert not Comparison.objects.exclude(response_a__prompt=F("prompt"), response_b__prompt=F("prompt")).exists()


def test_drawn_comparisons_have_their_pools_metadata(load, fit):
    load([pool(8) | {"topic": "maths"}])
    Comparison.objects.update(wanted=0)
    assert len(fit()) == 12
    assert set(Comparison.objects.values_list("metadata", flat=True)) == {'{"topic":"maths"}'}


def test_nothing_is_drawn_while_an_import_is_under_way(project, load, fit):
    load([pool(8)])
    Comparison.objects.update(wanted=0)
    importing = exclusive(f"import {project.pk}")
    # In a thread, which has a connection of its own.
    with ThreadPoolExecutor(1) as other:
        other.submit(importing.__enter__).result()
        during = len(fit())
        other.submit(importing.__exit__, None, None, None).result()
        other.submit(lambda: connection.close()).result()
    assert (during, len(fit())) == (8, 12)
