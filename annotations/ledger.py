"""Which stored votes exist, and which count. Everything that reads votes from the database asks here.

Each set lies within the one before:

- `standing`: visible, and not replaced by a revision. Checks and rulings are among them.
- `counted`: votes by annotators who are not `left_out`. They count towards the votes that a comparison wants.
- `weighed`: those that go into results, each with its `weight`, and the rulings that take the place of others.

`annotations.votes` has the rules themselves, and `annotations.formats.identity` says when two votes are the same.
"""

from datetime import datetime
from typing import Any

from django.db import models
from django.db.models import (
    Case,
    Count,
    Exists,
    Expression,
    F,
    Max,
    OuterRef,
    Q,
    QuerySet,
    Sum,
    Value,
    When,
)
from django.db.models.functions import Coalesce

from annotations import criteria, votes
from annotations.models import Annotator, Comparison, Gold, Judgment, Response
from annotations.votes import Purpose
from tiebreak.files.models import HIDDEN
from tiebreak.projects import options
from tiebreak.projects.models import Project

IS_VOTE, IS_RULING = Q(purpose=Purpose.VOTE), Q(purpose=Purpose.RULING)


def standing(project: Project) -> QuerySet[Judgment]:
    return Judgment.objects.current().filter(project=project)


def as_of_now(project: Project) -> Q:
    """Return a filter that keeps to the imports published so far, so that a paging reader sees none in part."""
    # A project's imports take turns, so any that is published from now on has a higher key.
    last = project.imports.aggregate(last=Max("pk", default=0))["last"]
    hidden = list(project.imports.filter(HIDDEN).values_list("pk", flat=True))
    return Q(project=project) & (Q(batch=None) | Q(batch__lte=last) & ~Q(batch__in=hidden))


def left_out(project: Project) -> QuerySet[Annotator]:
    """Return those whose votes never count as people's: the excluded, and judge models."""
    unheard = Q(status=Annotator.Status.EXCLUDED) | Q(kind=Annotator.Kind.MODEL)
    # With the hidden ones, since an import counts its votes before it is published.
    return Annotator.with_hidden.filter(unheard, project=project)


def judges(project: Project) -> QuerySet[Annotator]:
    """Return the judge models that may assist people's votes, or settle labels. A curator can withdraw one."""
    models = Annotator.objects.filter(project=project, kind=Annotator.Kind.MODEL)
    return models.exclude(status=Annotator.Status.EXCLUDED).exclude(fixed_weight=0)


def struck_out(project: Project) -> QuerySet[Annotator]:
    """Return those whose votes a curator has withdrawn: excluded, given weight 0, or relabelled as a judge model."""
    by_curator = Q(status=Annotator.Status.EXCLUDED) | Q(kind_corrected=True)
    unheard = left_out(project).filter(by_curator)
    return Annotator.with_hidden.filter(Q(pk__in=unheard.values("pk")) | Q(fixed_weight=0), project=project)


def is_heard(annotator: Annotator) -> bool:
    """Tell whether an annotator is not among `left_out`, without a query."""
    return annotator.kind != Annotator.Kind.MODEL and annotator.status != Annotator.Status.EXCLUDED


def is_counted(project: Project) -> Q:
    return votes.is_counted(is_vote=IS_VOTE, is_heard=~Q(annotator__in=left_out(project)))


def counted(project: Project) -> QuerySet[Judgment]:
    return standing(project).filter(is_counted(project))


def comparisons_between(project: Project, a: str, b: str) -> tuple[QuerySet[Comparison], QuerySet[Comparison]]:
    """Select two models' comparisons: those with `a` as response A, and those with `b`. Each is a walk of an index."""
    by_a, by_b = (Response.with_hidden.filter(project=project, model=name) for name in (a, b))
    visible = Comparison.objects.all()
    return visible.filter(response_a__in=by_a, response_b__in=by_b), visible.filter(
        response_a__in=by_b, response_b__in=by_a
    )


def places_filled() -> Expression:
    """Count one comparison's votes. A named annotator counts once, however often a file has them vote."""
    anonymous = Sum("count", filter=Q(annotator=None), default=0, output_field=models.IntegerField())
    return Count("annotator", distinct=True) + anonymous


def has_active_gold(comparison: str = "comparison", **more: Any) -> Q:
    """Match the rows whose field `comparison` is gold. Retired gold is an ordinary comparison again."""
    return Q(Exists(Gold.objects.filter(comparison=OuterRef(comparison), is_active=True, **more)))


def has_ruling(comparison: str = "comparison") -> Q:
    return Q(Exists(Judgment.objects.rulings().filter(comparison=OuterRef(comparison))))


def ruling_times(project: Project, *, by: str, among: QuerySet[Comparison] | None = None) -> dict[Any, datetime | None]:
    """Return the time that places each ruling in a period, under its field `by`.

    A ruling stands for the votes on its comparison, so it has the time of their last, or None if they are undated.
    One that replaces no vote keeps its own.
    """
    rulings = standing(project).filter(IS_RULING)
    if among is not None:
        rulings = rulings.filter(comparison__in=among)
    replaced = standing(project).filter(IS_VOTE, comparison__in=rulings.values("comparison"))
    last = dict(replaced.values("comparison").annotate(last=Max("time")).values_list("comparison", "last"))
    return {name: last.get(ruled, own) for name, ruled, own in rulings.values_list(by, "comparison", "time")}


def is_marked() -> Q:
    """Match the answers that are scored against gold."""
    promoted = has_active_gold(source=Gold.Source.PROMOTED)
    return votes.is_marked(is_vote=IS_VOTE, on_active_gold=has_active_gold(), on_promoted_gold=promoted)


def training_classes(project: Project) -> tuple[str, ...]:
    # The setting is declared on a higher floor, so it is read by its name.
    return votes.training_classes(options.current(project)["train_on"])


def trains(project: Project) -> Q:
    """Match the votes whose quality class is good enough to go into results."""
    return Q(quality__in=training_classes(project))


def trust() -> Expression:
    """Return the weight of a vote's annotator at the last refit. Someone new, or anonymous, counts in full."""
    return Coalesce(F("annotator__profile__weight"), Value(1.0))


def answers(criterion: str) -> Q:
    """Match the judgments that answer a criterion."""
    return ~Q(criteria="") & Q(criteria__contains=criteria.marker(criterion))


def weight(project: Project, criterion: str = "") -> Expression:
    """Return a standing judgment's weight in results, before its count and confidence. The refit finds the same.

    On a criterion the trust is the overall one, and rulings, which answer the overall question, play no part.
    """
    if criterion:
        is_vote = answers(criterion) & Q(purpose__in=(Purpose.VOTE, Purpose.CRITERIA))
        counted = votes.is_counted(is_vote=is_vote, is_heard=~Q(annotator__in=left_out(project)))
        carries = votes.is_evidence(counted=counted, marked=is_marked()) & trains(project)
        return Case(When(confidence=0, then=0.0), When(carries, then=trust()), default=0.0)
    evidence = votes.is_evidence(counted=is_counted(project), marked=is_marked())
    carries = votes.carries_weight(evidence=evidence, trains=trains(project), ruled=has_ruling())
    return Case(
        # Results multiply by the confidence, so such a vote is in none of them.
        When(confidence=0, then=0.0),
        When(IS_RULING, then=1.0),
        When(carries, then=trust()),
        default=0.0,
        output_field=models.FloatField(),
    )


def weighed(project: Project, criterion: str = "") -> QuerySet[Any]:
    return standing(project).annotate(weight=weight(project, criterion)).filter(weight__gt=0)


def settling(project: Project) -> QuerySet[Any]:
    """Return the judges' votes that are behind a model-labelled pair, each with a `weight` of 1."""
    votes = standing(project).filter(IS_VOTE, annotator__in=judges(project), comparison__pair__model_labelled=True)
    return votes.annotate(weight=Value(1.0))


def listed(project: Project, *, include_excluded: bool) -> QuerySet[Judgment]:
    """Return the answers that the `judgments` export lists, whatever they weigh."""
    excluded = Annotator.objects.filter(project=project, status=Annotator.Status.EXCLUDED)
    return standing(project) if include_excluded else standing(project).exclude(annotator__in=excluded)


def count_votes(judgments: QuerySet[Any]) -> int:
    """Count the votes in these judgments, each of which may stand for several."""
    return int(judgments.aggregate(total=Sum("count", default=0))["total"])
