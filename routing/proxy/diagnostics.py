"""The proxy's check for `doctor`, and its metric."""

from collections.abc import Iterable, Iterator

from django.db.models import Exists, OuterRef, Sum

from annotations.judging.models import Judge
from learning.encoder.encoders import needs_download
from learning.versions.serving import active_version
from routing.proxy.models import LoggedRequest, Purpose, Spending
from routing.proxy.options import NAMING_ENDPOINTS, ProxyOptions, offered
from routing.router.duel_judges import inconsistencies
from routing.router.examples import check_encoder
from routing.router.models import KIND
from routing.router.options import RouterOptions
from routing.router.serving import load_router
from tiebreak.endpoints.prices import prices_of
from tiebreak.errors import BadInput
from tiebreak.monitoring.checks import Finding, check, fine, warning
from tiebreak.monitoring.metrics import gauge
from tiebreak.projects.models import Project


def problems(project: Project) -> list[str]:
    """Say what keeps the proxy from routing or measuring as the project's settings ask."""
    options, names = ProxyOptions.of(project), set(project.endpoints.values_list("name", flat=True))
    found = [
        f"The setting {setting} names {name}, which is no endpoint."
        for setting in NAMING_ENDPOINTS
        if (name := getattr(options, setting)) and name not in names
    ]
    if unpriced := sorted(names - prices_of(project).keys()):
        found.append(f"Without a price, the router and duels leave these out: {', '.join(unpriced)}.")
    version, judges = (
        active_version(project, KIND),
        Judge.objects.filter(project=project).values_list("endpoint", flat=True),
    )
    loaded, endpoints = (
        version and load_router(version),
        project.endpoints.order_by("pk").values_list("name", flat=True),
    )
    if (
        options.duel_rate
        and len(offered(project, list(endpoints), list(judges), loaded.router.models if loaded else ())) == 1
    ):
        found.append("Duels have no rival on offer. Add an endpoint, or list one that has judged in router_models.")
    found += [str(one) for one in inconsistencies(project) if one.is_useless]
    if version and loaded:
        listed = RouterOptions.of(project).models
        if missing := [one for one in loaded.router.models if one not in names and (one in listed or not listed)]:
            found.append(f"The router knows these models, but no endpoint has their name: {', '.join(missing)}.")
        if version.encoder and not needs_download(version.pin):
            try:
                check_encoder(loaded.encoder, loaded.router.size)
            except BadInput:
                found.append("The router learned from embeddings that its encoder cannot make, so the default answers.")
    return found


@check("proxy", needs="migrations", seconds=300)
def check_proxy() -> Iterator[Finding]:
    in_use = Project.objects.filter(Exists(LoggedRequest.objects.filter(project=OuterRef("pk"))))
    found = [
        warning(f"{one.slug}: {problem}", "See the project's endpoints and settings.")
        for one in in_use
        for problem in problems(one)
    ]
    yield from found or [fine("Every project that uses the proxy has the endpoints that it needs.")]


@gauge("proxy_unlogged", "Requests that the proxy answered and could not log.", "project")
def unlogged() -> Iterable[tuple[str, int]]:
    return Spending.objects.filter(purpose=Purpose.UNLOGGED).values_list("project__slug").annotate(Sum("calls"))
