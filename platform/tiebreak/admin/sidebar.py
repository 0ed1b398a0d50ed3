"""The sidebar: one entry for each job, with that job's pages as its tabs.

An app adds its entries in its `admin` module, and may append a tab to the entry of a lower floor:

    sidebar.add("Leaderboard", "trophy", Section.RESULTS, 10, tabs=["leaderboard", Fit, Strength])

A tab is a model's list, or the name of a project page. An entry with a `Feature` is listed only once the project uses
it or asks for it, and until then the page "More features" leads to it.
"""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

from django.contrib import admin
from django.db.models import Exists, Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.text import capfirst

from tiebreak.admin.current import current_project
from tiebreak.admin.pages import Tab, pages, project_page, render_page
from tiebreak.errors import BadInput
from tiebreak.projects import options
from tiebreak.projects.configuration import configure
from tiebreak.projects.models import Project
from tiebreak.text import shorten


class Section(Enum):
    TOP = ""
    COLLECT = "Collect"
    RESULTS = "Results"
    MODELS = "Models"
    MANAGE = "Manage"


@dataclass(frozen=True)
class Feature:
    """A part that a project can do without. It is in use once the project has a row in any of `used_by`."""

    name: str
    about: str
    used_by: list[QuerySet[Any]]


@dataclass(frozen=True, eq=False)
class Entry:
    title: str
    # The name of a Material Symbol.
    icon: str
    section: Section
    position: int
    tabs: list[Tab]
    feature: Feature | None


entries: list[Entry] = []
features: dict[str, Feature] = {}


def add(
    title: str, icon: str, section: Section, position: int, *, tabs: list[Tab], feature: Feature | None = None
) -> Entry:
    entries.append(entry := Entry(title, icon, section, position, tabs, feature))
    entries.sort(key=lambda one: (list(Section).index(one.section), one.position))
    if feature:
        features[feature.name] = feature
    return entry


@options.register
@dataclass(frozen=True)
class SidebarOptions(options.Options):
    title = "Sidebar"

    sidebar_features: str = options.option(
        "", "Features that the admin's sidebar lists before they are used, separated by commas, such as router."
    )

    @property
    def names(self) -> set[str]:
        return {name.strip() for name in self.sidebar_features.split(",")} - {""}

    def check(self) -> None:
        if self.names:
            # A command has not loaded the pages, which declare the features.
            admin.autodiscover()
        if unknown := self.names - features.keys():
            raise BadInput(
                f"There is no feature {shorten(min(unknown))!r}. The features are: {', '.join(sorted(features))}.",
                field="sidebar_features",
            )


def features_in_use(project: Project) -> set[str]:
    """Return the names of the features that the project has rows of. It is one query, which stops at first rows."""
    probes = [(name, Exists(rows.filter(project=project))) for name, one in features.items() for rows in one.used_by]
    found = Project.objects.filter(pk=project.pk).values_list(*(probe for _, probe in probes)).first() or ()
    return {name for (name, _), exists in zip(probes, found, strict=False) if exists}


def url_name(tab: Tab) -> str:
    return tab if isinstance(tab, str) else f"{_route_prefix(tab)}changelist"


def _route_prefix(model: type[Model]) -> str:
    return f"{model._meta.app_label}_{model._meta.model_name}_"


class Link(NamedTuple):
    title: str
    url: str
    current: bool
    icon: str = ""


class Sidebar:
    """The entries and tabs of one request. Nothing is read until a template asks."""

    def __init__(self, request: HttpRequest) -> None:
        self.request, self.project = request, current_project(request)

    @cached_property
    def current_tab(self) -> Tab | None:
        """The tab that the request is for, or that its page belongs under."""
        name = (self.request.resolver_match and self.request.resolver_match.url_name) or ""
        if name in pages:
            return pages[name].under or name
        models = (model for model in admin.site._registry if name.startswith(_route_prefix(model)))
        return "index" if name == "index" else next(models, None)

    @cached_property
    def in_use(self) -> set[str]:
        return features_in_use(self.project) if self.project else set()

    def sections(self) -> list[tuple[str, list[Link]]]:
        listed = self.in_use | (SidebarOptions.of(self.project).names if self.project else set())
        sections: dict[str, list[Link]] = {}
        for entry in entries:
            current = self.current_tab in entry.tabs
            if (current or not entry.feature or entry.feature.name in listed) and (tabs := self.tabs_of(entry)):
                title = entry.title if tabs[1:] else tabs[0].title
                sections.setdefault(entry.section.value, []).append(Link(title, tabs[0].url, current, entry.icon))
        return list(sections.items())

    def tabs(self) -> list[Link]:
        """Return the tabs of the current entry."""
        return next((self.tabs_of(entry) for entry in entries if self.current_tab in entry.tabs), [])

    def tabs_of(self, entry: Entry) -> list[Link]:
        return [
            Link(title, reverse(f"admin:{url_name(tab)}"), tab == self.current_tab)
            for tab in entry.tabs
            if (title := self._title(tab))
        ]

    def _title(self, tab: Tab) -> str:
        """Return the tab's title, or "" if the user cannot open it."""
        if tab == "index":
            return "Overview"
        if isinstance(tab, str):
            return pages[tab].title if self.project else ""
        allowed = admin.site.get_model_admin(tab).has_view_permission(self.request)
        return str(capfirst(tab._meta.verbose_name_plural)) if allowed else ""


add("Overview", "dashboard", Section.TOP, 0, tabs=["index"])
add("More features", "apps", Section.MANAGE, 80, tabs=["features"])


@project_page("features/", name="features", title="More features")
def features_page(request: HttpRequest, project: Project) -> HttpResponse:
    asked, sidebar = SidebarOptions.of(project).names, Sidebar(request)
    if request.method == "POST":
        if (name := request.POST.get("feature", "")) not in features:
            raise Http404("There is no such feature.")
        asked = asked | {name} if "show" in request.POST else asked - {name}
        configure(project, {"sidebar_features": ",".join(sorted(asked))}, actor=request.user.get_username())
        return redirect("admin:features")
    cards = [(entry, sidebar.tabs_of(entry)) for entry in entries if entry.feature]
    return render_page(request, "admin/features.html", {"cards": cards, "asked": asked, "sidebar": sidebar})
