"""Every list of the admin costs the same however many rows there are. `benchmarks/serving.py` times them."""

import re

from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext

from access.visiting import fetch

COUNTS_A_TABLE = re.compile(r'SELECT COUNT\([^)]*\) AS "__count" FROM "')


def queries_of(world, url):
    with CaptureQueriesContext(connection) as queries:
        answer = fetch(world, "superuser", "GET", url)
    return len(answer.context["cl"].result_list), [query["sql"] for query in queries]


def test_a_list_makes_no_query_for_a_row_and_counts_no_whole_table(world, monkeypatch):
    faults, long_lists = {}, 0
    for model, model_admin in admin.site._registry.items():
        url = f"/admin/p/study/{model._meta.app_label}/{model._meta.model_name}/"
        rows, full = queries_of(world, url)
        monkeypatch.setattr(model_admin, "list_per_page", 1)
        _, short = queries_of(world, url)
        long_lists += rows > 1
        # A list of one page is read without first finding its keys.
        if len(full) > len(short) or any(map(COUNTS_A_TABLE.match, full)):
            faults[url] = len(short), len(full), list(filter(COUNTS_A_TABLE.match, full))
    assert faults == {}
    assert long_lists >= 15
