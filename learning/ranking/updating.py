"""The incremental update, and the tally that a full refit leaves for it."""

from typing import Any

import numpy as np
from django.db.models import Exists, F, OuterRef, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from annotations import ledger
from annotations.changes import refit_lock
from annotations.models import Judgment
from learning.columns import Labels, Table, read_table
from learning.loading import BORN, VOTE_COLUMNS, LoadedVotes, known_length
from learning.plots.heatmap import MAX_MODELS
from learning.ranking.fading import newest_vote
from learning.ranking.models import Tally
from learning.ranking.options import RankingOptions
from learning.stats.incremental import Totals, decay, moved_board
from learning.stats.leaderboard import Ranking
from learning.stats.standings import Leaderboard
from learning.stats.trust.quality import classify, is_quick, may_train
from learning.stats.votes import UNKNOWN, Floats, Votes
from learning.trust.options import TrustOptions
from tiebreak.jobs.context import JobContext
from tiebreak.projects.models import Project


def new_tally(project: Project, loaded: LoadedVotes, weights: Floats, ranking: Ranking, board: Leaderboard) -> Tally:
    """Unsaved, and without `refit_seconds`. `ranking` was fitted with `weights`."""
    return Tally(
        project=project,
        last_vote=int(loaded.judgment_ids.max(initial=0)),
        newest=newest_vote(loaded, weights),
        updated=timezone.now(),
        leaderboard=board,
        win_rates=ranking.win_rates(MAX_MODELS) if board["models"] else {},
        totals=Totals.of(loaded.votes, loaded.votes.trusted_counts(weights)).to_bytes(),
        names=loaded.votes.models,
    )


def update_ranking(job: JobContext) -> int:
    """Add the votes collected since the tally, and take back those that they revise. Returns how many are new."""
    project, half_life = job.project, RankingOptions.of(job.project).half_life
    with refit_lock(project, job.progress):
        tally, models = Tally.objects.get(project=project), Labels()
        models.number(tally.names)
        # Imports bring a full refit of their own.
        collected = Judgment.objects.filter(project=project, assignment__isnull=False)
        last = collected.filter(pk__gt=tally.last_vote).order_by("pk").values_list("pk", flat=True).last()
        if last is None:
            return 0
        new = collected.filter(pk__gt=tally.last_vote, pk__lte=last)
        earlier = Judgment.objects.filter(assignment__in=new.values("assignment"))
        added, revised = (_read(project, _standing(*at), models) for at in ((new, last), (earlier, tally.last_vote)))
        cast = {name: np.concatenate([added[name], revised[name]]) for name in added}
        votes, weight = _weighed(project, cast, tally.names)
        weight[len(added["pk"]) :] *= -1

        fade = 1.0
        if half_life:
            newest = float(cast["born"][weight > 0].max(initial=tally.newest))
            weight *= decay(np.minimum(cast["born"], newest), newest, half_life)
            fade, tally.newest = 2 ** ((tally.newest - newest) / half_life), newest
        totals = Totals.from_bytes(bytes(tally.totals)).plus(votes, weight, fade)
        tally.leaderboard = moved_board(tally.leaderboard, totals, tally.names)
        tally.totals, tally.last_vote, tally.updated = totals.to_bytes(), last, timezone.now()
        with job.commit():
            tally.save()
    return len(added["pk"])


def _standing(judgments: QuerySet[Judgment], last: int) -> QuerySet[Judgment]:
    """Those that stood when `last` was the newest. `superseded` only says how things are now."""
    later = Judgment.objects.filter(assignment=OuterRef("assignment"), pk__gt=OuterRef("pk"), pk__lte=last)
    return judgments.filter(~Exists(later), pk__lte=last)


def _read(project: Project, judgments: QuerySet[Judgment], models: Labels) -> Table:
    rows = judgments.annotate(
        model_a=F("comparison__response_a__model"),
        model_b=F("comparison__response_b__model"),
        weight=ledger.weight(project),
        born=BORN,
        length_a=known_length("comparison__response_a__"),
        length_b=known_length("comparison__response_b__"),
        vouched=Coalesce("annotator__profile__vouched", False),
    )
    labels = {"model_a": models, "model_b": models}
    numbers = dict.fromkeys(("weight", "born", "length_a", "length_b"), np.float64)
    return read_table(rows, {**labels, **numbers, "vouched": np.bool_, **VOTE_COLUMNS})


def _weighed(project: Project, cast: Table, names: list[str]) -> tuple[Votes, Floats]:
    """At the last refit's trust. A model that it did not know is left to the next one."""
    sides: dict[str, Any] = {at: np.where(cast[at] < len(names), cast[at], UNKNOWN) for at in ("model_a", "model_b")}
    votes = Votes.of(
        **{name: cast[name] for name in (*VOTE_COLUMNS, "length_a", "length_b")}, **sides, models=tuple(names)
    )
    rules = TrustOptions.of(project).rules
    # No refit has given the new votes their classes yet.
    classes = classify(
        votes, rules, hurried=is_quick(votes, rules) & ~cast["vouched"], suspect=np.zeros(len(votes), np.bool_)
    )
    return votes, votes.trusted_counts(cast["weight"] * may_train(classes, rules))
