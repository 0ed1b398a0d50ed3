"""Schemathesis against our own schema, in process, with a real token and real ids.

TIEBREAK_FUZZ_CASES=15 makes a longer run of it; add `-s` to see the counts.
"""

import json
import os
import re
from collections import Counter
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
import requests
import schemathesis
from django.test import Client
from django.urls import resolve
from hypothesis import Phase, given, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode, checks
from schemathesis.core.failures import FailureGroup

from access.routes import ROUTES
from access.visiting import filled, prepared, undone, visit
from tiebreak.text import shorten

# For each operation, of the valid kind and of the invalid kind.
QUICK = 2
CASES = int(os.environ.get("TIEBREAK_FUZZ_CASES", QUICK))


@pytest.fixture
def schema(world, settings):
    settings.RATE_LIMITS = dict.fromkeys(settings.RATE_LIMITS)
    return schemathesis.openapi.from_dict(Client().get("/api/v1/schema/").json())


def operations(schema):
    """Each with its key in the table of routes."""
    for operation in (result.ok() for result in schema.get_all_operations()):
        name = resolve(re.sub(r"{\w+}", "1", operation.path)).view_name
        yield f"{operation.method.upper()} {name}", operation


def send(client, case):
    """Through Django's test client, so that no socket is opened and the request can be undone."""
    parts = case.as_transport_kwargs(base_url="http://testserver")
    request = requests.Request(**parts).prepare()
    url, body = urlsplit(request.url), request.body or b""
    with undone():
        answer = client.generic(case.method, f"{url.path}?{url.query}", body, request.headers.get("Content-Type", ""))
        content = answer.getvalue()
    headers = {name.lower(): [value] for name, value in answer.items()}
    return schemathesis.Response(answer.status_code, headers, content, request, 0, True), answer


def faults_of(case, response, answer, fields):
    if answer.exc_info:
        return [repr(answer.exc_info[1])[:200]]
    wanted = (
        *(checks.not_a_server_error, checks.status_code_conformance, checks.content_type_conformance),
        *(checks.response_headers_conformance, checks.response_schema_conformance),
    )
    try:
        case.validate_response(response, checks=list(wanted))
    except FailureGroup as group:
        return [" ".join(f"{one.title} {one.message}".split())[:300] for one in group.exceptions]
    if response.status_code == 400 and list(refusal := response.json()) == ["detail"]:
        # With no one field to blame, the message names the place.
        given = case.body if isinstance(case.body, dict) else ()
        places = {*fields, *(repr(shorten(name)) for name in given), "body", "form"}
        if (fields or given) and not any(place.lower() in refusal["detail"].lower() for place in places):
            return [f"no field is named: {refusal['detail'][:120]}"]
    return []


def fields_of(document, operation):
    """The names of its parameters, and those of its body's fields."""
    definition = operation.definition.raw
    bodies = re.findall(r"#/components/schemas/(\w+)", json.dumps(definition.get("requestBody")))
    names = [name for body in bodies for name in document["components"]["schemas"][body].get("properties", ())]
    return {*names, *(one["name"] for one in definition.get("parameters", ()) if one["in"] == "query")}


def variants(operation, case, working, path):
    """The request as it was drawn, and with its gaps filled from one that works, so that it gets further."""
    drawn = {"path_parameters": path, "query": case.query, "body": case.body, "media_type": case.media_type}
    yield operation.Case(**drawn)
    if working and case.method == "GET":
        yield operation.Case(**drawn | {"query": working | (case.query or {})})
    elif working and isinstance(case.body, dict) and case.media_type == "application/json":
        for body in (working | case.body, case.body | working):
            if body not in (working, case.body):
                yield operation.Case(**drawn | {"body": body})


def draw_cases(operation, path):
    cases = []
    # A quick run leaves queries to `test_bad_input.py`.
    has_input = operation.body or (operation.query and CASES > QUICK)
    for mode in GenerationMode if has_input else ():

        @settings(max_examples=CASES, phases=[Phase.generate])
        @given(operation.as_strategy(mode, path_parameters=path))
        def collect(case):
            cases.append(case)

        try:
            collect()
        except Unsatisfiable:
            assert mode == GenerationMode.NEGATIVE, operation.label
    return cases


@pytest.mark.postgres
def test_no_request_breaks_a_route_and_every_answer_fits_the_schema(world, schema):
    client = Client(headers={"Authorization": f"Bearer {world.tokens['curator']}"}, raise_request_exception=False)
    faults, statuses, worked = {}, Counter(), set()
    for key, operation in operations(schema):
        at, working = filled([ROUTES[key].at, ROUTES[key].send], world, "curator")
        path = {name: "study" if name == "slug" else at.pop(0) for name in re.findall(r"{(\w+)}", operation.path)}
        given_as = {"query": working} if key.startswith("GET") else {"body": working, "media_type": "application/json"}
        cases = [operation.Case(path_parameters=path, **given_as if working else {})]
        cases += [one for case in draw_cases(operation, path) for one in variants(operation, case, working, path)]
        fields = fields_of(schema.raw_schema, operation)
        with undone():
            prepared(world, "curator", ROUTES[key])
            for case in cases:
                response, answer = send(client, case)
                statuses[response.status_code] += 1
                worked |= {key} if response.status_code < 300 else set()
                for fault in faults_of(case, response, answer, fields):
                    faults.setdefault(f"{key}: {fault}", ascii((case.query, case.body))[:200])
    print(f"{len(worked)} operations, {statuses.total()} requests: {sorted(statuses.items())}")
    if faults:
        pytest.fail("\n".join(f"{fault} <- {example}" for fault, example in faults.items()))
    assert worked == {key for key in ROUTES if " api:" in key} - {"GET api:schema", "GET api:docs"}


def test_null_counts_as_absent_in_every_optional_field(world, schema):
    tried = 0
    for key, operation in operations(schema):
        use = ROUTES[key]
        if not key.startswith("GET") and (nulls := dict.fromkeys(fields_of(schema.raw_schema, operation))):
            with undone():
                answer = visit(world, "curator", key, replace(use, send=nulls | use.send))
            assert answer.status_code == use.status, (key, answer.body)
            tried += 1
    assert tried > 35


def test_null_is_no_price_and_no_category(world):
    for key in ("POST api:prices", "PUT api:feedback-categories"):
        answer = visit(world, "curator", key, replace(ROUTES[key], send=ROUTES[key].send | {"empty": None}))
        assert (answer.status_code, "empty" in answer.body) == (400, True)
