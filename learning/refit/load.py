"""The first step of a refit: load a project's standing judgments as arrays. No response is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.db.models import Case, F, Q, Value, When
from django.db.models.functions import Coalesce, Least, Length
from django.db.models.lookups import LessThan

from annotations import ledger
from annotations.models import Annotator, Comparison, Gold, Judgment, Prompt, Response
from annotations.options import CollectingOptions
from annotations.stored_slices import ProjectSlicer
from annotations.votes import CLASSES, PURPOSES, REACHES, is_marked
from learning.options import RankingOptions
from learning.stats.criteria import Answers
from learning.stats.votes import UNKNOWN, VOTE, Bools, Floats, Ints, Votes, join_turns, positions
from learning.tables import Epoch, Labels, Table, fetch_table, read_table
from tiebreak.progress import Progress, silent
from tiebreak.projects import audit
from tiebreak.projects.models import Project

# Columns that go into `Votes` as they are.
VOTE_COLUMNS = {
    "preference": np.int8,
    "graded": np.bool_,
    "both_bad": np.bool_,
    "count": np.int64,
    "confidence": np.float64,
    "seconds": np.float64,
}
# A shorter reason, such as ".", is as good as missing.
MIN_REASON_LENGTH = 3
# The time from which a vote decays: when it was cast or, if that is unknown or in the future, when it was stored.
DECAY_START = Epoch(Least(Coalesce("time", "created"), "created"))


@dataclass(frozen=True, eq=False)
class LoadedVotes:
    """The votes, and the primary keys behind their numbers."""

    votes: Votes
    judgment_ids: Ints
    comparison_ids: Ints
    prompt_ids: Ints
    response_ids: Ints
    annotator_ids: Ints
    # Each response's `text_hash`.
    texts: Ints
    # Each response's place in `votes.models`, or UNKNOWN.
    response_models: Ints
    # For each vote, `DECAY_START` if the project's votes decay, and otherwise 0.
    decay_start: Floats
    # Each vote's stored class, and whether its comparison is active gold.
    classes: Ints
    on_gold: Bools
    answers: Answers


def known_length(path: str = "") -> Case:
    """Give the length of the response that `path` leads to, or null in a log without texts."""
    return Case(When(**{f"{path}has_text": True}, then=f"{path}length"))


def load_votes(project: Project, progress: Progress = silent) -> LoadedVotes:
    """Read the votes with no lock or transaction. An import is wholly in or out, and so is each answer."""
    while True:
        if loaded := _load(project, progress):
            return loaded


def _load(project: Project, progress: Progress) -> LoadedVotes | None:
    """Read the tables once. Return None if a correction moved or removed rows meanwhile."""
    corrections, scope = audit.count_corrections(project), ledger.as_of_now(project)
    categories, models, annotators = Labels(), Labels(), Labels()
    judgments = _read_judgments(project, scope, categories, progress)
    on_gold, truth = gold_answers(scope, judgments)
    rankings, answers = rankings_and_answers(project, judgments["pk"])

    # Each table is read after those that point at it, so it has every row that they need.
    comparisons = read_table(
        Comparison.objects.filter(project=project),
        dict.fromkeys(("prompt", "response_a", "response_b"), np.int64),
        lambda rows: progress(rows, None, f"Reading comparisons: {rows:,}"),
    )
    responses = read_table(
        Response.objects.filter(project=project).annotate(size=known_length()),
        {"model": models, "text_hash": np.int64, "size": np.float64},
        lambda rows: progress(rows, None, f"Reading responses: {rows:,}"),
    )
    slashed = read_table(Prompt.objects.filter(project=project, external_id__contains="/"), {"external_id": object})
    prompt_ids = read_table(Prompt.objects.filter(project=project).exclude(has_text=False, external_id=""), {})["pk"]
    voters = read_table(Annotator.objects.filter(project=project), {"name": annotators})
    if audit.count_corrections(project) != corrections:
        return None

    comparison = np.searchsorted(comparisons["pk"], judgments["comparison"])
    a, b = (np.searchsorted(responses["pk"], comparisons[side])[comparison] for side in ("response_a", "response_b"))
    model_names, model = models.in_order(responses["model"])
    category_names, category = categories.in_order(judgments["category"])
    annotator_names, annotator = annotators.in_order(voters["name"])
    collected = ~np.isnan(judgments["answer"])
    votes = Votes(
        comparison=comparison,
        prompt=positions(prompt_ids, comparisons["prompt"])[comparison],
        response_a=a,
        response_b=b,
        model_a=model[a],
        model_b=model[b],
        annotator=np.append(annotator, UNKNOWN)[positions(voters["pk"], judgments["annotator"])],
        cluster=rankings,
        category=category,
        flipped=np.nan_to_num(judgments["flipped"], nan=UNKNOWN).astype(np.int8),
        length_a=responses["size"][a],
        length_b=responses["size"][b],
        time=judgments["epoch"],
        purpose=judgments["purpose"].astype(np.int8),
        truth=truth.astype(np.int8),
        unexplained=judgments["short_reason"] & collected,
        reached_by=judgments["reached_by"],
        models=model_names,
        annotators=annotator_names,
        categories=category_names,
        **{name: judgments[name] for name in VOTE_COLUMNS},
    )
    given_ids = dict(zip(positions(prompt_ids, slashed["pk"]).tolist(), slashed["external_id"], strict=True))
    return LoadedVotes(
        votes=with_conversations(project, votes, judgments["pk"], given_ids),
        judgment_ids=judgments["pk"],
        comparison_ids=comparisons["pk"],
        prompt_ids=prompt_ids,
        response_ids=responses["pk"],
        annotator_ids=voters["pk"][np.argsort(annotator)],
        texts=responses["text_hash"],
        response_models=model,
        decay_start=judgments["decay_start"],
        classes=judgments["quality"],
        on_gold=on_gold,
        answers=answers,
    )


def _read_judgments(project: Project, scope: Q, categories: Labels, progress: Progress) -> Table:
    nullable = dict.fromkeys(("annotator", "answer", "task", "flipped", "epoch", "decay_start"), np.float64)
    labels = {
        "category": categories,
        "purpose": Labels(PURPOSES),
        "quality": Labels(CLASSES),
        "reached_by": Labels(REACHES),
    }
    needs_reason = CollectingOptions.of(project).reason == "required"
    short_reason = LessThan(Length("reason"), MIN_REASON_LENGTH) if needs_reason else Value(False)
    decay_start = DECAY_START if RankingOptions.of(project).half_life else Value(0.0)
    standing = Judgment.objects.current().filter(scope).annotate(task=F("answer__assignment"))
    judgments = read_table(
        standing.annotate(epoch=Epoch("time"), short_reason=short_reason, decay_start=decay_start),
        {"comparison": np.int64, "short_reason": np.bool_, **labels, **nullable, **VOTE_COLUMNS},
        lambda rows: progress(rows, None, f"Reading votes: {rows:,}"),
    )
    # A task that was revised between two pages has been read with both answers.
    keep = _in_last_answer(judgments["task"], judgments["answer"])
    return judgments if keep.all() else {name: column[keep] for name, column in judgments.items()}


def _in_last_answer(task: Floats, answer: Floats) -> Bools:
    """Tell which votes are in the last answer to their task, or have no task."""
    keep = np.isnan(task)
    tasks, place = np.unique(task[~keep], return_inverse=True)
    last = np.zeros(len(tasks))
    np.maximum.at(last, place, answer[~keep])
    keep[~keep] = answer[~keep] == last[place]
    return keep


def rankings_and_answers(project: Project, ids: Ints) -> tuple[Ints, Answers]:
    """Return the `cluster` of the judgments with these ascending keys, and their answers to criteria.

    Each has an index of its own, so a project that has neither pays nothing for them.
    """

    def read(column: str) -> tuple[Ints, Any]:
        found = Judgment.with_hidden.filter(~Q(**{column: ""}), project=project)
        table = fetch_table(found, {column: object})
        rows = positions(ids, table["pk"])
        return rows[rows != UNKNOWN], table[column][rows != UNKNOWN]

    rankings, (rows, keys) = np.full(len(ids), UNKNOWN), read("ranking")
    # In the order of the votes, since the keys are random.
    order = np.argsort(rows)
    rankings[rows[order]] = Labels().number(keys[order])
    return rankings, Answers.of(len(ids), *read("criteria"))


def with_conversations(project: Project, votes: Votes, ids: Ints, given_ids: Mapping[int, str]) -> Votes:
    """Apply `join_turns` to stored votes, whose primary keys are `ids`."""
    return join_turns(votes, ids, given_ids, lambda some: ProjectSlicer(project, some).groups("turns"))


def gold_answers(scope: Q, judgments: Table) -> tuple[Bools, Ints]:
    """Tell for each vote whether its comparison is active gold, and the answer that it is marked against or UNKNOWN."""
    active = Gold.objects.filter(scope, is_active=True).annotate(promoted=Q(source=Gold.Source.PROMOTED))
    gold = read_table(active, {"comparison": np.int64, "direction": np.int64, "promoted": np.bool_})
    order = np.argsort(gold["comparison"])
    place = positions(gold["comparison"][order], judgments["comparison"])
    direction, promoted = (np.append(gold[name][order], 0)[place] for name in ("direction", "promoted"))
    on_gold = place != UNKNOWN
    marked = is_marked(is_vote=judgments["purpose"] == VOTE, on_active_gold=on_gold, on_promoted_gold=promoted > 0)
    return on_gold, np.where(marked, 1 - direction, UNKNOWN)
