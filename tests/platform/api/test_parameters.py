"""No parameter or value is ignored. These walk the schema, so a new route or filter is covered as soon as it exists."""

import re

import pytest
from django.core.files.base import ContentFile
from drf_spectacular.generators import SchemaGenerator

from support.rows import row

STUDY = "/api/v1/projects/study/"
# These find a row by its own name or id, or by a text, so finding none is an answer.
LOOKUPS = {"external_id", "decision_id", "search", "members name", "annotators name"}


@pytest.fixture(scope="module")
def operations():
    """Each operation's method, address and query parameters."""
    return [
        (
            method,
            re.sub(r"{\w+}", "1", route.replace("{slug}", "study")),
            {one["name"]: one for one in operation.get("parameters", ()) if one["in"] == "query"},
        )
        for route, offered in SchemaGenerator().get_schema(public=True)["paths"].items()
        for method, operation in offered.items()
    ]


@pytest.fixture
def curator(api, load):
    load([row(winner="a", annotator="ann", category="safety"), row(1, category="maths")])
    return api("curator")


def test_every_route_refuses_an_unknown_parameter_and_lists_those_of_its_schema(curator, operations):
    for method, url, parameters in operations:
        answer = curator.generic(method.upper(), f"{url}?zzz=1")
        assert answer.status_code == 400, (method, url)
        listed = answer.json()["zzz"][0].partition("The known ones are: ")[2]
        assert set(re.findall(r"\w+", listed)) == set(parameters), (method, url)


def test_every_route_refuses_a_repeated_parameter(curator, operations):
    for method, url, parameters in operations:
        lists = {name for name, one in parameters.items() if one["schema"].get("type") == "array"}
        for name in parameters.keys() - lists - {"map"}:
            answer = curator.generic(method.upper(), f"{url}?{name}=1&{name}=2")
            assert "more than once" in answer.json()[name][0], (url, name)


def test_every_filter_refuses_an_unknown_value(curator, operations):
    accepted = set()
    for _, url, parameters in (one for one in operations if one[0] == "get"):
        needed = {name: one["schema"].get("enum", [1])[0] for name, one in parameters.items() if one.get("required")}
        for name in parameters.keys() - LOOKUPS:
            answer = curator.get(url, needed | {name: "zzz"})
            if answer.status_code != 400:
                accepted.add(f"{url.split('/')[-2]} {name}")
            else:
                assert all(value in answer.text for value in parameters[name]["schema"].get("enum", ())), (url, name)
    assert accepted <= LOOKUPS


@pytest.mark.parametrize("route", ["leaderboard/?", "export/?format=dpo&", "judgments/?", "prompts/?", "pairs/?"])
def test_a_misspelt_category_is_answered_with_the_known_ones(curator, route):
    answer = curator.get(f"{STUDY}{route}category=saftey")
    message = "There is no category 'saftey'. Did you mean 'safety'? The known ones are: maths, safety."
    assert (answer.status_code, answer.json()) == (400, {"category": [message]})
    assert curator.get(f"{STUDY}{route}category=maths").status_code == 200


@pytest.mark.parametrize(
    "query",
    [
        *("annotators/?flag=one_sided", "versions/?kind=router", "gate-decisions/?kind=reward&decision=regression"),
        *("jobs/?kind=simulate", "imports/?kind=gold", "deliveries/?event=study.finished", "gold/?source=starter"),
        *("feedback/?model=model-alpha", "feedback/choices/?category=git", "judgments/?annotator=ann&winner=b"),
    ],
)
def test_a_known_value_that_no_row_has_gives_an_empty_list(curator, query):
    assert curator.get(STUDY + query).json()["results"] == []


def test_a_body_says_nothing_twice(curator):
    twice = curator.generic("PATCH", STUDY, '{"overlap": 2, "overlap": 3}', content_type="application/json")
    assert list(twice.json()) == ["overlap"]
    assert list(curator.post(f"{STUDY}imports/?dry_run=1", {"rows": [row()], "dry_run": False}).json()) == ["dry_run"]
    upload = {"file": ContentFile(b"{}", name="rows.jsonl"), "map": ["prompt=a", "prompt=b"]}
    assert "more than once" in curator.post(f"{STUDY}imports/", upload, format="multipart").json()["map"][0]


def test_a_body_names_no_unknown_field_or_choice(curator):
    assert list(curator.post(f"{STUDY}simulate/", {"vots": 10}).json()) == ["vots"]
    assert "curator, annotator" in curator.post(f"{STUDY}tokens/", {"name": "x", "role": "x"}).json()["role"][0]
