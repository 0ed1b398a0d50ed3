"""Adaptive overlap as votes arrive. `settling` decides again at each refit, when trust has moved."""

from typing import Any

from annotations import ledger
from annotations.models import Comparison, Judgment
from annotations.options import CollectingOptions
from annotations.votes import Purpose
from learning.trust.options import TrustOptions
from tiebreak.projects.models import Project


def decide_after_vote(project: Project, judgment: Judgment, **signal: Any) -> None:
    """Runs in the vote's transaction, which holds the comparison's lock."""
    options = CollectingOptions.of(project)
    if options.ceiling == options.overlap or judgment.purpose != Purpose.VOTE:
        return
    if judgment.annotator is None or not ledger.is_heard(judgment.annotator):
        return
    row = Comparison.with_hidden.filter(pk=judgment.comparison_id)
    votes, before = row.values_list("votes", "wanted").get()
    # Gold and ruled comparisons want none, and stay so.
    if not before or votes < options.overlap:
        return
    enough = votes >= options.ceiling or _is_settled(project, judgment.comparison_id, options.consensus_probability)
    wanted = min(votes, options.ceiling) if enough else votes + 1
    if wanted != before:
        row.update(wanted=wanted)


def _is_settled(project: Project, comparison: int, probability: float) -> bool:
    """At the weights of the last refit."""
    # Imported here, so that projects with a fixed overlap serve forms without numpy.
    from learning.stats.stopping import is_settled

    heard = ledger.training_classes(project)
    unknown = None if TrustOptions.of(project).trust_model else 1.0
    votes = ledger.counted(project).filter(comparison=comparison)
    columns = ("preference", "count", "quality", "annotator", "annotator__profile__weight")
    preferences: list[int] = []
    weights: list[Any] = []
    for preference, count, quality, voter, weight in votes.values_list(*columns):
        # As in the refit, an anonymous vote counts in full.
        known = 1.0 if voter is None else unknown if weight is None else weight
        preferences += [preference] * count
        weights += [known if quality in heard else 0.0] * count
    return is_settled(preferences, weights, probability)
