"""Runs the trust model on a project's votes, under its settings and its curators' decisions."""

from collections.abc import Collection

import numpy as np

from annotations.ledger import left_out
from annotations.models import Annotator
from learning.loading import LoadedVotes
from learning.stats.trust.assessment import Assessment, Decisions, assess
from learning.trust.options import TrustOptions
from tiebreak.progress import Progress, silent
from tiebreak.projects.models import Project


def assess_project(
    project: Project, loaded: LoadedVotes, progress: Progress = silent, *, excluding: Collection[int] = ()
) -> Assessment:
    """Writes nothing. `excluding` holds the keys of annotators to treat as excluded, to see what would change."""
    ids = loaded.annotator_ids
    everyone = Annotator.objects.filter(project=project)
    fixed = dict.fromkeys(everyone.filter(status=Annotator.Status.TRUSTED).values_list("pk", flat=True), 1.0)
    fixed |= {pk: weight for pk, weight in everyone.values_list("pk", "fixed_weight") if weight is not None}
    decisions = Decisions(
        heard=~np.isin(ids, [*left_out(project).values_list("pk", flat=True), *excluding]),
        weight=np.array([fixed.get(pk, np.nan) for pk in ids.tolist()], np.float64),
        judges=np.isin(ids, list(everyone.filter(kind=Annotator.Kind.MODEL).values_list("pk", flat=True))),
    )
    rules = TrustOptions.of(project).rules
    return assess(loaded.votes, rules, decisions, lambda done: progress(done, None, f"Fitting trust: round {done + 1}"))
