"""Annotators for tests to vote with."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from django.db import connection

from annotations.leasing import annotator_for, lease_next
from annotations.models import Comparison
from annotations.voting import Vote, cast_vote, judgment_from, submit_answer
from tiebreak.projects.members import add_member


def new_annotator(project, name="annotator-1"):
    return annotator_for(add_member(project, name, "annotator", actor="test"))


def vote_on_next(annotator, preference=2, **answer):
    """The judgment, or None if there was nothing to do."""
    assignment, _ = lease_next(annotator)
    return assignment and cast_vote(annotator, assignment, Vote(preference, **answer))[0]


def answer_whole_prompt(annotator, assignment, preference=2):
    """Submit one answer that judges every comparison of the task's prompt. It returns what `submit_answer` does."""
    first = assignment.comparison
    comparisons = [first, *Comparison.objects.filter(prompt=first.prompt).exclude(pk=first.pk).order_by("pk")]
    vote = Vote(preference, reason=f"As {annotator.name} sees it")
    return submit_answer(annotator, assignment, [judgment_from(annotator, c, vote, flipped=False) for c in comparisons])


def at_once(work, items):
    """Runs work(item) for all items in threads that start together, each on its own connection."""
    start = Barrier(len(items))

    def run(item):
        try:
            start.wait(timeout=30)
            return work(item)
        finally:
            connection.close()

    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(run, items))
