"""Keeps a project's ranking up to date: in full during a refit, and incrementally between a large project's refits."""

from typing import Any

import numpy as np
from django.db.models import Exists, F, OuterRef, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from annotations import ledger
from annotations.models import Judgment
from annotations.votes import Reach
from learning.options import RankingOptions, TrustOptions
from learning.plots.charts import MAX_MODELS
from learning.ranking.models import Fit, Strength, Tally
from learning.refit.fit import newest_vote_time, ranking_weights
from learning.refit.load import DECAY_START, VOTE_COLUMNS, LoadedVotes, known_length
from learning.stats.bradley_terry import count_pairs
from learning.stats.ranking import holdout
from learning.stats.ranking.incremental import Totals, decay, update_board
from learning.stats.ranking.leaderboard import add_omissions, fit_ranking, rank_models
from learning.stats.ranking.standings import Leaderboard
from learning.stats.ranking.strengths import fit_strengths
from learning.stats.trust.assessment import Assessment
from learning.stats.trust.findings import summarise_crowd
from learning.stats.trust.quality import classify, is_quick, may_train
from learning.stats.votes import UNKNOWN, Floats, Votes, sum_by
from learning.stats.witnesses import discounted
from learning.tables import Labels, Table, read_table, sync_rows
from tiebreak.jobs.queue import JobContext
from tiebreak.projects.models import Project

# One vote nudges every model's score, and with it every strength. Smaller changes are not written.
NOTICEABLE = 0.01
DECIMALS = 4


def rebuild_ranking(job: JobContext, loaded: LoadedVotes, trust: Assessment, flagged: int) -> tuple[Fit, Tally, int]:
    """Rank the models and the responses. The caller holds the project's refit lock.

    Returns a fit and a tally for the caller to complete and save, and how many strengths were written.
    """
    project, votes = job.project, loaded.votes
    job.progress(0, None, "Ranking the models")
    weights = ranking_weights(project, loaded, trust.weights)
    ranking, counts = fit_ranking(votes, weights), votes.trusted_counts(weights)
    board, ranked = add_omissions(ranking.board(), votes, trust.omitted), counts * ~votes.escalated()
    tally = Tally(
        project=project,
        last_vote=int(loaded.judgment_ids.max(initial=0)),
        newest=newest_vote_time(loaded, weights),
        updated=timezone.now(),
        leaderboard=board,
        win_rates=ranking.win_rates(MAX_MODELS) if board["models"] else {},
        totals=Totals.of(votes, ranked).to_bytes(),
        names=votes.models,
    )

    job.progress(0, None, "Ranking the responses")
    strengths_changed = _rebuild_strengths(job, loaded, counts, board)

    job.progress(0, None, "Testing on held-out comparisons")
    held = holdout.held_out(loaded.texts[votes.response_a], loaded.texts[votes.response_b])
    evidence = votes.take(trust.evidence)
    fit = Fit(
        project=project,
        judgments=int(evidence.count.sum()),
        comparisons=int(np.count_nonzero(np.bincount(evidence.comparison))),
        leaderboard=board,
        plain_leaderboard=add_omissions(rank_models(evidence, plain=True), votes, trust.omitted, plain=True),
        crowd=summarise_crowd(votes, trust, flagged),
        holdout=holdout.evaluate(votes, ranked, held) or {},
    )
    return fit, tally, strengths_changed


def _rebuild_strengths(job: JobContext, loaded: LoadedVotes, weight: Floats, board: Leaderboard) -> int:
    """Fit and store the strengths of responses with votes. Their prior is their model's score, or 0 if it has none."""
    votes, size = loaded.votes, len(loaded.response_ids)
    scores = {model["name"]: model["score"] for model in board["models"]}
    prior = np.array([*(scores.get(name, 0.0) for name in votes.models), 0.0])[loaded.response_models]
    fitted = fit_strengths(
        count_pairs(votes.response_a, votes.response_b, votes.soft_labels(), discounted(votes, weight), size), prior
    )
    count = votes.count * ((weight > 0) & (votes.response_a != votes.response_b))
    played = sum_by(votes.response_a, count, size) + sum_by(votes.response_b, count, size)
    columns: Table = {
        "pk": loaded.response_ids,
        "value": fitted.strength.round(DECIMALS),
        "variance": fitted.variance.round(DECIMALS),
        "votes": played.astype(np.int64),
    }
    wanted = {name: column[played > 0] for name, column in columns.items()}
    return sync_rows(job, Strength, wanted, "Storing strengths", NOTICEABLE)


def update_ranking(job: JobContext) -> int:
    """Add the votes collected since the tally, take back those that they revise, and return how many are new.

    The caller holds the project's refit lock.
    """
    project, half_life = job.project, RankingOptions.of(job.project).half_life
    tally, models = Tally.objects.get(project=project), Labels()
    models.number(tally.names)
    # Imports bring a full refit of their own.
    collected = Judgment.objects.filter(project=project, answer__isnull=False)
    last = collected.filter(pk__gt=tally.last_vote).order_by("pk").values_list("pk", flat=True).last()
    if last is None:
        return 0
    new = collected.filter(pk__gt=tally.last_vote, pk__lte=last)
    if new.exclude(revises=None).exists():
        earlier = Judgment.objects.filter(answer__assignment__in=new.values("answer__assignment"))
        added = _read_judgments(project, _standing_at(new, last), models)
        revised = _read_judgments(project, _standing_at(earlier, tally.last_vote), models)
        judgments = {name: np.concatenate([added[name], revised[name]]) for name in added}
    else:
        # The usual case, which spares the database two queries that are slow to plan.
        judgments = added = _read_judgments(project, new, models)
    votes, weight = _weigh(project, judgments, tally.names)
    weight[len(added["pk"]) :] *= -1

    decayed = 1.0
    if half_life:
        newest = float(judgments["decay_start"][weight > 0].max(initial=tally.newest))
        weight *= decay(np.minimum(judgments["decay_start"], newest), newest, half_life)
        decayed, tally.newest = 2 ** ((tally.newest - newest) / half_life), newest
    totals = Totals.from_bytes(bytes(tally.totals)).plus(votes, weight, decayed)
    tally.leaderboard = update_board(tally.leaderboard, totals, tally.names)
    tally.totals, tally.last_vote, tally.updated = totals.to_bytes(), last, timezone.now()
    with job.commit():
        tally.save()
    return len(added["pk"])


def _standing_at(judgments: QuerySet[Judgment], last: int) -> QuerySet[Judgment]:
    """Keep the judgments that stood when `last` was the newest. `superseded` only says how things are now."""
    same_task = Judgment.objects.filter(answer__assignment=OuterRef("answer__assignment"))
    later = same_task.filter(answer__gt=OuterRef("answer"), pk__lte=last)
    return judgments.filter(~Exists(later), pk__lte=last)


def _read_judgments(project: Project, judgments: QuerySet[Judgment], models: Labels) -> Table:
    rows = judgments.exclude(reached_by=Reach.ESCALATION).annotate(
        model_a=F("comparison__response_a__model"),
        model_b=F("comparison__response_b__model"),
        weight=ledger.weight(project),
        decay_start=DECAY_START,
        length_a=known_length("comparison__response_a__"),
        length_b=known_length("comparison__response_b__"),
        vouched=Coalesce("annotator__profile__vouched", False),
    )
    labels = {"model_a": models, "model_b": models}
    numbers = dict.fromkeys(("weight", "decay_start", "length_a", "length_b"), np.float64)
    return read_table(rows, {**labels, **numbers, "answer": np.int64, "vouched": np.bool_, **VOTE_COLUMNS})


def _weigh(project: Project, judgments: Table, names: list[str]) -> tuple[Votes, Floats]:
    """Weigh the votes by the last refit's trust. A model that it did not know is left to the next one."""
    columns: dict[str, Any] = {name: judgments[name] for name in (*VOTE_COLUMNS, "length_a", "length_b")}
    a, b = (np.where(judgments[side] < len(names), judgments[side], UNKNOWN) for side in ("model_a", "model_b"))
    # By answer, so that a revised ranking and the one that it takes back stay two.
    columns["cluster"] = np.unique(judgments["answer"], return_inverse=True)[1]
    votes = Votes.of(**columns, model_a=a, model_b=b, models=tuple(names))
    rules = TrustOptions.of(project).rules
    # No refit has given the new votes their classes yet.
    hurried = is_quick(votes, rules) & ~judgments["vouched"]
    classes = classify(votes, rules, hurried=hurried, suspect=np.zeros(len(votes), np.bool_))
    return votes, votes.trusted_counts(judgments["weight"] * may_train(classes, rules))
