"""What is asked about two models, and the shape of the report as it is served in JSON. It imports no numpy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict

from annotations.criteria import CRITERION_HELP
from annotations.slices import WHERE_HELP, Where, parse_where
from annotations.votes import Omission
from learning.stats.ranking.standings import WITH_JUDGES_HELP, JudgeUse
from tiebreak.errors import BadInput, unknown_name

BETTER, NOT_WORSE = REQUIREMENTS = ("better", "not-worse")
VERDICTS = ("better", "worse", "same", "undecided")
# The exit codes of a check.
MET, FAILED, TOO_FEW_VOTES = 0, 3, 4
MARGIN, MAX_FIELDS = 0.05, 10
# As the only `by`, it turns off the slicing by category.
NO_SLICES = "none"
HELP = {
    "criterion": CRITERION_HELP,
    "where": WHERE_HELP,
    "by": f"Give a verdict for each value of this field. May be repeated. Default: category; `{NO_SLICES}` for none.",
    "margin": "A win rate within this of one half counts as the same.",
    "require": "Check that A is this, and is worse in no slice and on no veto criterion.",
    "require_slice": "The requirement must also be met in this slice. May be repeated.",
    "sequential": "Use a test that stays valid however often it is run while votes come in.",
    "plain": "Count every vote alike.",
    "with_judges": WITH_JUDGES_HELP,
    "allow_judges_alone": "Let the requirement be met by a result that no person's vote is behind.",
    "why": "Add the win rate at equal style, A's clearest losses, and the words that mark them.",
}


@dataclass(frozen=True)
class Question:
    """Is `a` better than `b`? `HELP` explains the rest."""

    a: str
    b: str
    criterion: str = ""
    where: Sequence[str] = ()
    by: Sequence[str] = ()
    margin: float = MARGIN
    require: str = ""
    require_slice: Sequence[str] = ()
    sequential: bool = False
    plain: bool = False
    with_judges: bool = False
    allow_judges_alone: bool = False
    why: bool = False
    # Whether the report may hold annotators' names.
    named: bool = True

    def __post_init__(self) -> None:
        if not self.a or not self.b or self.a == self.b:
            raise BadInput("Name two different models.", field="b")
        if not 0 <= self.margin < 0.5:
            raise BadInput("The margin is a share from 0 to under 0.5, such as 0.05 for five points.", field="margin")
        if self.require and self.require not in REQUIREMENTS:
            raise unknown_name("requirement", self.require, REQUIREMENTS, field="require")
        if self.required_slices and not self.require:
            raise BadInput("A required slice needs a requirement: better or not-worse.", field="require")
        if len(self.by) > MAX_FIELDS or (NO_SLICES in self.by and len(self.by) > 1):
            raise BadInput(f"Slice by up to {MAX_FIELDS} fields, or by `{NO_SLICES}` alone.", field="by")
        parse_where(self.where)

    @property
    def filters(self) -> Where:
        return parse_where(self.where)

    @property
    def required_slices(self) -> list[tuple[str, str]]:
        named = parse_where(self.require_slice, field="require_slice")
        return [(field, value) for field, values in named.items() for value in values]

    @property
    def fields(self) -> set[str]:
        """Return every field that the report may need."""
        return {"category", *self.filters, *self.by, *dict(self.required_slices)} - {NO_SLICES}


class Result(TypedDict):
    """The figures are None where there is no direct vote."""

    verdict: str
    # A's share of the votes, with ties as half, and its interval.
    win_rate: float | None
    low: float | None
    high: float | None
    votes: int
    prompts: int


class Slice(Result):
    by: str
    value: str


class CriterionResult(Result):
    name: str
    veto: bool
    # Its share of the variance of the overall vote between the two, or None if too few votes tell.
    explains: float | None


class Voter(TypedDict):
    name: str
    kind: str
    votes: int
    # Their votes' mean weight, and A's share of them.
    weight: float
    win_rate: float


class Check(TypedDict):
    require: str
    passed: bool
    exit_code: int
    reason: str


class EqualStyle(TypedDict):
    win_rate: float
    low: float
    high: float
    # Those of length, lists, headers and bold in which the responses differ.
    features: list[str]


class Lead(TypedDict):
    """Words that mark the same prompts, on which A does worse than elsewhere."""

    words: list[str]
    prompts: int
    win_rate: float


class Reason(TypedDict):
    text: str
    # "a", "b" or "neither", and the side on which the voter saw A: "left", "right" or "" if it is unknown.
    preferred: str
    a_shown: str


class Loss(TypedDict):
    """A prompt on which A lost clearly. Its texts are read by `vote_ids` only when they are shown."""

    win_rate: float
    votes: int
    vote_ids: NotRequired[list[int]]
    prompt: NotRequired[str]
    response_a: NotRequired[str]
    response_b: NotRequired[str]
    reasons: NotRequired[list[Reason]]


class Why(TypedDict):
    equal_style: EqualStyle | None
    losses: list[Loss]
    leads: list[Lead]
    # How many prompts the style and the leads rest on.
    prompts_read: int


class Report(Result):
    a: str
    b: str
    # The filters, in words.
    where: str
    margin: float
    sequential: bool
    summary: str
    wins: int
    ties: int
    losses: int
    # 0 once there is a verdict, and None if there is no telling.
    more_prompts: int | None
    # The least margin at which A is shown to be not worse.
    supported_margin: float | None
    slices: list[Slice]
    annotators: int
    voters: list[Voter]
    left_out: list[Omission]
    method: str
    warnings: list[str]
    # The criterion that was asked for, and the verdict on each that the votes answer.
    criterion: NotRequired[str]
    criteria: NotRequired[list[CriterionResult]]
    judges: NotRequired[JudgeUse]
    check: NotRequired[Check]
    why: NotRequired[Why]
    # In a project: whether trust has been fitted since the last change, and the state of collecting.
    stale: NotRequired[bool]
    queueable: NotRequired[int]
    queued: NotRequired[int]
    collecting: NotRequired[str]
