"""Logs requests in batches, off their path. While the database is down they wait in memory, up to a limit."""

import asyncio
import logging
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from django.db import transaction
from django.utils import timezone

from learning.encoder.prompts import request_of
from learning.feedback.decisions import retained
from learning.feedback.events import complete_early_events
from learning.feedback.keywords import sorter_of
from learning.versions.models import ModelVersion
from routing.proxy.budgets import Budgets, store_spending
from routing.proxy.models import LoggedRequest, Purpose, Spending
from routing.proxy.options import ProxyOptions
from routing.proxy.threads import DatabaseThread
from routing.router.models import Route
from tiebreak.db.outages import outage_behind
from tiebreak.projects.credentials import LAST_USED_PRECISION
from tiebreak.projects.models import Project, Token
from tiebreak.text import storable

logger = logging.getLogger(__name__)

BATCH_SECONDS, RETRY_SECONDS = 0.25, 1.0
BATCH_SIZE = 500
# Of the entries that wait. Each counts for ENTRY_BYTES and its task.
MAX_BYTES, ENTRY_BYTES = 128 * 2**20, 2000


@dataclass(slots=True)
class Entry:
    """The columns of a `LoggedRequest`, and of its `Route` if a model answered."""

    request: dict[str, Any]
    route: dict[str, Any] | None
    # It gives the category, and is stored only if the project asks.
    task: str

    @property
    def size(self) -> int:
        return ENTRY_BYTES + len(self.task)


class Log:
    def __init__(self, budgets: Budgets) -> None:
        self.budgets, self.thread = budgets, DatabaseThread("write its log")
        self.waiting: deque[Entry] = deque()
        # The requests of this process that will never be logged.
        self.unlogged = 0
        self._bytes = 0

    def add(self, entry: Entry) -> None:
        if self._bytes + entry.size > MAX_BYTES:
            self._give_up(entry)
        else:
            self.waiting.append(entry)
            self._bytes += entry.size

    async def keep_writing(self) -> None:
        while True:
            await asyncio.sleep(RETRY_SECONDS if self.thread.is_failing else BATCH_SECONDS)
            await self.flush()

    async def flush(self) -> None:
        """Write what waits. If the database is down, it goes on waiting."""
        while self.waiting or self.budgets.has_unstored:
            batch = list(islice(self.waiting, BATCH_SIZE))
            try:
                with self.budgets.storing() as spending:
                    await self.thread.run(partial(_write, batch, spending))
            except Exception as error:
                if outage_behind(error) or not batch:
                    return
                # It would fail again, and hold up all that follow.
                for entry in batch:
                    self._give_up(entry)
            for _ in batch:
                self._bytes -= self.waiting.popleft().size
            if len(batch) < BATCH_SIZE:
                return

    async def close(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.flush(), seconds)
        if lost := self.unlogged + len(self.waiting):
            logger.warning("Requests that the proxy could not log: %d.", lost)
        self.thread.close()

    def _give_up(self, entry: Entry) -> None:
        self.unlogged += 1
        cost = (entry.request["cost"] or 0) + entry.request["failed_cost"]
        self.budgets.spend(entry.request["project_id"], Purpose.UNLOGGED, None, cost)


@transaction.atomic
def _write(entries: list[Entry], spending: list[Spending]) -> None:
    """Store a batch. Doing so again changes nothing, since a commit may succeed and its answer be lost."""
    by_project = defaultdict(list)
    for entry in entries:
        by_project[entry.request["project_id"]].append(entry)
    # A project may have been deleted since.
    projects = Project.objects.defer("guidelines").in_bulk({*by_project, *(row.project_id for row in spending)})
    _forget_deleted(entries, spending)
    store_spending([row for row in spending if row.project_id in projects])
    for pk in sorted(by_project.keys() & projects.keys()):
        _write_entries(projects[pk], by_project[pk])
    now, used = timezone.now(), {entry.request["token_id"] for entry in entries}
    Token.objects.filter(pk__in=used).exclude(last_used__gt=now - LAST_USED_PRECISION).update(last_used=now)


def _forget_deleted(entries: list[Entry], spending: list[Spending]) -> None:
    """Blank the tokens and versions that an anonymisation or a restore has removed since."""
    rows = [*(one.request for one in entries), *(one.route for one in entries if one.route), *map(vars, spending)]
    for model, column in ((Token, "token_id"), (ModelVersion, "version_id")):
        named = {row[column] for row in rows if row.get(column)}
        gone = named - set(model.objects.filter(pk__in=named).values_list("pk", flat=True))
        for row in (row for row in rows if row.get(column) in gone):
            row[column] = None


def _write_entries(project: Project, entries: list[Entry]) -> None:
    sorter, stores_prompts, routes = sorter_of(project), ProxyOptions.of(project).proxy_store_prompts, []
    for entry in entries:
        if entry.route:
            shared = {name: entry.request[name] for name in ("project_id", "decision_id", "created", "model")}
            kept = retained(project, task=storable(entry.task)) if stores_prompts else {"retained_since": None}
            routes.append(Route(category=sorter.best(request_of(entry.task)), **shared, **entry.route, **kept))
    LoggedRequest.objects.bulk_create([LoggedRequest(**entry.request) for entry in entries], ignore_conflicts=True)
    Route.objects.bulk_create(routes, ignore_conflicts=True)
    complete_early_events(project, [route.decision_id for route in routes])
