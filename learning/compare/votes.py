"""Reads the votes that a project has between two models, at the trust of its last refit. No other vote is read."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from django.db.models import Q

from annotations import ledger
from annotations.keys import prompt_key
from annotations.models import Annotator, Judgment, Prompt
from annotations.stored_slices import ProjectSlicer
from annotations.votes import CLASSES, PURPOSES, REACHES
from learning.compare.engine.direct_votes import DirectVotes, Exchange, weigh
from learning.options import TrustOptions
from learning.refit.load import gold_answers, rankings_and_answers, with_conversations
from learning.stats.criteria import Standing, on_criterion
from learning.stats.votes import UNKNOWN, Bools, Floats, Ints, Votes, positions
from learning.tables import PAGE, Labels, Table, fetch_table, read_table
from tiebreak.db import bulk
from tiebreak.progress import Progress
from tiebreak.projects.models import Project

# What `Exchange.of` takes.
TEXTS = (
    *("comparison__prompt__text", "comparison__prompt__chat"),
    *(f"comparison__response_{side}__{part}" for side in "ab" for part in ("text", "tool_calls")),
    *("preference", "flipped", "reason"),
)


def load_direct_votes(project: Project, a: str, b: str, progress: Progress, *, plain: bool) -> dict[str, DirectVotes]:
    """Return the overall votes under "", and the same entries under each criterion that any of them answers."""
    scope, categories = ledger.as_of_now(project), Labels()
    comparisons, a_is_first = _read_comparisons(project, a, b)
    judgments = _read_judgments(scope, comparisons["pk"], categories, progress)
    comparison = np.searchsorted(comparisons["pk"], judgments["comparison"])
    voters, names, judges = _read_annotators(project, judgments["annotator"])
    # A log that names no prompts has all its votes under one blank prompt.
    blank = Prompt.with_hidden.filter(project=project, key=prompt_key(None, "", "")).values_list("pk", flat=True)
    prompt = np.where(np.isin(comparisons["prompt"], list(blank)), UNKNOWN, comparisons["prompt"])
    truth = gold_answers(scope, judgments)[1]
    facing, (rankings, answers) = (
        np.where(a_is_first[comparison], 1, -1),
        rankings_and_answers(project, judgments["pk"]),
    )
    votes = Votes.of(
        facing * judgments["preference"],
        cluster=rankings,
        comparison=comparison,
        prompt=prompt[comparison],
        annotator=positions(voters["pk"], judgments["annotator"]),
        **{name: judgments[name] for name in ("count", "confidence", "purpose", "reached_by")},
        truth=truth,
        annotators=names,
    )
    votes = with_conversations(project, votes, judgments["pk"], _ids_of_turns(votes.prompt))
    standing = Standing(
        heard=np.append(voters["heard"], True)[votes.annotator],
        by_judge=np.append(voters["is_judge"], False)[votes.annotator],
        trust=np.nan_to_num(np.append(voters["profile__weight"], 1), nan=1)[votes.annotator],
        trains=judgments["quality"] < len(ledger.training_classes(project)),
        quick=judgments["seconds"] < TrustOptions.of(project).min_seconds,
    )
    trust, evidence, omitted = standing.weigh(votes)
    overall = DirectVotes(
        ids=judgments["pk"],
        votes=votes,
        weight=weigh(votes, trust, evidence, plain=plain),
        omitted=omitted,
        evidence=evidence,
        judges=judges,
        everyone=partial(annotator_names, project),
        has_categories=np.unique(judgments["category"]).size > 1,
        slicer=ProjectSlicer(project, judgments["pk"].tolist()),
        read=partial(read_texts, project, a),
    )
    answered = {name: on_criterion(votes, facing * answers.on(name)) for name in answers.preferences}
    return {"": overall} | {name: overall.on(one, standing.weigh(one), plain=plain) for name, one in answered.items()}


def _read_comparisons(project: Project, a: str, b: str) -> tuple[Table, Bools]:
    """Return the two models' comparisons in the order of their keys, and in which of them A is the first."""
    sides = [fetch_table(one, {"prompt": np.int64}) for one in ledger.comparisons_between(project, a, b)]
    order = np.argsort(np.concatenate([side["pk"] for side in sides]))
    table = {name: np.concatenate([side[name] for side in sides])[order] for name in ("pk", "prompt")}
    return table, order < len(sides[0]["pk"])


def _read_judgments(scope: Q, comparisons: Ints, categories: Labels, progress: Progress) -> Table:
    numbers = {"comparison": np.int64, "preference": np.int8, "count": np.int64}
    labels = {
        "purpose": Labels(PURPOSES),
        "quality": Labels(CLASSES),
        "reached_by": Labels(REACHES),
        "category": categories,
    }
    columns: dict[str, Any] = {**numbers, **labels, **dict.fromkeys(("annotator", "confidence", "seconds"), np.float64)}
    pages = []
    for start in range(0, max(len(comparisons), 1), PAGE):
        progress(start, len(comparisons), "Reading their votes")
        on_these = Q(comparison__in=bulk.listed(comparisons[start : start + PAGE].tolist()))
        pages.append(fetch_table(Judgment.with_hidden.filter(on_these, scope, superseded=False), columns))
    order = np.argsort(np.concatenate([page["pk"] for page in pages]))
    return {name: np.concatenate([page[name] for page in pages])[order] for name in pages[0]}


def _ids_of_turns(prompts: Ints) -> dict[int, str]:
    slashed = Prompt.with_hidden.filter(external_id__contains="/").values_list("pk", "external_id")
    pages = bulk.chunks(np.unique(prompts).tolist(), PAGE)
    return dict(one for page in pages for one in slashed.filter(pk__in=bulk.listed(page)))


def annotator_names(project: Project) -> list[str]:
    return list(Annotator.objects.filter(project=project).order_by("pk").values_list("name", flat=True))


def _read_annotators(project: Project, wanted: Floats) -> tuple[Table, tuple[str, ...], set[str]]:
    """Return the standing of the annotators with these keys, their names, and the names of the judge models."""
    theirs = Annotator.with_hidden.filter(pk__in=bulk.listed(np.unique(wanted[~np.isnan(wanted)])))
    rows = theirs.annotate(heard=~Q(pk__in=ledger.left_out(project)), is_judge=Q(pk__in=ledger.judges(project)))
    table = read_table(rows, {"name": object, "heard": np.bool_, "is_judge": np.bool_, "profile__weight": np.float64})
    return table, tuple(table["name"]), set(table["name"][table["is_judge"]])


def read_texts(project: Project, a: str, ids: Sequence[int]) -> dict[int, Exchange]:
    found = {}
    for chunk in bulk.chunks(ids, 500):
        rows = ledger.standing(project).filter(pk__in=bulk.listed(chunk), comparison__response_a__has_text=True)
        for pk, first, *row in rows.values_list("pk", "comparison__response_a__model", *TEXTS):
            found[pk] = Exchange.of(row[:2], row[2:4], row[4:6], row[6:], a_is_first=first == a)
    return found
