"""The keyword arguments of `Project`'s methods, for editors and type checkers.

They are the API's own, and are sent as they are given. The server refuses one that it does not know.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any, Literal, TypedDict

from tiebreak_client.results import Job

# {"category": "code"}, {"category": ["code", "maths"]}, or "FIELD=VALUE" texts as the command takes them.
Filters = Mapping[str, str | int | Sequence[str]] | Sequence[str]


class Waiting(TypedDict, total=False):
    # It is called with the job whenever that has moved on. `print` will do.
    progress: Callable[[Job], object] | None
    # The seconds to wait for the job. By default there is no limit.
    timeout: float | None


class Work(Waiting, total=False):
    # By default each call has a new one. Give your own to repeat a call safely after your program has restarted.
    idempotency_key: str | None


class ImportOptions(Work, total=False):
    kind: str
    map: Mapping[str, str]
    annotator: str
    annotator_kind: str
    winners: str
    scale: str
    vouch: str
    dates: str
    max_rows: int
    keep_retries: bool
    identical: Literal["same", "new"]
    skip_bad: bool
    dry_run: bool


class EndpointSettings(TypedDict, total=False):
    url: str
    model: str
    key: str
    system_prompt: str
    parameters: Mapping[str, Any]
    max_tokens: int
    limit_name: str
    concurrency: int
    timeout: float
    context_tokens: int
    takes_tools: bool
    takes_images: bool
    price_in: float
    price_out: float
    price_cached: float


class RunOptions(Work, total=False):
    max_cost: float | None
    retry: bool


class GenerateOptions(RunOptions, total=False):
    against: str
    samples: int


class JudgeOptions(RunOptions, total=False):
    criterion: str
    limit: int | None


class SliceOptions(Waiting, total=False):
    criterion: str
    where: Filters
    by: str | Sequence[str]
    plain: bool
    with_judges: bool


class CompareOptions(SliceOptions, total=False):
    margin: float
    require: Literal["better", "not-worse"]
    require_slice: Filters
    sequential: bool
    allow_judges_alone: bool
    why: bool


class LeaderboardOptions(SliceOptions, total=False):
    style_control: bool
    category: str
    since: date | str
    until: date | str
    a: str
    b: str
    win_rates: bool


class ExportOptions(TypedDict, total=False):
    criterion: str
    where: Filters
    category: str
    since: date | str
    until: date | str
    quality: str | Sequence[str]
    min_confidence: float
    min_weight: float
    min_margin: float
    min_probability: float
    include_excluded: bool
    people_only: bool
    drop_empty_rejected: bool
    drop_response_images: bool
    with_ids: bool
    sample: int
    stratify: bool
    test_share: float
    split: Literal["train", "test"]
    seed: int
    fresh_split: bool


class ExportFileOptions(ExportOptions, total=False):
    by: str
    card: bool
    # The type of the files in a zip. Any other file has the type that its name says.
    container: str


class VoteOptions(TypedDict, total=False):
    both_bad: bool
    confidence: float
    reason: str
    criteria: Mapping[str, int]
    ranks: Sequence[int]
    rewrite: str
    rewritten: int


class PolicyOptions(TypedDict, total=False):
    keep_quality: float
    quality_bar: float
    cost_weight: float
    exclude: Sequence[str]
    explore: float


class RouteOptions(PolicyOptions, total=False):
    embedding: Sequence[float]
    tier: str
    complexity: float
    costs: Mapping[str, float]


class RetrainOptions(Work, total=False):
    margin: float
    min_new_rows: int
    filter_source: str
    no_calibrator_update: bool
    dry_run: bool
