"""Annotators' rewrites of the better response: what makes one valid, and their review by curators.

A review is of one text. A revision that changes the text, or the response that it improves on, is pending again.
"""

from collections.abc import Collection, Mapping, Sequence

from django.db import transaction
from django.db.models import BigIntegerField, Q, QuerySet
from rapidfuzz import fuzz

from annotations.blinding import blinded
from annotations.formats.answers import is_a_response, tidied
from annotations.leasing import lock_annotator
from annotations.models import Annotator, CriterionPair, Judgment, Response
from annotations.options import TaskOptions
from annotations.votes import MAX_REWRITE_LENGTH, Review, clean_reason
from tiebreak.chat import response_text
from tiebreak.db import bulk
from tiebreak.errors import BadInput, Conflict
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.text import shorten

DECISIONS = {"accept": Review.ACCEPTED, "reject": Review.REJECTED}
# All that is shown with a rewrite.
PARTS = ("annotator", "comparison__prompt", "comparison__response_a", "comparison__response_b")


def editable_text(response: Response) -> str | None:
    """Return the text that a rewrite starts from, or None if the response is more than a plain text."""
    if response.tool_calls or response.steps:
        return None
    return response_text(blinded(response.messages, show_reasoning=False))


def check(
    project: Project, text: str, shown: Sequence[Response], ranks: Sequence[int], place: int | None
) -> tuple[str, int] | None:
    """Return a rewrite as it is stored and the place of the response that it improves on, or None if it is none.

    Without a `place`, that is the best response, and of several that tie the one most like the text.
    """
    if len(text) - text.count("\r\n") > MAX_REWRITE_LENGTH:
        raise BadInput(f"Keep the rewrite under {MAX_REWRITE_LENGTH:,} characters.", field="rewrite")
    text, originals = tidied(text), [editable_text(response) for response in shown]
    # What any of the models wrote must not be credited to a person.
    theirs = [*filter(None, originals), *(response.text for response in shown)]
    if not text or is_a_response(text, theirs):
        return None
    if not TaskOptions.of(project).rewrites:
        raise BadInput("This project does not collect rewrites.", field="rewrite")
    if place is not None and place not in range(len(shown)):
        raise BadInput(f"The rewritten response is at a place from 0 to {len(shown) - 1}.", field="rewritten")
    best = [at for at, rank in enumerate(ranks) if rank == min(ranks) and place in (None, at)]
    if not best:
        raise BadInput("Rewrite the better response, not one that lost.", field="rewrite")
    if not (plain := [at for at in best if originals[at] is not None]):
        raise BadInput("Only a response that is plain text can be rewritten.", field="rewrite")
    return text, plain[0] if len(plain) == 1 else max(plain, key=lambda at: fuzz.ratio(text, shown[at].text))


def standing(votes: QuerySet[Judgment]) -> QuerySet[Judgment]:
    """Keep the votes that have a rewrite and are not revised."""
    # The test on `review` is the condition of an index.
    return votes.filter(superseded=False).exclude(review="").exclude(rewrite="")


def lost_on(project: Project, votes: Collection[Judgment]) -> dict[int, list[str]]:
    """Name the veto criteria on which each rewrite's original lost at the last refit, by the id of its vote."""
    lost = set()
    if names := TaskOptions.of(project).vetoes:
        prompts = bulk.listed({vote.comparison.prompt_id for vote in votes})
        pairs = CriterionPair.objects.filter(project=project, criterion__in=names, rejected__prompt__in=prompts)
        # As in the exports, a text is vetoed whichever model said it.
        lost = set(pairs.values_list("criterion", "rejected__prompt", "rejected__text_hash"))
    return {
        vote.pk: [name for name in names if (name, vote.comparison.prompt_id, vote.original.text_hash) in lost]
        for vote in votes
    }


def veto_warning(names: Sequence[str]) -> str:
    return f"the original lost on {' and '.join(names)}" if names else ""


@transaction.atomic
def review(project: Project, decisions: Mapping[int, str], *, actor: str, reason: str = "") -> int:
    """Accept or reject rewrites, given by the ids of their votes: all of them, or none. Returns how many changed."""
    reason, changed = clean_reason(reason), 0
    if unknown := set(decisions.values()) - DECISIONS.keys():
        raise BadInput(f"{shorten(min(unknown))!r} is no decision. Give accept or reject.", field="decision")
    ids = bulk.listed(pk for pk in decisions if 0 < pk <= BigIntegerField.MAX_BIGINT)
    rows = Judgment.objects.filter(project=project, pk__in=ids).exclude(rewrite="")
    # A revision carries the review over, so the two take turns.
    for writer in Annotator.objects.filter(pk__in=rows.values("annotator")).order_by("pk"):
        lock_annotator(writer)
    found = {pk: state for pk, *state in rows.values_list("pk", "review", "superseded")}
    for pk, decision in sorted(decisions.items()):
        if pk not in found:
            raise BadInput(f"{project.slug} has no rewrite {shorten(pk)}. Nothing was changed.")
        (before, superseded), after = found[pk], DECISIONS[decision]
        if superseded:
            raise Conflict(f"The writer of rewrite {pk} has revised that answer since. Nothing was changed.")
        if before != after:
            Judgment.objects.filter(pk=pk).update(review=after)
            # The entry also tells stored results and exports that the data have changed.
            audit.record(project, actor, f"{after} rewrite", f"Rewrite {pk}", reason=reason, judgment=pk, was=before)
            changed += 1
    return changed


def move_off(responses: Collection[int], *, but_not: Collection[int]) -> None:
    """Before responses are erased, move a ranking's rewrite of another response to one of its votes that will stay.

    `but_not` holds the ids of the votes whose rewrite is itself to be erased.
    """
    ids = bulk.listed(responses)
    erased = Q(comparison__response_a__in=ids) | Q(comparison__response_b__in=ids)
    for vote in Judgment.objects.filter(erased).exclude(ranking="").exclude(rewrite="").exclude(pk__in=but_not):
        rest = Judgment.objects.filter(~erased, project=vote.project_id, ranking=vote.ranking, rewrite="")
        for side in "ab":
            if heir := rest.filter(**{f"comparison__response_{side}": vote.original}).first():
                rest.filter(pk=heir.pk).update(rewrite=vote.rewrite, rewritten=side, review=vote.review)
                break
