"""The refit, which takes a project's votes to its results, and when it runs.

Each job imports its mathematics itself, so that other processes start without scipy.
"""

import time
from datetime import timedelta
from typing import Any

from django.dispatch import receiver

from annotations.adjudication import settle_twins
from annotations.changes import REFIT, refit_lock, settled_revision, vote_cast
from annotations.demand import finish_is_awaited, note_finish, pools_ran_dry
from annotations.models import Judgment
from annotations.models.comparisons import IN_FOCUS
from annotations.totals import has_many_votes
from learning.compare.collecting import focus_of, follow_focus
from learning.judges.sample import extend_sample
from learning.options import FULL_BATCH, MINI_BATCH, RankingOptions
from learning.ranking import pacing
from learning.ranking.models import Tally, current_fit, store_fit
from learning.simulation.study import Study
from tiebreak.jobs.queue import JobContext, enqueue, register
from tiebreak.projects.models import Project

UPDATE, SIMULATE = "update_ranking", "simulate"
# Votes that arrive within this time share one update.
UPDATE_DELAY_SECONDS = 1
# The pause between updates, where votes come so thick that the next is asked for during the last.
UPDATE_REST = timedelta(seconds=4)
# The arguments of a refit that votes have booked.
PACED = {"if_stale": True, "paced": True}


@receiver(vote_cast)
def update_after_vote(project: Project, judgment: Judgment, **signal: Any) -> None:
    options = RankingOptions.of(project)
    # A focus is tested after every vote, so that collecting stops as soon as it can.
    if options.update_mode != FULL_BATCH or judgment.comparison.priority > IN_FOCUS:
        enqueue(UPDATE, project, delay=UPDATE_DELAY_SECONDS)
    elif options.refit_minutes:
        enqueue(REFIT, project, delay=60 * options.refit_minutes)


def run_update(job: JobContext) -> dict[str, Any]:
    """Take in new votes: refit a small project if its refits have had their rest, or else update and book a refit."""
    from learning.ranking.updates import update_ranking

    project, options = job.project, RankingOptions.of(job.project)
    with refit_lock(project, job.progress):
        # A study's last votes may never fill a batch, and voters who are out of work will not sit out a rest.
        is_dry = pools_ran_dry(project)
        if finish_is_awaited(project) or (is_dry and not has_many_votes(project)):
            return _refit(job)
        last, focus = Tally.objects.filter(project=project).values("last_vote", "rested").first(), focus_of(project)
        if options.update_mode == MINI_BATCH and not focus and not is_dry:
            new = Judgment.objects.filter(project=project, pk__gt=last["last_vote"] if last else 0)
            if (waiting := new[: options.batch_votes].count()) < options.batch_votes:
                return {"waiting": waiting}
        wait = pacing.seconds_to_wait(last["rested"]) if last else 0
        # A focus may end the study, so it gets fresh trust where that is possible at all.
        if last is None or ((focus or not wait) and not has_many_votes(project)):
            return _refit(job)
        enqueue(REFIT, project, PACED, delay=wait)
        added = update_ranking(job)
        if focus:
            follow_focus(job)
    return {"added": added}


def run_refit(job: JobContext) -> dict[str, Any]:
    """Refit. With the argument `if_stale` it may find nothing to do, and with `paced` it also waits for its turn."""
    project = job.project
    with refit_lock(project, job.progress):
        if job.arguments.get("if_stale") and (current := current_fit(project)):
            return {**current.summary(), "pairs_changed": 0, "strengths_changed": 0, "skipped": True}
        if job.arguments.get("paced") and (wait := pacing.seconds_to_wait(pacing.rested(project))):
            # Another refit has run since this one was booked.
            enqueue(REFIT, project, PACED, delay=wait)
            return {"skipped": True}
        return _refit(job)


def _refit(job: JobContext) -> dict[str, Any]:
    """Rebuild all that derives from the votes: trust, the queue, the preference pairs and the ranking.

    The caller holds the refit lock. It computes outside transactions, so voting goes on. A repeat changes nothing.
    """
    from learning.judges.triage import settle_by_judges
    from learning.ranking.updates import rebuild_ranking
    from learning.refit import fit, load, store
    from learning.selection.priorities import refresh_queue

    project = job.project
    settle_twins(project)
    extend_sample(project)
    # Read before the votes, so that a vote that arrives during the load leaves this fit marked as stale.
    revision, started = settled_revision(project), time.monotonic()
    loaded = load.load_votes(project, job.progress)

    trust = fit.assess_project(project, loaded, job.progress)
    flagged = store.store_trust(job, loaded, trust)

    settled = settle_by_judges(job, loaded, trust)
    refresh_queue(job, loaded, trust)
    follow_focus(job)

    job.progress(0, None, "Finding the consensus")
    # First, so that no export finds a new pair without its veto.
    store.store_criterion_pairs(job, loaded, fit.find_criterion_pairs(project, loaded, trust))
    pairs = fit.find_pairs(loaded, trust.weights)
    pairs_changed = store.store_pairs(job, loaded, pairs, settled)

    result, tally, strengths_changed = rebuild_ranking(job, loaded, trust, flagged)
    result.pairs = len(pairs) + len(settled or ())
    work = timedelta(seconds=time.monotonic() - started)
    result.revision, tally.rested = revision, pacing.rested_after(project, work)
    # Last, since a stored revision says that all the steps above are done.
    with job.commit():
        result = store_fit(result)
        tally.save()
        counts = {"votes": result.judgments, "comparisons": result.comparisons, "pairs": result.pairs}
        note_finish(project, revision, counts)
    job.progress(1, 1, f"Fitted {result.judgments:,} votes")
    changes = {"pairs_changed": pairs_changed, "strengths_changed": strengths_changed}
    return {**result.summary(), **changes, "skipped": False}


def run_simulation(job: JobContext) -> dict[str, Any]:
    from learning.simulation.report import simulate

    return simulate(Study(**job.arguments), job.progress)


register(REFIT, run_refit, label="Refit")
register(UPDATE, run_update, label="Ranking update", rest=UPDATE_REST)
# It can take minutes, and no refit should wait behind it.
register(SIMULATE, run_simulation, label="Simulation", queue="training")
