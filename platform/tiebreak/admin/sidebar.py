"""The sidebar, gathered from the `section` of every admin class and project page."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.contrib.admin import AdminSite
from django.http import HttpRequest
from django.urls import reverse
from django.utils.text import capfirst

from tiebreak.admin.current import current_project
from tiebreak.admin.pages import pages

# Sections that are not named here stand at the star. A study can do without them, so they come late.
SECTIONS = ("", "Results", "People", "Votes", "Data", "Project", "*", "Site")


class Entry(NamedTuple):
    section: str
    position: int
    title: str
    icon: str
    link: str


def navigation(site: AdminSite, request: HttpRequest) -> list[dict[str, Any]]:
    entries = sorted(_entries(site, request), key=_place)
    here = max((entry.link for entry in entries if request.path.startswith(entry.link)), key=len, default="")
    if here == reverse("admin:index") != request.path:
        here = ""
    sections: dict[str, list[dict[str, Any]]] = {}
    for entry in entries:
        item = {**entry._asdict(), "active": entry.link == here, "has_permission": True}
        sections.setdefault(entry.section, []).append(item)
    return [{"title": title, "items": items} for title, items in sections.items()]


def _place(entry: Entry) -> tuple[int, Entry]:
    return SECTIONS.index(entry.section if entry.section in SECTIONS else "*"), entry


def _entries(site: AdminSite, request: HttpRequest) -> Iterator[Entry]:
    yield Entry("", 0, "Overview", "dashboard", reverse("admin:index"))
    for model, model_admin in site._registry.items():
        section, meta = getattr(model_admin, "section", None), model._meta
        if section is None or not model_admin.has_view_permission(request):
            continue
        link = reverse(f"admin:{meta.app_label}_{meta.model_name}_changelist")
        position, icon = getattr(model_admin, "position", 50), getattr(model_admin, "icon", "list_alt")
        yield Entry(section, position, str(capfirst(meta.verbose_name_plural)), icon, link)
    for page in pages if current_project(request) else ():
        if page.section is not None:
            yield Entry(page.section, page.position, page.title, page.icon, reverse(f"admin:{page.name}"))
