"""Many calls as one job: bounded concurrency, the only retries, pauses, the cap, and storing answers as they come.

Calls wait on an event loop in a thread of its own. All else, the database too, stays on the job's thread.
"""

import asyncio
import random
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, TypeVar

from tiebreak.endpoints import pictures
from tiebreak.endpoints.client import Client, lost_prompt
from tiebreak.endpoints.models import Endpoint, Outcome, describe_outcomes
from tiebreak.endpoints.replies import Advice, Reply
from tiebreak.endpoints.spending import Cap, Reservation, dollars
from tiebreak.progress import Progress

Subject = TypeVar("Subject")
ATTEMPTS = {Advice.RETRY: 3, Advice.RECONNECT: 3, Advice.PAUSE: 8}
FIRST_WAIT, LONGEST_BACKOFF, LONGEST_PAUSE = 0.5, 30.0, 600.0
TICK = 0.1
# After this many calls in a row that gave nothing, the fault is the endpoint's and not the prompts'.
HOPELESS_AFTER = 100
ERRORS_LISTED = 3
# The values of a report's `stopped`.
AT_CAP, BY_ENDPOINT = "max_cost", "endpoint"
LOST_PROMPT = "counted far fewer tokens than were sent, so it may cut long prompts. Raise its context size."
OVER_LIMIT = "wrote past the output limit. Its server may know the limit by its other name."


@dataclass(eq=False)
class Task(Generic[Subject]):
    """One answer that is wanted, however many attempts it takes."""

    subject: Subject
    endpoint: Endpoint
    request: dict[str, Any]
    attempts: int = 0
    not_before: float = 0
    reservation: Reservation = field(init=False)


Answers = list[tuple[Task[Subject], Reply]]


class Run(Generic[Subject]):
    """Making it checks the endpoints' addresses and keys. `committed` is what earlier attempts at the job spent."""

    def __init__(self, endpoints: Sequence[Endpoint], max_cost: float | None, committed: float = 0) -> None:
        self.clients = {one.name: Client(one) for one in endpoints}
        self.prices = {one.name: one.price for one in endpoints}
        self.cap = None if max_cost is None else Cap(max_cost, committed, self.prices)
        self.waiting: list[Task[Subject]] = []
        self.flying: dict[Future[Reply], Task[Subject]] = {}
        self.stopped: str | None = None
        self.cause = ""
        # By the endpoint's name:
        self.paused_until: defaultdict[str, float] = defaultdict(float)
        self.outcomes: dict[str, Counter[str]] = {name: Counter() for name in self.clients}
        self.fruitless: Counter[str] = Counter()
        self.errors: Counter[tuple[str, str]] = Counter()
        # The costs that are known, and the number of calls whose cost is not.
        self.costs: list[float] = []
        self.unknown_costs = 0
        self.warnings: dict[str, None] = {}

    def make_calls(
        self, tasks: Iterator[Task[Subject]], total: int, store: Callable[[Answers[Subject]], None], progress: Progress
    ) -> None:
        """Do the tasks, roughly in order. `store` gets the answers before their places are given to other calls.

        So a kill loses only the calls under way. Under a cap it is also called before any call starts, to save
        `cap.committed`. It may lower a reply's outcome.
        """
        places = sum(client.endpoint.concurrency for client in self.clients.values())
        with self._event_loop() as loop:
            while True:
                answers = self._collect()
                # A short look ahead keeps a quick endpoint in step with a slow one, so that a cap leaves whole pairs.
                self.waiting += islice(tasks, max(places - len(self.waiting), 0))
                starting = [] if self.stopped else self._choose()
                if answers or (starting and self.cap):
                    store(answers)
                    self._count(answers)
                self._start(starting, loop)
                done = sum(outcomes.total() for outcomes in self.outcomes.values())
                progress(done, total, self._describe_progress(done, total))
                if not self.flying and (self.stopped or not self.waiting):
                    return

    def report(self) -> dict[str, Any]:
        """Return `failed`, `cost` and `stopped`, with each endpoint's outcomes and the `notes` on them."""
        notes = [f"{name}: {said}." for name, counts in self.outcomes.items() if (said := describe_outcomes(counts))]
        notes += [
            f"{name} (calls: {times:,}): {error}" for (name, error), times in self.errors.most_common(ERRORS_LISTED)
        ]
        if any(outcome not in (Outcome.ANSWERED, Outcome.FAILED) for one in self.outcomes.values() for outcome in one):
            notes.append("To pay for those again, such as under a higher output limit, give --retry.")
        if self.unknown_costs:
            notes.append(
                f"Calls whose cost is unknown, for want of a price or a count of tokens: {self.unknown_costs:,}."
            )
        return {
            "failed": sum(counts.total() - counts[Outcome.ANSWERED] for counts in self.outcomes.values()),
            "cost": None if self.unknown_costs and not any(self.costs) else round(sum(self.costs), 10),
            "unknown_costs": self.unknown_costs,
            "stopped": self.stopped,
            "endpoints": [
                {"name": name, **{outcome: counts[outcome] for outcome in Outcome.values}}
                for name, counts in self.outcomes.items()
            ],
            "notes": [*notes, *self.warnings, *filter(None, [self.cause])],
        }

    def _start(self, tasks: list[Task[Subject]], loop: asyncio.AbstractEventLoop) -> None:
        for task in tasks:
            parts = pictures.parts_for(task.endpoint.project, task.request)
            call = self.clients[task.endpoint.name].complete(task.request, task.reservation.limit, parts)
            self.flying[asyncio.run_coroutine_threadsafe(call, loop)] = task

    def _collect(self) -> Answers[Subject]:
        """Wait a moment for calls to end, and return those that will not be tried again."""
        if not self.flying:
            time.sleep(TICK * bool(self.waiting))
            return []
        answers = []
        for future in wait(self.flying, TICK, FIRST_COMPLETED).done:
            task, reply = self.flying.pop(future), future.result()
            self._charge(task, reply)
            self._check_counts(task, reply)
            if reply.outcome == Outcome.CUT and task.reservation.is_lowered:
                self._stop_at_cap()
            elif self._will_retry(task, reply):
                self.waiting.insert(0, task)
            else:
                answers.append((task, reply))
        return answers

    def _choose(self) -> list[Task[Subject]]:
        """Take from those that wait the tasks that can start now."""
        now, starting = time.monotonic(), list[Task[Subject]]()
        busy = Counter(task.endpoint.name for task in self.flying.values())
        for task in list(self.waiting):
            endpoint, name = task.endpoint, task.endpoint.name
            # Under a cap the first call goes alone, and shows how the server counts. So does the first with pictures.
            is_first = self.cap and (not self.outcomes[name] or self.cap.is_untried(name, task.request))
            places = 1 if is_first else endpoint.concurrency
            if busy[name] >= places or max(task.not_before, self.paused_until[name]) > now:
                continue
            reservation: Reservation | None = Reservation(0, endpoint.max_tokens)
            if self.cap:
                reservation = self.cap.reserve(endpoint, task.request, is_alone=not busy.total())
            if reservation is None:
                if not busy.total():
                    self._stop_at_cap()
                break
            task.reservation = reservation
            busy[name] += 1
            self.waiting.remove(task)
            starting.append(task)
        return starting

    def _charge(self, task: Task[Subject], reply: Reply) -> None:
        name, price = task.endpoint.name, self.prices[task.endpoint.name]
        if not reply.billable or (price and not (price.input or price.output)):
            reply.cost = 0.0
        elif price and reply.usage:
            reply.cost = price.cost(reply.usage)
        if reply.cost is None:
            self.unknown_costs += 1
            return
        self.costs.append(reply.cost)
        if self.cap:
            self.cap.settle(name, task.request, task.reservation.amount, reply.cost, reply.usage)

    def _check_counts(self, task: Task[Subject], reply: Reply) -> None:
        name, (reserved, limit, _) = task.endpoint.name, task.reservation
        if lost_prompt(task.request, reply):
            self.warnings[f"{name} {LOST_PROMPT}"] = None
        if reply.usage and limit and reply.usage.completion > limit:
            self.warnings[f"{name} {OVER_LIMIT}"] = None
            if self.cap and (reply.cost or 0) > reserved:
                self._stop(BY_ENDPOINT, f"Stopped, since no cap can hold while {name} ignores the output limit.")

    def _will_retry(self, task: Task[Subject], reply: Reply) -> bool:
        """Book another attempt at a failed call if one may help, and stop the run if no call can succeed."""
        endpoint, name, advice = task.endpoint, task.endpoint.name, reply.advice
        if reply.refused == Endpoint.LimitName.MAX_TOKENS:
            endpoint.limit_name = Endpoint.LimitName.MAX_COMPLETION_TOKENS
            Endpoint.objects.filter(pk=endpoint.pk).update(limit_name=endpoint.limit_name)
            self.warnings[f"{name} refuses max_tokens, so its output limit is now sent as {endpoint.limit_name}."] = (
                None
            )
            return True
        task.attempts += 1
        backoff = min(FIRST_WAIT * 2 ** (task.attempts - 1), LONGEST_BACKOFF) * random.uniform(1, 1.5)
        seconds = backoff if reply.wait is None else reply.wait
        if advice == Advice.PAUSE and seconds > LONGEST_PAUSE:
            self._stop(BY_ENDPOINT, f"Stopped, since {name} asks for a pause of {seconds / 60:,.0f} minutes.")
            return False
        if advice == Advice.PAUSE:
            self.paused_until[name] = max(self.paused_until[name], time.monotonic() + seconds)
        if task.attempts < ATTEMPTS.get(advice, 1):
            task.not_before = time.monotonic() + seconds
            return True
        if advice in (Advice.STOP, Advice.RECONNECT):
            self._stop(BY_ENDPOINT, f"Stopped at {name}. {reply.error}")
        return False

    def _count(self, answers: Answers[Subject]) -> None:
        for task, reply in answers:
            name = task.endpoint.name
            self.outcomes[name][reply.outcome] += 1
            self.errors.update([(name, reply.error)] if reply.error and reply.error not in self.cause else [])
            self.fruitless[name] = 0 if reply.outcome == Outcome.ANSWERED else self.fruitless[name] + 1
            if self.fruitless[name] >= HOPELESS_AFTER:
                self._stop(BY_ENDPOINT, f"Stopped, since {HOPELESS_AFTER} calls in a row to {name} gave nothing.")

    def _stop_at_cap(self) -> None:
        assert self.cap is not None
        self._stop(AT_CAP, f"Stopped, since another call could pass the cap of {dollars(self.cap.max_cost)}.")

    def _stop(self, reason: str, cause: str) -> None:
        """Start no more calls. Those under way are paid for, so they are awaited and stored."""
        if self.stopped is None:
            self.stopped, self.cause = reason, cause

    def _describe_progress(self, done: int, total: int) -> str:
        paused = [name for name, until in self.paused_until.items() if until > time.monotonic()]
        return f"Calls: {done:,} of {total:,}" + f"; paused as {', '.join(paused)} asks" * bool(paused)

    @contextmanager
    def _event_loop(self) -> Iterator[asyncio.AbstractEventLoop]:
        started: Future[asyncio.AbstractEventLoop] = Future()
        finished: Future[None] = Future()

        async def live() -> None:
            started.set_result(asyncio.get_running_loop())
            await asyncio.wrap_future(finished)
            for client in self.clients.values():
                await client.close()

        # As it ends, `asyncio.run` cancels the calls that a cancelled job has left.
        thread = threading.Thread(target=lambda: asyncio.run(live()), name="calls", daemon=True)
        thread.start()
        try:
            yield started.result()
        finally:
            finished.set_result(None)
            thread.join()
