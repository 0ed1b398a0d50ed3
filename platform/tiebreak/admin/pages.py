"""What apps add to the admin besides lists: pages about a project, and parts of its overview.

Register them in the app's `admin` module:

    @project_page("export/", name="export", title="Export")
    def export(request, project): return render_page(request, "admin/export.html", {...})

    @panel("admin/ranking/panel.html", order=30, wide=True)
    def leaderboard(request, project): return {"models": ...}

    @next_action(rank=50)
    def refit(project): return Suggestion("Refit", "New votes have come in.", url, "Refit now", post=True)
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.contrib import admin, messages
from django.db.models import Model
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.template.response import TemplateResponse

from tiebreak.admin.current import current_project
from tiebreak.admin.display import list_url
from tiebreak.errors import BadInput
from tiebreak.projects.models import Project
from tiebreak.submissions.middleware import reloadable

ProjectView = Callable[..., HttpResponseBase]
# A place in the sidebar: a model's list, or the name of a project page.
Tab = type[Model] | str


@dataclass(frozen=True)
class Page:
    route: str
    name: str
    view: ProjectView
    title: str
    under: Tab | None

    def respond(self, request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        project = current_project(request)
        if project is None:
            return redirect("admin:index")
        response = self.view(request, project, **arguments)
        if isinstance(response, TemplateResponse):
            response.context_data = {"title": self.title, **(response.context_data or {})}
        return response


pages: dict[str, Page] = {}


def project_page(
    route: str, *, name: str, title: str = "", under: Tab | None = None
) -> Callable[[ProjectView], ProjectView]:
    """Serve `view(request, project, **route_arguments)` to curators as `admin:NAME`.

    A page that is not itself a tab in the sidebar names the tab that it belongs `under`.
    """

    def register(view: ProjectView) -> ProjectView:
        pages[name] = Page(route, name, view, title, under)
        return view

    return register


def secret_page(
    request: HttpRequest, row: Model, secret: str, advice: str, valid: dict[str, Any], **context: Any
) -> TemplateResponse:
    """Show the secret that a form has just made. A reload shows it again for as long as `row` matches `valid`."""
    context |= {"kind": row._meta.verbose_name, "secret": secret, "advice": advice, "back": list_url(type(row))}
    return reloadable(render_page(request, "admin/secret.html", context), row, **valid)


@contextmanager
def showing_refusal(request: HttpRequest) -> Iterator[None]:
    """End the block at a `BadInput`, and show its message on the next page."""
    try:
        yield
    except BadInput as error:
        messages.error(request, str(error))


def render_page(request: HttpRequest, template: str, context: dict[str, Any]) -> TemplateResponse:
    """Render a template that extends `admin/base_site.html` and fills the block `content`. It gets `project`."""
    return TemplateResponse(request, template, {**admin.site.each_context(request), **context})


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
    """Register a function that returns a panel's context, or None to leave the panel out. Low orders come first.

    The template also gets `project`, and draws its own `<section class="tb-card">`; see `tiebreak/admin.css`.
    """

    def register(context: PanelContext) -> PanelContext:
        panels.append(Panel(order, template, context, wide))
        return context

    return register


def next_action(*, rank: int) -> Callable[[Suggester], Suggester]:
    """Register a function that may suggest what to do next. The overview shows the suggestion of lowest rank."""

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
