"""The admin's pages for entry links and the work report."""

from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponseBase

from annotations.crowds.entry import TERMS, create_link, entry_url
from annotations.crowds.models import EntryLink, Worker
from annotations.crowds.report import csv_response, with_totals
from tiebreak.admin import sidebar
from tiebreak.admin.base import ReadOnlyProjectAdmin
from tiebreak.admin.display import badge, bar, column, link, list_link
from tiebreak.admin.forms import PageForm, form_page
from tiebreak.admin.members import CredentialAdmin
from tiebreak.admin.pages import project_page, secret_page
from tiebreak.admin.sidebar import Feature, Section
from tiebreak.projects.models import Project

TONES = {"working": "accent", "completed": "good", "ran_dry": "good", "suspended": "bad"}

FEATURE = Feature(
    "crowds",
    "Let workers from Prolific or MTurk vote with no sign-up, give them completion codes, and see whom to pay.",
    used_by=[EntryLink.objects.all()],
)
sidebar.add("Paid crowds", "payments", Section.COLLECT, 50, tabs=[EntryLink, Worker], feature=FEATURE)


class EntryLinkForm(PageForm):
    headings = {"name": "The work", "completion_code": "The platform"}

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request)
        self.fields |= forms.fields_for_model(EntryLink, TERMS)


@project_page("entry-link/", name="entry_link", title="New entry link", under=EntryLink)
def entry_link_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    def create(**answers: Any) -> HttpResponseBase:
        # An empty field asks for its default.
        terms = {name: value for name, value in answers.items() if value}
        made, secret = create_link(project, actor=request.user.get_username(), **terms)
        url = entry_url(secret, request.build_absolute_uri("/"))
        return secret_page(request, made, url, _advice(made), {"revoked": None})

    return form_page(request, EntryLinkForm(request), create, button="Create link")


def _advice(made: EntryLink) -> str:
    site = urlsplit(made.return_url).hostname
    hand_back = f"a button that takes it to {site}" if site else "no button, so they copy it"
    return (
        f"Give it to your platform as the study's address, with each worker's id in {made.id_parameter}. "
        f"At the end they get their code and {hand_back}."
    )


@project_page("work-report.csv", name="work_report_csv")
def work_report_download(request: HttpRequest, project: Project) -> HttpResponseBase:
    return csv_response(project)


@admin.register(EntryLink)
class EntryLinkAdmin(CredentialAdmin):
    add_page, add_label = "entry_link", "New entry link"
    revoking = "It will turn newcomers away. Workers who have begun can still finish."
    empty_text = "An entry link lets paid workers in with no sign-up, and gives them a completion code."
    list_display = ("start", "name", "status", "entered", "quota", "completion_code", "created", "revoke_button")
    list_display_links = ("start",)  # type: ignore[assignment]
    list_select_related = ("project",)
    search_fields = ("prefix", "name")
    fields = TERMS

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        links: QuerySet[Any] = super().get_queryset(request).annotate(entered=Count("workers"))
        return links

    def status(self, row: Any) -> str:
        if row.revoked:
            return badge("Revoked", "bad")
        return badge("Full") if row.entered == row.max_workers else badge("Works", "good")

    @admin.display(description="workers", ordering="entered")
    def entered(self, row: Any) -> str:
        cap = f" of {row.max_workers:,}" if row.max_workers else ""
        return list_link(Worker, f"{row.entered:,}{cap}", link__id__exact=row.pk)


@admin.register(Worker)
class WorkerAdmin(ReadOnlyProjectAdmin):
    change_list_template = "admin/crowds/work_report.html"
    empty_text = "Workers appear here once they consent through an entry link."
    rows_name = "workers"
    list_display = (
        *("who", "entry_link", "status", "votes", "skips", "time"),
        *("gold", "qualification", "code", "study_id", "session_id"),
    )
    list_display_links = None
    search_fields = ("worker_id", "study_id", "session_id", "annotator__name")

    skips = column("Skips", "skips", "{:,}".format, ordering="skips")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return with_totals(super().get_queryset(request))

    @admin.display(description="worker id", ordering="worker_id")
    def who(self, row: Worker) -> str:
        return link(row.annotator, row)

    @admin.display(description="link", ordering="link")
    def entry_link(self, row: Worker) -> str:
        return row.link.name or str(row.link)

    @admin.display(ordering="outcome")
    def status(self, row: Worker) -> str:
        return badge(row.status.label, TONES.get(row.status, "warn"))

    @admin.display(ordering="votes")
    def votes(self, row: Any) -> str:
        return bar(row.votes, row.link.quota)

    @admin.display(ordering="time")
    def time(self, row: Any) -> str:
        return "{} min {} s".format(*divmod(round(row.time.total_seconds()), 60))

    @admin.display(ordering="gold_passed", empty_value="-")
    def gold(self, row: Any) -> str | None:
        return f"{row.gold_passed} of {row.gold_seen}" if row.gold_seen else None

    def qualification(self, row: Worker) -> str | None:
        test = row.qualification
        return f"{test.state.capitalize()}, {test.correct} of {test.total}" if test.total else None
