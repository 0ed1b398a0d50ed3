"""What the proxy knows of tokens, projects, endpoints and routers. It is read again each second, and kept in memory.

So a request makes no query, a change or a swap needs no restart, and an outage leaves the last reading in force.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from annotations.judging.models import Judge
from learning.versions.models import ActiveVersion, ModelVersion
from routing.proxy.budgets import Budgets, spent_by_others
from routing.proxy.options import ProxyOptions, offered
from routing.proxy.threads import DatabaseThread
from routing.proxy.upstream import Upstream
from routing.router.examples import check_encoder
from routing.router.models import KIND
from routing.router.serving import LoadedRouter, load_router
from tiebreak.endpoints.models import Endpoint, Price
from tiebreak.projects.credentials import digest, live_tokens
from tiebreak.projects.models import Project

READ_SECONDS = 1.0
# Requests with unknown tokens each ask for a reading, and get no more than one in this time.
SOONEST_SECONDS = 0.1
# How long a request waits for a reading, and the start for the routers.
PATIENCE_SECONDS, LOADING_SECONDS = 2.0, 30.0
RELOAD_SECONDS = 30.0


class Caller(NamedTuple):
    token: int
    project: int
    role: str
    monthly_budget: float | None


@dataclass(frozen=True)
class Site:
    """A project, as the proxy serves it."""

    project: Project
    options: ProxyOptions
    upstreams: dict[str, Upstream]
    # Those that may get a routed request, with the default first.
    offered: list[Upstream]
    router: LoadedRouter | None


class _Rows(NamedTuple):
    callers: dict[str, Caller]
    endpoints: list[Endpoint]
    prices: dict[tuple[int, str], Price]
    judges: set[tuple[int, str]]
    # Each project's active version.
    versions: dict[int, int]


class Directory:
    def __init__(self, budgets: Budgets) -> None:
        self.budgets = budgets
        self.callers: dict[str, Caller] = {}
        self.sites: dict[int, Site] = {}
        self.reader, self._loader = DatabaseThread("read its settings"), DatabaseThread("load a router")
        self._upstreams: dict[tuple[int, str, str, bool], Upstream] = {}
        self._routers: dict[int, LoadedRouter] = {}
        self._loading: dict[int, asyncio.Task[None]] = {}
        self._is_wanted, self._next_reading = asyncio.Event(), asyncio.Event()

    async def start(self) -> None:
        await self._read()
        if self._loading:
            await asyncio.wait(self._loading.values(), timeout=LOADING_SECONDS)

    async def keep_fresh(self) -> None:
        while True:
            await asyncio.sleep(SOONEST_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_wanted.wait(), READ_SECONDS - SOONEST_SECONDS)
            self._is_wanted.clear()
            reading, self._next_reading = self._next_reading, asyncio.Event()
            with suppress(Exception):
                await self._read()
            reading.set()

    async def refresh(self) -> bool:
        """Read again now, for what may have been added this very second. Return whether that worked."""
        self._is_wanted.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._next_reading.wait(), PATIENCE_SECONDS)
            return not self.reader.is_failing
        return False

    def caller(self, secret: str) -> Caller | None:
        return self.callers.get(digest(secret))

    async def close(self) -> None:
        for task in self._loading.values():
            task.cancel()
        for upstream in self._upstreams.values():
            await upstream.close()
        self.reader.close()
        self._loader.close()

    async def _read(self) -> None:
        self._rows, self.budgets.others = await self.reader.run(lambda: (_read_rows(), spent_by_others(self.budgets)))
        active = set(self._rows.versions.values())
        self._routers = {pk: router for pk, router in self._routers.items() if pk in active}
        for pk in active - self._routers.keys() - self._loading.keys():
            self._loading[pk] = asyncio.create_task(self._load(pk))
        self._arrange()

    async def _load(self, version: int) -> None:
        """Load a version. Meanwhile the default endpoint answers, since the one before may have been withdrawn."""
        try:
            self._routers[version] = await self._loader.run(partial(_load_router, version))
            self._arrange()
        except Exception:
            await asyncio.sleep(RELOAD_SECONDS)
        del self._loading[version]

    def _arrange(self) -> None:
        rows, kept, by_project = self._rows, {}, defaultdict[int, dict[str, Upstream]](dict)
        for endpoint in rows.endpoints:
            identity = (endpoint.pk, endpoint.url, endpoint.encrypted_key, endpoint.may_be_private)
            upstream = kept[identity] = self._upstreams.get(identity) or Upstream(endpoint)
            upstream.endpoint, upstream.price = endpoint, rows.prices.get((endpoint.project_id, endpoint.name))
            by_project[endpoint.project_id][endpoint.name] = upstream
        self.callers, self._upstreams, self.sites = rows.callers, kept, {}
        for pk, upstreams in by_project.items():
            project, router = (
                next(iter(upstreams.values())).endpoint.project,
                self._routers.get(rows.versions.get(pk, 0)),
            )
            judges = [name for name in upstreams if (pk, name) in rows.judges]
            names = offered(project, list(upstreams), judges, router.router.models if router else ())
            self.sites[pk] = Site(
                project, ProxyOptions.of(project), upstreams, [upstreams[one] for one in names], router
            )


def _read_rows() -> _Rows:
    tokens = live_tokens().filter(member__project__in=Project.objects.all())
    facts = tokens.values_list("digest", "pk", "member__project", "member__role", "monthly_budget")
    callers = {row[0]: Caller(*row[1:]) for row in facts}
    endpoints = list(Endpoint.objects.select_related("project").defer("project__guidelines").order_by("pk"))
    projects = {one.project_id for one in endpoints} & {one.project for one in callers.values()}
    active = ActiveVersion.objects.filter(project__in=projects, kind=KIND).exclude(version=None)
    return _Rows(
        callers,
        [one for one in endpoints if one.project_id in projects],
        {(one.project_id, one.model): one for one in Price.objects.filter(project__in=projects)},
        set(Judge.objects.filter(project__in=projects).values_list("project", "endpoint")),
        dict(active.values_list("project", "version")),
    )


def _load_router(version: int) -> LoadedRouter:
    loaded = load_router(ModelVersion.objects.get(pk=version))
    # It also loads the encoder, which no request should wait for.
    check_encoder(loaded.encoder, loaded.router.size)
    return loaded
