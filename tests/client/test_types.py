"""The client's types say what the API's schema says, and bear what a newer server adds."""

from dataclasses import MISSING, FrozenInstanceError, fields
from typing import get_args, get_type_hints

import pytest
from drf_spectacular.generators import SchemaGenerator

from tiebreak_client import options, results


@pytest.fixture(scope="module")
def schema():
    return SchemaGenerator().get_schema(public=True)


def taken_by(schema, route, method):
    operation = schema["paths"][f"/api/v1/{route}/"][method]
    if query := {one["name"] for one in operation.get("parameters", ()) if one["in"] == "query"}:
        return query
    name = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
    return set(schema["components"]["schemas"][name]["properties"])


# The last of each are given by position, or by another method.
@pytest.mark.parametrize(
    ("typed", "route", "method", "others"),
    [
        (options.ImportOptions, "projects/{slug}/imports", "post", ""),
        (options.EndpointSettings, "projects/{slug}/endpoints", "post", "name"),
        (options.GenerateOptions, "projects/{slug}/generate", "post", "endpoints dry_run"),
        (options.JudgeOptions, "projects/{slug}/judge", "post", "endpoint dry_run"),
        (options.CompareOptions, "projects/{slug}/compare", "get", "a b"),
        (options.LeaderboardOptions, "projects/{slug}/leaderboard", "get", ""),
        (options.ExportFileOptions, "projects/{slug}/export", "get", "format dry_run"),
        (options.VoteOptions, "assignments/{id}/judgment", "post", "preference"),
        (options.RouteOptions, "projects/{slug}/route", "post", "task tasks prompt text messages"),
        (options.RetrainOptions, "projects/{slug}/router/retrain", "post", ""),
    ],
)
def test_the_options_are_those_of_the_route(schema, typed, route, method, others):
    own = set() if typed is options.EndpointSettings else options.Work.__optional_keys__
    assert typed.__optional_keys__ - own == taken_by(schema, route, method) - set(others.split())


@pytest.mark.parametrize(
    ("typed", "component"),
    [
        (results.Job, "Job"),
        (results.StudyProgress, "Progress"),
        (results.Assignment, "Assignment"),
        (results.EndpointTest, "EndpointTest"),
        (results.Estimate, "Estimate"),
        (results.CompareReport, "Report"),
        (results.SliceWinRate, "SliceResult"),
        (results.CriterionWinRate, "CriterionResult"),
        (results.Check, "Requirement"),
        (results.Leaderboard, "Leaderboard"),
        (results.SliceBoard, "SliceBoard"),
        (results.Standing, "Standing"),
        (results.Receipt, "Recorded"),
        (results.Receipt, "OutcomeCount"),
        (results.Savings, "Savings"),
    ],
)
def test_results_expect_no_more_than_the_server_promises(schema, typed, component):
    promised, kinds = schema["components"]["schemas"][component], get_type_hints(typed)
    for field in (one for one in fields(typed) if one.name != "raw"):
        facts = promised["properties"][field.name]
        if field.default is field.default_factory is MISSING:
            assert field.name in promised.get("required", ()) or "default" in facts or typed is results.Job, field.name
        assert not facts.get("nullable") or type(None) in get_args(kinds[field.name]), field.name


def test_new_fields_and_words_are_kept_at_any_depth():
    part = {"verdict": "dazzling", "win_rate": None, "low": None, "high": None, "votes": 0, "prompts": 0}
    raw = part | {"a": "new", "b": "old", "summary": "", "more_prompts": None, "warnings": [], "stale": False}
    raw |= {"slices": [part | {"by": "category", "value": "code", "mood": "good"}], "raw": 1, "from_json": {"x": 2}}
    report = results.CompareReport.from_json(raw)
    assert (report.verdict, report.check, report.raw) == ("dazzling", None, raw)
    assert (report.slices[0].value, report.slices[0].raw["mood"]) == ("code", "good")
    with pytest.raises(FrozenInstanceError):
        report.verdict = "better"
