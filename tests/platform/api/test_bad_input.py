"""These walk the schema, so a new route or filter is covered as soon as it exists."""

import base64
import json
import re

import pytest
from drf_spectacular.generators import SchemaGenerator

from support.rows import row
from tiebreak.api.bodies import MAX_JSON_BYTES

STUDY = "/api/v1/projects/study/"
HUGE = "9" * 30
QUERY_VALUES = ["\0", HUGE, "nan", "0001-01-01T00:00+14:00", "%é"]
PARTNERS = {"a": "b", "b": "a"}
BODY_VALUES = ["\0", 10**400, None, True, [[]], {"a": {}}, "", "x" * 6000]


@pytest.fixture(scope="module")
def schema():
    return SchemaGenerator().get_schema(public=True)


def operations(schema, *methods):
    for route, offered in schema["paths"].items():
        for method in offered.keys() & methods:
            yield route.replace("{slug}", "study"), method, offered[method]


def with_ids(url, value):
    return re.sub(r"{\w+}", str(value), url)


def fields_of(schema, body):
    """Those of an object, or of any of the objects that a body may be or list."""
    if "$ref" in body:
        return fields_of(schema, schema["components"]["schemas"][body["$ref"].split("/")[-1]])
    parts = [*body.get("oneOf", ()), *([body["items"]] if "items" in body else ())]
    return {*body.get("properties", ()), *(name for part in parts for name in fields_of(schema, part))}


def send(client, method, url, text):
    return client.generic(method.upper(), url, text, content_type="application/json")


def test_no_query_breaks_a_route(api, load, schema):
    curator = api("curator")
    load([row(winner="a", annotator="annotator-1")])
    unexplained = []
    for url, _, operation in operations(schema, "get"):
        parameters = [one for one in operation.get("parameters", ()) if one["in"] == "query"]
        needed = {one["name"]: one["schema"].get("enum", [1])[0] for one in parameters if one.get("required")}
        for name in (one["name"] for one in parameters):
            for value in QUERY_VALUES:
                answer = curator.get(url, needed | {name: value})
                # The stand-in for a required id may itself name nothing, and `a` and `b` only come together.
                blamed = {name, PARTNERS.get(name), *(other for other, given in needed.items() if given == 1)}
                if answer.status_code != 200 and not (answer.status_code == 400 and answer.json().keys() <= blamed):
                    unexplained.append((url, name, answer.text[:200]))
    assert unexplained == []


def test_no_field_breaks_a_route(api, load, schema):
    curator = api("curator")
    load([row()])
    assignment = curator.post(STUDY + "assignments/").json()["id"]
    for url, method, operation in operations(schema, "post", "patch"):
        body = operation.get("requestBody", {}).get("content", {}).get("application/json")
        fields = sorted(fields_of(schema, body["schema"])) if body else ()
        usual = {"name": "x", "role": "annotator", "slug": "study", "preference": 1, "rows": [{}]}
        usual = {name: value for name, value in usual.items() if name in fields}
        for name in fields:
            for value in BODY_VALUES:
                answer = send(curator, method, with_ids(url, assignment), json.dumps(usual | {name: value}))
                assert answer.status_code < 500
                assert answer.status_code < 400 or answer.json()


def test_a_huge_id_is_not_found(api, schema):
    curator = api("curator")
    for url, method, _ in operations(schema, "get", "post", "patch", "delete"):
        if "{" in url:
            answer = send(curator, method, with_ids(url, HUGE), "{}")
            assert (answer.status_code, list(answer.json())) == (404, ["detail"])


def test_every_route_needs_a_token(client, db, schema):
    for url, method, _ in operations(schema, "get", "post", "patch", "delete"):
        assert send(client, method, with_ids(url, 1), "{}").status_code == 401


@pytest.mark.parametrize(
    ("text", "status", "field"),
    [
        ('{"guidelines": "a\\u0000"}', 400, "guidelines"),
        ('{"name": "\\ud83d"}', 400, "name"),
        ('{"\\ud83d": 1}', 400, "\ufffd"),
        ('{"": "\\u0000"}', 400, ""),
        ('{"overlap": NaN}', 400, "overlap"),
        ('{"overlap": 1e999}', 400, "overlap"),
        ('{"name": ' + "[" * 100 + "]" * 100 + "}", 400, "name"),
        ("[" * 100_000, 400, "detail"),
        ('{"overlap": ' + "9" * 5000 + "}", 400, "detail"),
        ("[1]", 400, "detail"),
        ("null", 400, "detail"),
        (b'{"name": "\xff"}', 400, "detail"),
        (" " * (MAX_JSON_BYTES + 1), 413, "detail"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_bad_body_is_refused_by_name(api, text, status, field):
    answer = send(api("curator"), "patch", STUDY, text)
    assert (answer.status_code, list(answer.json())) == (status, [field])


@pytest.mark.parametrize("position", [b"p=abc", b"p=" + HUGE.encode(), b"p=%00", b"o=x"])
def test_a_made_up_cursor_is_refused(api, position):
    answer = api("curator").get(STUDY + "pairs/", {"cursor": base64.b64encode(position).decode()})
    assert (answer.status_code, list(answer.json())) == (400, ["cursor"])


def test_bodies_that_cannot_be_read_are_not_taken_for_empty(api):
    curator = api("curator")
    assert curator.patch(STUDY, headers={"Transfer-Encoding": "chunked"}).status_code == 411
    assert curator.patch(STUDY, "overlap=2", content_type="application/x-www-form-urlencoded").status_code == 415


def test_a_search_too_long_for_sqlite_is_refused(api):
    assert list(api("curator").get(STUDY + "prompts/?search=" + "x" * 60_000).json()) == ["search"]


def test_too_many_parameters_are_refused_in_json(api):
    answer = api("curator").get(STUDY + "prompts/?" + "a=1&" * 2000)
    assert (answer.status_code, list(answer.json())) == (400, ["detail"])


@pytest.mark.parametrize(("url", "hint"), [("/api/v1/nothing/", "docs"), ("/api/v1/projects/study", "slash")])
def test_an_unknown_route_answers_json(client, url, hint):
    client.handler.enforce_csrf_checks = True
    for answer in (client.get(url), client.post(url)):
        assert answer.status_code == 404
        assert hint in answer.json()["detail"]


def test_a_bad_row_is_put_down_to_the_field_that_holds_it(api):
    curator = api("curator")
    for route in ("router/evaluate", "controller/evaluate", "controller/predict", "outcomes", "reward"):
        assert list(curator.post(f"/api/v1/projects/study/{route}/", {"rows": [{"a": 1}]}).json()) == ["rows"], route
    assert list(curator.post("/api/v1/projects/study/reward/", {"a": 1}).json()) == ["detail"]
