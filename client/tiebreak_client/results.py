"""What the server answers, as frozen objects. The names are those of its JSON.

A field that is not listed here, such as one that a newer server adds, is in `raw`. Words such as `verdict` are plain
strings for the same reason.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self, dataclass_transform, get_args, get_origin, get_type_hints


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
@dataclass(frozen=True, kw_only=True)
class Result:
    """The base of all answers. Each subclass becomes a dataclass."""

    raw: dict[str, Any] = field(repr=False, compare=False)

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)

    @classmethod
    def from_json(cls, raw: dict[str, Any]) -> Self:
        known = {name: _convert(raw[name], kind) for name, kind in _field_types(cls).items() if name in raw}
        return cls(**known | {"raw": raw})


_field_types: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def _convert(value: Any, kind: Any) -> Any:
    """Make objects of the parts of `value` that `kind` types as a result, an optional one or a list of them."""
    if isinstance(value, list) and get_origin(kind) is list:
        return [_convert(item, get_args(kind)[0]) for item in value]
    if isinstance(value, dict) and get_origin(kind) is not dict:
        for option in get_args(kind) or [kind]:
            if isinstance(option, type) and issubclass(option, Result):
                return option.from_json(value)
    return value


class Job(Result):
    id: int
    kind: str
    label: str
    # waiting, running, succeeded, failed or cancelled.
    status: str
    active: bool
    done: int
    total: int | None
    percent: int | None
    message: str
    result: dict[str, Any] | None
    error: str

    def __str__(self) -> str:
        share = "" if self.percent is None else f" ({self.percent}%)"
        return f"{self.label} #{self.id}: {self.message if self.active and self.message else self.status}{share}"


class RejectedRow(Result):
    # From 1. Of rows that were given as Python objects, it is the row's place.
    line: int
    reason: str
    file: str = ""


class ImportReport(Result):
    # The import's id, unless nothing was stored.
    batch: int | None
    format: str
    read: int
    added: int
    duplicates: int
    rejected_count: int
    # The first 1,000 of those that `skip_bad` left out.
    rejected: list[RejectedRow]
    notes: list[str]
    dry_run: bool


class StudyProgress(Result):
    comparisons: int
    open: int
    wanted: int
    filled: int
    percent: int


class Assignment(Result):
    id: int
    prompt: str | list[dict[str, Any]]
    left: str
    right: str
    expires: str
    # Only in a ranking.
    responses: list[str] = field(default_factory=list)
    criteria: list[dict[str, str]] = field(default_factory=list)


class Endpoint(Result):
    id: int
    name: str
    url: str
    model: str
    has_key: bool
    concurrency: int
    price_in: float | None
    price_out: float | None


class EndpointTest(Result):
    ok: bool
    seconds: float
    message: str


class Estimate(Result):
    calls: int
    # In USD. None if an endpoint has no price.
    cost: float | None
    summary: str


class Run(Result):
    """A run of calls to endpoints."""

    failed: int
    cost: float | None
    # "max_cost" if the cap ended it early.
    stopped: str | None
    batch: int | None
    notes: list[str]


class GenerateReport(Run):
    generated: int
    comparisons: int


class JudgeReport(Run):
    judged: int
    inconsistent: int


class WinRate(Result):
    # better, worse, same or undecided.
    verdict: str
    # A's share of their direct votes, with its 95% interval. None if there are no votes.
    win_rate: float | None
    low: float | None
    high: float | None
    votes: int
    prompts: int


class SliceWinRate(WinRate):
    by: str
    value: str


class CriterionWinRate(WinRate):
    name: str
    veto: bool


class Check(Result):
    passed: bool
    # 0 if the requirement is met, 3 if it fails, and 4 if there are too few votes.
    exit_code: int
    reason: str


class CompareReport(WinRate):
    a: str
    b: str
    summary: str
    more_prompts: int | None
    slices: list[SliceWinRate]
    warnings: list[str]
    stale: bool
    criteria: list[CriterionWinRate] = field(default_factory=list)
    # With `require`.
    check: Check | None = None


class Standing(Result):
    name: str
    rank: int
    rank_low: int
    rank_high: int
    score: float
    low: float
    high: float
    rating: float
    # Scores compare only within a group.
    group: int
    votes: int


class Board(Result):
    # The best is first.
    models: list[Standing]
    votes: int
    verdict: str
    warnings: list[str]


class SliceBoard(Board):
    by: str
    value: str


class Leaderboard(Board):
    stale: bool
    # With `by`.
    slices: list[SliceBoard] = field(default_factory=list)


class Receipt(Result):
    """What became of a batch of thumbs or outcomes."""

    added: int
    duplicates: int
    notes: list[str]


class Choice(Result):
    model: str
    decision_id: str
    probability: float
    category: str


class Route(Result):
    model: str
    # Send it back with an outcome or a thumb.
    decision_id: str
    predictions: dict[str, float]
    reason: str
    probability: float
    explored: bool
    version: int
    # What leaving out excluded or unpriced models means for the policy.
    warning: str | None


class Savings(Result):
    requests: int
    against: str
    # In USD.
    cost: float | None
    baseline_cost: float
    saved: float
    quality_kept: float | None
    low: float | None
    high: float | None
    notes: list[str]
