"""What apps add to the project overview. Register from the app's admin module.

@panel("admin/ranking/panel.html", order=30, wide=True)
def leaderboard(request, project): return {"models": ...}

@next_action(rank=50)
def refit(project): return Suggestion("Refit", "New votes have come in.", url, "Refit now", post=True)
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest
from django.template.loader import render_to_string

from tiebreak.projects.models import Project

PanelContext = Callable[[HttpRequest, Project], dict[str, Any] | None]


@dataclass(frozen=True)
class Panel:
    order: int
    template: str
    context: PanelContext
    wide: bool


@dataclass(frozen=True)
class Suggestion:
    title: str
    text: str
    url: str
    button: str
    # Whether the button posts to `url` instead of opening it.
    post: bool = False


@dataclass(frozen=True)
class Shortcut:
    """A button at the top of the overview, to a page of the admin."""

    order: int
    label: str
    icon: str
    url_name: str
    post: bool = False


Suggester = Callable[[Project], Suggestion | None]

panels: list[Panel] = []
suggesters: list[tuple[int, Suggester]] = []
shortcuts: list[Shortcut] = []


def panel(template: str, *, order: int, wide: bool = False) -> Callable[[PanelContext], PanelContext]:
    """The function gives the template's context, or None to leave the panel out. Low orders come first.

    The template also gets `project`, and draws its own `<section class="tb-card">`; see `tiebreak/admin.css`.
    """

    def register(context: PanelContext) -> PanelContext:
        panels.append(Panel(order, template, context, wide))
        return context

    return register


def next_action(*, rank: int) -> Callable[[Suggester], Suggester]:
    """The overview shows the suggestion of lowest rank; functions of higher rank are then not called."""

    def register(suggester: Suggester) -> Suggester:
        suggesters.append((rank, suggester))
        return suggester

    return register


def render_panels(request: HttpRequest, project: Project) -> list[tuple[Panel, str]]:
    return [
        (each, render_to_string(each.template, {"project": project, **context}, request))
        for each in sorted(panels, key=lambda each: each.order)
        if (context := each.context(request, project)) is not None
    ]


def suggest(project: Project) -> Suggestion | None:
    ranked = sorted(suggesters, key=lambda entry: entry[0])
    return next(filter(None, (suggester(project) for _, suggester in ranked)), None)
