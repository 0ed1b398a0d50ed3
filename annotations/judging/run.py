"""Asks a judge about comparisons in both orders, stores each answer as it comes, and makes a vote of each two."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from django.db.models import OuterRef, Q, Subquery
from django.utils import timezone

from annotations import criteria
from annotations.blinding import blinded
from annotations.formats import metadata
from annotations.imports.runs import StoredRun, sole_caller
from annotations.judging import rubric
from annotations.judging.models import Verdict
from annotations.judging.plan import Order, Plan, Wanted
from annotations.keys import content_key
from annotations.models import Comparison, Judgment
from annotations.votes import MAX_REASON_LENGTH, WINNERS, Purpose
from tiebreak.chat import spoken, to_json
from tiebreak.db import bulk
from tiebreak.endpoints.client import request_for
from tiebreak.endpoints.models import CALL_COLUMNS, Outcome
from tiebreak.endpoints.replies import Reply
from tiebreak.endpoints.runs import Answers, Task
from tiebreak.jobs.queue import JobContext

PAGE = 200
OTHER_SIDE = {"a": "b", "b": "a", "tie": "tie", "": ""}
WITHDRAWN = "A curator changed or removed the comparison meanwhile."
# A reply this short is only the verdict, and its reasoning was done apart.
BARE_VERDICT = 40
ENDING_SHOWN = 120
REASON = "With A first: {}\n\nWith B first, which the judge then called A: {}"
REASONING_KEPT = (MAX_REASON_LENGTH - len(REASON)) // 2
VOTE_COLUMNS = ("key", "comparison", "preference", "criteria", "reason", "category", "external_id", "metadata")


def judge(
    job: JobContext, order: Order, among: Q | None = None, on_spending: Callable[[float], None] | None = None
) -> dict[str, Any]:
    """Judge the project's comparisons, or those that `among` matches. `on_spending` is that of `StoredRun`."""
    with sole_caller(job):
        job.progress(0, None, "Finding the comparisons to judge")
        judging = _Judging(job, Plan(job.project, order, among))
        judging.stored.on_spending = on_spending
        return judging.judge_all()


class _Judging:
    def __init__(self, job: JobContext, plan: Plan) -> None:
        self.project, self.plan = job.project, plan
        self.stored = StoredRun[Wanted](job, f"Judged by {plan.endpoint}", [plan.endpoint], plan.order.max_cost)
        self.counts = Counter(judged=0, inconsistent=0)
        self.failed: set[int] = set()

    def judge_all(self) -> dict[str, Any]:
        limit = self.plan.order.limit
        wanted = self.plan.wanted(limit and max(limit - self.stored.batch.report["added"], 0))
        self.stored.make_calls(self._tasks(wanted), len(wanted), self._store)
        name = self.plan.judge.annotator.name if self.plan.judge else self.plan.endpoint.name
        judged, inconsistent, failed = *self.counts.values(), len(self.failed)
        summary = f"Comparisons judged by {name}: {judged:,}. Ties because the two orders disagreed: {inconsistent:,}."
        summary += f" With no vote: {failed:,}." * bool(failed)
        return self.stored.finish("judged comparisons", summary, **self.counts, failed=failed, judge=name)

    def _tasks(self, wanted: list[Wanted]) -> Iterator[Task[Wanted]]:
        endpoint, guidelines = self.plan.endpoint, self.plan.rubric
        with_texts = Comparison.objects.select_related("prompt", "response_a", "response_b")
        for page in bulk.chunks(wanted, PAGE):
            comparisons = with_texts.in_bulk({one.comparison for one in page})
            for one in page:
                if row := comparisons.get(one.comparison):
                    sides = (row.response_a.messages, row.response_b.messages)[:: -1 if one.flipped else 1]
                    parts = (row.prompt.messages, *sides)
                    prompt, first, second = (blinded(part, self.plan.show_reasoning) for part in parts)
                    messages = rubric.judge_messages(guidelines, prompt, row.prompt.tool_definitions, first, second)
                    yield Task(one, endpoint, request_for(endpoint, messages))

    def _store(self, answers: Answers[Wanted]) -> int:
        judge, scrub, verdicts = self.plan.stored_judge(), self.stored.erasures.scrub, []
        ids = Comparison.ids_by_identity(self.project, {task.subject.comparison_key for task, _ in answers})
        for (comparison, key, flipped), reply in ((task.subject, reply) for task, reply in answers):
            if ids.get(key) == comparison:
                winner, reasoning = _read(reply)
                reply.error = scrub(reply.error)
                said = {"winner": OTHER_SIDE[winner] if flipped else winner, "reasoning": scrub(reasoning)}
                about = {"project": self.project, "judge": judge, "comparison_id": comparison, "flipped": flipped}
                verdicts.append(Verdict(**about, **said, **dict(zip(CALL_COLUMNS, reply.record(), strict=True))))
            else:
                reply.outcome, reply.error = Outcome.FAILED, WITHDRAWN
            if reply.outcome != Outcome.ANSWERED:
                self.failed.add(comparison)
        unique, replaced = ["judge", "comparison", "flipped"], ["winner", "reasoning", *CALL_COLUMNS]
        Verdict.objects.bulk_create(verdicts, update_conflicts=True, unique_fields=unique, update_fields=replaced)
        return self._vote(list(ids.values()))

    def _vote(self, comparisons: list[int]) -> int:
        """Make a vote on each of these that has both its orders. Orders that disagree are a tie."""
        judge, criterion, orders = self.plan.stored_judge(), self.plan.criterion, defaultdict(list)
        unused = judge.verdicts.filter(comparison__in=comparisons).exclude(winner="")
        for comparison, *said in unused.order_by("flipped").values_list("comparison", "winner", "reasoning"):
            orders[comparison].append(said)
        if not (whole := [comparison for comparison, said in orders.items() if len(said) == 2]):
            return 0
        # A file with votes leaves its metadata on them, and the judge's vote belongs in the same slices.
        first_vote = Judgment.objects.votes().filter(comparison=OuterRef("pk")).order_by("pk").values("metadata")[:1]
        about = Comparison.with_hidden.filter(pk__in=whole).annotate(borrowed=Subquery(first_vote))
        votes = []
        for pk, key, *labels, own, borrowed in about.values_list(
            "pk", "key", "prompt__category", "external_id", "metadata", "borrowed"
        ):
            winners, reasons = zip(*orders[pk], strict=True)
            inconsistent = winners[0] != winners[1]
            inherited = json.loads(
                metadata.for_comparison(own, *[metadata.without_voter(borrowed or "", "")] * 2) or "{}"
            )
            marks = to_json(inherited | {"judge": {"orders": winners, "inconsistent": inconsistent}})
            vote_key = content_key("judge", self.project.created.isoformat(), str(judge.pk), key)
            preference = 0 if inconsistent else WINNERS[winners[0]]
            answer = (0, criteria.encode({criterion: preference})) if criterion else (preference, "")
            votes.append((vote_key, pk, *answer, REASON.format(*reasons), *labels, marks))
            self.counts.update(judged=1, inconsistent=inconsistent)
        shared = {"annotator_id": judge.pk, "graded": False, "flipped": None, "time": timezone.now()}
        shared["purpose"] = Purpose.CRITERIA if criterion else Purpose.VOTE
        bulk.insert(Judgment, VOTE_COLUMNS, votes, project=self.project, batch=self.stored.batch, **shared)
        unused.filter(comparison__in=whole).update(winner="", reasoning="")
        return len(votes)


def _read(reply: Reply) -> tuple[str, str]:
    """Return the winner as the judge saw them, and its reasoning. Without a winner, the reply becomes unreadable."""
    if reply.message is None:
        return "", ""
    said, thought = spoken(reply.message).strip(), reply.message.get("reasoning_content", "")
    # Only what it finally says counts. Its thinking tries out verdicts.
    if (winner := rubric.read_verdict(said)) is None:
        reply.outcome, reply.error = Outcome.UNREADABLE, f"It ended: {' '.join(said[-ENDING_SHOWN:].split())}"
    reasoning = f"{thought}\n{said}".strip() if len(said) <= BARE_VERDICT else said
    return winner or "", reasoning if len(reasoning) <= REASONING_KEPT else f"…{reasoning[1 - REASONING_KEPT :]}"
