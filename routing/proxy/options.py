"""The project settings that govern the proxy, and which endpoints they let it choose."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from django.dispatch import receiver

from routing.router.options import RouterOptions
from tiebreak.errors import unknown_name
from tiebreak.projects.configuration import settings_changing
from tiebreak.projects.models import Project
from tiebreak.projects.options import Options, option, register

NAMING_ENDPOINTS = ("proxy_default", "duel_judge")


@register
@dataclass(frozen=True)
class ProxyOptions(Options):
    title = "Proxy"

    proxy_default: str = option(
        "", "The endpoint that answers without a router, and that savings are measured against. Empty means the first."
    )
    proxy_shadow: bool = option(False, "Send everything to the default endpoint, and only log what the router chooses.")
    proxy_store_prompts: bool = option(
        False, "Keep each request's last user turn for decision_prompt_days, so that thumbs can teach the router."
    )
    proxy_first_token_seconds: float = option(
        120.0, "How long a routed stream waits for its first token before another model is asked.", low=0.05, high=7200
    )
    proxy_answer_seconds: float = option(300.0, "The same for a request that is not streamed.", low=0.05, high=7200)
    duel_rate: float = option(0.0, "The share of routed requests that a second model also answers.", high=1)
    duel_daily_budget: float = option(5.0, "The most USD a day for those second answers.")
    duel_judge: str = option(
        "", "The endpoint that judges new duels by itself. Empty leaves them to people and `judge`."
    )
    duel_judge_daily_budget: float = option(5.0, "The most USD a day for that judge.")


def default_among(project: Project, endpoints: Sequence[str]) -> str:
    """Name the default endpoint. `endpoints` are the project's, in the order of their adding."""
    listed = RouterOptions.of(project).models
    return ProxyOptions.of(project).proxy_default or min(endpoints, key=lambda name: name not in listed, default="")


def offered(project: Project, endpoints: Sequence[str], judges: Collection[str], known: Collection[str]) -> list[str]:
    """Return the endpoints that may get a routed request, with the default first. It is empty if that one is missing.

    Unless `router_models` lists them, `judges` are left out, but for those that are `known` to the router.
    """
    options, listed = ProxyOptions.of(project), RouterOptions.of(project).models
    only_judges = {*judges, options.duel_judge} - set(known)
    names = [name for name in endpoints if (name in listed if listed else name not in only_judges)]
    default = default_among(project, endpoints)
    return list(dict.fromkeys([default, *names])) if default in endpoints else []


@receiver(settings_changing)
def refuse_unknown_endpoints(project: Project, **_: Any) -> None:
    stored = Project.objects.values_list("settings", flat=True).get(pk=project.pk)
    for setting in NAMING_ENDPOINTS:
        if (name := project.settings.get(setting)) and name != stored.get(setting):
            known = list(project.endpoints.order_by("name").values_list("name", flat=True))
            if name not in known:
                raise unknown_name("endpoint", name, known, field=setting)
