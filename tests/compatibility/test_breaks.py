"""The comparer, on small OpenAPI documents and parsers that differ in one thing."""

from argparse import ArgumentParser

import pytest

from compatibility.breaks import breaks
from compatibility.promises import of_api, of_commands

TEXT, WHOLE, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}
BODY = "POST /votes/ > body > application/json > "
ANSWER = "POST /votes/ > 201 > application/json > "


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def api(takes=TEXT, gives=TEXT, *, route=("/votes/", "post"), status="201", query=()):
    def content(name):
        return {"content": {"application/json": {"schema": {"allOf": [{"$ref": f"#/components/schemas/{name}"}]}}}}

    parameters = [{"in": "query", "schema": TEXT, **one} for one in query]
    operation = {"parameters": parameters, "requestBody": content("In"), "responses": {status: content("Out")}}
    return of_api({"paths": {route[0]: {route[1]: operation}}, "components": {"schemas": {"In": takes, "Out": gives}}})


def command(*arguments):
    parser = ArgumentParser()
    for *names, options in arguments:
        parser.add_argument(*names, **options)
    return of_commands({"fit": parser})


@pytest.mark.parametrize(
    ("wide", "narrow", "fault"),
    [
        (record(x=TEXT), record(), "x is gone"),
        (record(x=TEXT), record(["x"], x=TEXT), "x is now required"),
        (record(x=NUMBER), record(x=WHOLE), "x takes only integer"),
        (record(x={}), record(x=TEXT), "x takes only string"),
        (record(x={"oneOf": [TEXT, WHOLE]}), record(x=TEXT), "x takes only string"),
        (record(x={"enum": ["a", "b"]}), record(x={"enum": ["a"]}), "x has lost the values ['b']"),
        (record(x={}), record(x={"enum": ["a"]}), "x takes only ['a']"),
        (record(x={"nullable": True}), record(x={}), "x is no longer nullable"),
        (record(x={"minimum": -3}), record(x={"minimum": 0}), "x now has the minimum 0"),
        (record(x={}), record(x={"maxLength": 9}), "x now has the maxLength 9"),
        (record(x={}), record(x={"pattern": "^a"}), "x now has the pattern ^a"),
        (record(x={"items": record(y=record(z=TEXT))}), record(x={"items": record()}), "x > [] > y is gone"),
    ],
)
def test_an_input_may_widen_but_not_narrow(wide, narrow, fault):
    assert breaks(api(takes=wide), api(takes=narrow)) == [BODY + fault]
    assert breaks(api(takes=narrow), api(takes=wide)) == []


@pytest.mark.parametrize(
    ("firm", "loose", "fault"),
    [
        (record(["x"], x=TEXT), record(), "x is gone"),
        (record(["x"], x=TEXT), record(x=TEXT), "x may now be missing"),
        (record(x=TEXT), record(x={**TEXT, "nullable": True}), "x may now be null"),
        (record(x=WHOLE), record(x=NUMBER), "x is no longer always integer"),
        (record(x={"enum": ["a", "b"]}), record(x={"enum": ["a"]}), "x has lost the values ['b']"),
        (record(x={"additionalProperties": record(y=TEXT)}), record(x={}), "x > {} is gone"),
    ],
)
def test_an_answer_may_gain_but_not_lose(firm, loose, fault):
    assert breaks(api(gives=firm), api(gives=loose)) == [ANSWER + fault]
    assert breaks(api(gives=loose), api(gives=firm)) == []


def test_routes_methods_statuses_and_parameters_must_stay():
    assert breaks(api(), api(route=("/ballots/", "post"))) == ["POST /votes/ is gone"]
    assert breaks(api(), api(route=("/votes/", "put"))) == ["POST /votes/ is gone"]
    assert breaks(api(), api(status="200")) == ["POST /votes/ > 201 is gone"]
    assert breaks(api(query=[{"name": "q"}]), api()) == ["POST /votes/ > query q is gone"]


def test_a_new_input_may_be_required_only_inside_something_new():
    needy = record(["y"], y=TEXT)
    assert breaks(api(takes=record()), api(takes=needy)) == [BODY + "y is new and required"]
    assert breaks(api(), api(query=[{"name": "q", "required": True}])) == ["POST /votes/ > query q is new and required"]
    assert breaks(api(takes=record()), api(takes=record(x=needy))) == []
    assert breaks({}, api(takes=needy)) == []


def test_a_schema_may_contain_itself():
    tree = record(parts={"items": {"$ref": "#/components/schemas/Out"}})
    assert ANSWER + "parts > [] > parts" in api(gives=tree)


@pytest.mark.parametrize(
    ("wide", "narrow", "faults"),
    [
        ([("-o", "--output", {})], [("--output", {})], ["-o is gone"]),
        ([("--to", {})], [("--to", {"required": True})], ["--to is now required"]),
        ([("--to", {"choices": "ab"})], [("--to", {"choices": "a"})], ["--to has lost the values ['b']"]),
        ([("--to", {"action": "append"})], [("--to", {})], ["--to is no longer repeatable"]),
        ([("--to", {"type": float})], [("--to", {"type": int})], ["--to takes only integer"]),
        ([("--to", {"nargs": "?"})], [("--to", {"action": "store_true"})], ["--to now has the maxItems 0"]),
        ([("files", {"nargs": "+"})], [("file", {})], ["argument 1 now has the maxItems 1"]),
        ([("a", {}), ("b", {"nargs": "?"})], [("a", {})], ["argument 2 is gone"]),
    ],
)
def test_a_command_may_widen_but_not_narrow(wide, narrow, faults):
    assert breaks(command(*wide), command(*narrow)) == [f"fit > {fault}" for fault in faults]
    assert breaks(command(*narrow), command(*wide)) == []


def test_a_command_must_stay_and_need_no_more():
    assert breaks(command(("--to", {})), {}) == ["fit is gone"]
    assert breaks(command(), command(("file", {}))) == ["fit > argument 1 is new and required"]
