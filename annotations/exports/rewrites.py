"""Reading the accepted rewrites for the training formats."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from django.db.models import Case, F, QuerySet, When

from annotations import ledger
from annotations.exports.selection import CONTRADICTED, VETOED, Selection
from annotations.exports.vetoes import Vetoes
from annotations.keys import response_keys
from annotations.models import PreferencePair
from annotations.votes import Review
from tiebreak.db import bulk
from tiebreak.projects.models import Project

# Nobody said by how much a rewrite is better, so it claims the least that a preference can.
MARGIN = 1.0
UNNAMED = "anonymous"
VOTE_FACTS = ("pk", "quality", "confidence", "weight", "category", "time")


class Rewrite(NamedTuple):
    prompt: int
    text_hash: int
    original_hash: int
    text: str
    # The id of the response that it improves on.
    original: int
    comparison: int
    writer: str
    dropped: str = ""


def accepted(project: Project) -> QuerySet[Any]:
    """Return the standing judgments with an accepted rewrite. A curator has read it, so the writer's trust is moot."""
    reviewed = ledger.standing(project).exclude(review="").filter(review=Review.ACCEPTED).exclude(rewrite="")
    with_texts = reviewed.filter(comparison__prompt__has_text=True, comparison__response_a__has_text=True)
    return with_texts.exclude(annotator__in=ledger.struck_out(project))


def on_prompts(vetoes: Vetoes, selection: Selection, prompts: Iterable[int]) -> dict[int, list[Rewrite]]:
    """Return each prompt's rewrites that pass the filters. Of those that say the same, the first has the credit."""
    found: dict[int, list[Rewrite]] = defaultdict(list)
    if (selection.min_margin or 0) > MARGIN:
        return found
    read = _read(vetoes.project, selection, prompts)
    if not read:
        return found
    pairs = PreferencePair.objects.filter(comparison__prompt__in=bulk.listed({one.prompt for one, _ in read}))
    # Filters play no part here, so that two files of one project cannot disagree either.
    better = {one[:3] for one, _ in read}
    better.update(pairs.values_list("comparison__prompt", "chosen__text_hash", "rejected__text_hash"))
    lost, seen = vetoes.among(one[:2] for one, _ in read), set()
    for one, is_admitted in read:
        if is_admitted and one[:3] not in seen:
            seen.add(one[:3])
            is_reversed = (one.prompt, one.original_hash, one.text_hash) in better
            dropped = VETOED if one[:2] in lost else CONTRADICTED if is_reversed else ""
            found[one.prompt].append(one._replace(dropped=dropped))
    return found


def _read(project: Project, selection: Selection, prompts: Iterable[int]) -> list[tuple[Rewrite, bool]]:
    """Return all the rewrites on these prompts, each with whether its vote passes the filters."""
    original, original_hash = _of_original("pk"), _of_original("text_hash")
    votes = accepted(project).filter(comparison__prompt__in=bulk.listed(prompts)).annotate(weight=ledger.trust())
    columns = ("comparison__prompt", original_hash, "rewrite", original, "comparison", "annotator__name", *VOTE_FACTS)
    return [
        (
            Rewrite(prompt, response_keys("", "", text, "")[1], was, text, response, comparison, name or UNNAMED),
            selection.admits(dict(zip(VOTE_FACTS, facts, strict=True))),
        )
        for prompt, was, text, response, comparison, name, *facts in votes.order_by("pk").values_list(*columns)
    ]


def _of_original(column: str) -> Case:
    a, b = (F(f"comparison__response_{side}__{column}") for side in "ab")
    return Case(When(rewritten="a", then=a), default=b)
