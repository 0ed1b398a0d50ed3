import json

import pytest

from support.rows import row
from tiebreak.projects.configuration import find_or_create_project

STUDY = "/api/v1/projects/study/"


@pytest.fixture
def curator(api, load):
    votes = [
        row(0, preference=3, annotator="annotator-1", category="code", time="2025-01-01", metadata={"z": 1}, count=3),
        row(1, preference=-1, annotator="annotator-1", time="2025-02-01", id="1478720431326732291"),
        row(2, winner="both_bad", annotator="annotator-2"),
        row(3, winner="a", annotator="annotator-3", model_b="model-gamma"),
        row(4, winner="tie", count=3),
    ]
    load(votes)
    return api("curator")


@pytest.mark.parametrize("kind", ["prompts", "comparisons", "judgments", "annotators", "pairs"])
def test_lists_page_in_fixed_queries_and_stay_private(curator, api, command, django_assert_num_queries, kind):
    command("fit", "study")
    paged, url = [], f"{STUDY}{kind}/?page_size=2"
    while url:
        page = curator.get(url).json()
        paged, url = paged + page["results"], page["next"]
    with django_assert_num_queries(2):  # The token, and the page.
        assert curator.get(f"{STUDY}{kind}/").json()["results"] == paged
    assert len(paged) == (3 if kind in ("annotators", "pairs") else 5)
    detail = f"/api/v1/{kind}/{paged[0].get('id') or paged[0]['comparison']}/"
    assert curator.get(detail).json().items() >= paged[0].items()
    assert api("curator", project=find_or_create_project("other")).get(detail).status_code == 404
    annotator, service = api("annotator"), api("service")
    assert annotator.get(detail).status_code == annotator.get(f"{STUDY}{kind}/").status_code == 403
    # A service has only the comparisons that it imported.
    assert service.get(detail).status_code == (404 if kind == "comparisons" else 403)
    assert not service.get(f"{STUDY}{kind}/").json().get("results")


def test_filters(curator, command):
    command("fit", "study")
    counts = {
        "prompts/?category=code": 1,
        "prompts/?search=question 3": 1,
        "prompts/?search=%25": 0,
        "comparisons/?model=model-gamma": 1,
        "comparisons/?open=true": 4,
        "comparisons/?open=false": 1,
        "judgments/?annotator=annotator-1": 2,
        "judgments/?winner=tie": 1,
        "judgments/?winner=a": 2,
        "judgments/?since=2025-01-15&before=2025-03-01": 1,
        "judgments/?superseded=false": 5,
        "pairs/?chosen_model=model-beta": 1,
        "pairs/?min_margin=2": 2,
    }
    assert {query: len(curator.get(STUDY + query).json()["results"]) for query in counts} == counts
    assert list(curator.get(STUDY + "comparisons/?open=maybe").json()) == ["open"]


def test_records_keep_what_was_imported(curator):
    first, second, *_, unnamed = curator.get(STUDY + "judgments/").json()["results"]
    assert (first["metadata"], second["external_id"], unnamed["annotator"]) == ({"z": 1}, "1478720431326732291", None)
    assert curator.get(STUDY + "annotators/?name=annotator-1").json()["results"][0]["votes"] == 4


def test_progress(curator):
    expected = {"comparisons": 5, "open": 4, "wanted": 15, "filled": 7, "percent": 46}
    assert curator.get(STUDY + "progress/").json() == expected


def test_exports_stream_and_need_no_fit_first(curator, api):
    answer = curator.get(STUDY + "export/?format=dpo", headers={"Accept": "application/x-ndjson"})
    chosen = [json.loads(line)["chosen"] for line in b"".join(answer.streaming_content).splitlines()]
    assert sorted(chosen) == ["First answer to 0.", "First answer to 3.", "Second answer to 1."]
    assert b"".join(curator.get(STUDY + "export/?format=judgments").streaming_content).count(b"\n") == 5
    assert list(curator.get(STUDY + "export/").json()) == ["format"]
    assert api("annotator").get(STUDY + "export/?format=judgments").status_code == 403
