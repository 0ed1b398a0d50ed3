"""What `judge` is asked for, which verdicts are missing, and what they would cost."""

from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Greatest, Length

from annotations import ledger
from annotations.judging import rubric
from annotations.judging.models import Judge, Verdict
from annotations.models import Annotator, Comparison, Judgment
from annotations.models.comparisons import LABEL_LENGTH
from annotations.options import CollectingOptions, TaskOptions
from annotations.questions import find_criterion
from annotations.votes import Reach
from tiebreak.endpoints.configuration import find_endpoints
from tiebreak.endpoints.models import Outcome
from tiebreak.endpoints.spending import Estimate, check_cap, estimate_endpoint, picture_characters, total_estimate
from tiebreak.errors import BadInput, Conflict
from tiebreak.projects.models import Project

HELP = {
    "endpoint": "The endpoint that judges. The project's guidelines are its rubric.",
    "criterion": "Ask this criterion's question, in place of the overall one.",
    "limit": "Judge at most this many comparisons: those that people labelled at random, and then a random sample.",
}
# The characters of a request's BEGIN and END lines and reminder.
FRAME = 350


@dataclass(frozen=True)
class Order:
    endpoint: str
    criterion: str = ""
    limit: int | None = None
    max_cost: float | None = None
    retry: bool = False


class Wanted(NamedTuple):
    """One verdict to ask for."""

    comparison: int
    comparison_key: str
    flipped: bool


class Plan:
    """The calls that an order needs. Making it raises `BadInput` if the order cannot be met."""

    def __init__(self, project: Project, order: Order, among: Q | None = None) -> None:
        self.project, self.order, self.among = project, order, among or Q()
        (self.endpoint,) = find_endpoints(project, [order.endpoint])
        if order.limit is not None and order.limit < 1:
            raise BadInput("The limit is 1 or more comparisons.", field="limit")
        check_cap(order.max_cost, [self.endpoint])
        self.criterion = find_criterion(project, order.criterion)
        self.rubric, self.show_reasoning = (
            _rubric(project, self.criterion),
            CollectingOptions.of(project).show_reasoning,
        )
        self.instructions = rubric.instructions(self.rubric)
        fingerprint = self.endpoint.fingerprint(self.instructions, str(self.show_reasoning))
        self.identity = {"project": project, "endpoint": self.endpoint.name, "fingerprint": fingerprint}
        self.judge = Judge.objects.filter(**self.identity).select_related("annotator").first()
        if self.judge and not ledger.judges(project).filter(pk=self.judge.pk).exists():
            raise Conflict(f"A curator has excluded the judge {self.judge.annotator}, or called it a person.")
        if not judgeable(project).exists():
            raise BadInput("The project has no comparisons with texts. Generate or import some first.")
        # For each comparison in turn: its size in characters, and the orders to ask it in.
        self.comparisons = dict(list(self._missing().items())[: order.limit])

    def wanted(self, limit: int | None) -> list[Wanted]:
        return [one for _, orders in list(self.comparisons.values())[:limit] for one in orders]

    def estimate(self) -> Estimate:
        frame = len(self.instructions) + FRAME
        pictures = picture_characters(judgeable(self.project), "prompt__chat", "response_a__steps", "response_b__steps")
        sizes = [size + frame + pictures[pk] for pk, (size, orders) in self.comparisons.items() for _ in orders]
        earlier = Verdict.objects.filter(project=self.project, judge__endpoint=self.endpoint.name)
        return total_estimate([estimate_endpoint(self.endpoint, len(sizes), sum(sizes), earlier)])

    @transaction.atomic
    def stored_judge(self) -> Judge:
        """Return the judge. A new one takes its endpoint's name, with a number if that has been anyone's."""
        if self.judge is None:
            project, subject = self.project, f" on {self.criterion}" if self.criterion else ""
            stem = self.endpoint.name[: LABEL_LENGTH - 10 - len(subject)] + subject
            taken = {*Annotator.with_hidden.filter(project=project).values_list("name", flat=True)}
            taken |= {*project.members.values_list("name", flat=True), *project.aliases.values_list("old", flat=True)}
            names = (f"{stem} ({number})" if number > 1 else stem for number in count(1))
            name = next(name for name in names if name not in taken)
            annotator = Annotator.objects.create(project=project, name=name, kind=Annotator.Kind.MODEL)
            about = {"model": self.endpoint.model, "rubric": self.rubric}
            self.judge = Judge.objects.create(annotator=annotator, **self.identity, **about)
        return self.judge

    def _missing(self) -> dict[int, tuple[int, list[Wanted]]]:
        rows, paid, failed = judgeable(self.project).filter(self.among), set(), set()
        if self.judge:
            rows = rows.filter(~Exists(Judgment.objects.filter(comparison=OuterRef("pk"), annotator=self.judge.pk)))
            unused = self.judge.verdicts.exclude(outcome=Outcome.ANSWERED, winner="")
            for comparison, flipped, outcome in unused.values_list("comparison", "flipped", "outcome"):
                if outcome == Outcome.ANSWERED:
                    paid.add((comparison, flipped))
                elif outcome == Outcome.FAILED or self.order.retry:
                    failed.add(comparison)
                else:
                    # The other order alone could make no vote.
                    paid |= {(comparison, False), (comparison, True)}
        at_random = ledger.counted(self.project).filter(comparison=OuterRef("pk"), reached_by__in=("", Reach.RANDOM))
        asked = Greatest(Length("prompt__text"), Length("prompt__chat")) + Length("prompt__tools")
        rows = rows.annotate(
            later=~Q(Exists(at_random)), size=asked + F("response_a__length") + F("response_b__length")
        )
        # The keys are a shuffle. Those that failed before go last, or they could stop every run at its start.
        queue = sorted(rows.values_list("pk", "later", "key", "size"), key=lambda row: (row[0] in failed, *row[1:]))
        return {
            pk: (size, orders)
            for pk, _, key, size in queue
            if (orders := [Wanted(pk, key, flipped) for flipped in (False, True) if (pk, flipped) not in paid])
        }


def _rubric(project: Project, criterion: str) -> str:
    if not criterion:
        return project.guidelines
    questions = {one.name: one.question for one in TaskOptions.of(project).asked}
    if criterion not in questions:
        raise BadInput(f"{criterion} has no question to ask. List it in the setting criteria.", field="criterion")
    background = f"\n\nUse the study's guidelines only where they bear on that question:\n\n{project.guidelines}"
    asked = f"Judge {criterion} alone, and ignore every other merit. The question is: {questions[criterion]}"
    return asked + background * bool(project.guidelines.strip())


def judgeable(project: Project) -> QuerySet[Comparison]:
    """Select the comparisons that have texts, but for gold and for those that a retraction left for their votes."""
    rows = Comparison.objects.filter(~ledger.has_active_gold("pk"), project=project, askable=True)
    return rows.exclude(batch=None, response_a__batch=None).exclude(batch=None, response_b__batch=None)
