"""The admin's pages for projects: the list, a new project, its settings, its audit log, and those that were deleted."""

import dataclasses
from typing import Any, cast

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.utils.html import format_html
from django.utils.text import slugify

from tiebreak.admin import sidebar
from tiebreak.admin.base import CappedAdmin, ReadOnlyProjectAdmin, SuperuserAdmin
from tiebreak.admin.current import page_url, projects_of
from tiebreak.admin.display import text_column
from tiebreak.admin.forms import EditForm, PageForm, form_page, text_area
from tiebreak.admin.pages import project_page
from tiebreak.admin.sidebar import Section
from tiebreak.projects import options
from tiebreak.projects.configuration import configure, create_project, describe
from tiebreak.projects.members import curated_projects
from tiebreak.projects.models import NAME_LENGTH, AuditEntry, DeletedProject, Project

SLUG_LENGTH = 64

sidebar.add("Settings", "tune", Section.MANAGE, 40, tabs=["settings"])
sidebar.add("Projects and users", "folder_open", Section.MANAGE, 90, tabs=[Project, User, DeletedProject])


class ProjectForm(PageForm):
    name = forms.CharField(max_length=NAME_LENGTH)
    guidelines = text_area(8, required=False, help_text="What annotators should look for, in Markdown.")


class NewProjectForm(ProjectForm):
    field_order = ("name", "slug")
    slug = forms.SlugField(
        label="Short name",
        required=False,
        max_length=SLUG_LENGTH,
        help_text="Its name in commands and URLs, made from the name if left empty. It cannot be changed later.",
    )

    def clean_slug(self) -> str:
        slug = self.cleaned_data["slug"] or slugify(self.cleaned_data.get("name", ""))[:SLUG_LENGTH]
        if not slug and "name" in self.cleaned_data:
            raise forms.ValidationError("Give a short name in Latin letters, digits and hyphens.")
        return str(slug)


class SettingsForm(ProjectForm, EditForm):
    def __init__(self, request: HttpRequest, project: Project) -> None:
        super().__init__(request, initial=describe(project))
        self.headings = {"name": "About"}
        for group in options.groups:
            fields = {field.name: options.form_field(field) for field in dataclasses.fields(group)}
            self.headings |= dict.fromkeys(list(fields)[:1], group.title)
            self.fields |= fields


@project_page("settings/", name="settings", title="Settings")
def settings_page(request: HttpRequest, project: Project) -> HttpResponseBase:
    form = SettingsForm(request, project)

    def save(**values: Any) -> HttpResponse:
        # Only what differs, so that an untouched setting goes on following its default.
        configure(project, {name: values[name] for name in form.changed_data}, actor=request.user.get_username())
        messages.success(request, "The settings are saved.")
        return redirect(page_url("settings", project))

    return form_page(request, form, save, button="Save settings", after="admin/corrections/delete_link.html")


@admin.register(AuditEntry)
class AuditAdmin(ReadOnlyProjectAdmin):
    rows_name = "audit entries"
    list_display = ("created", "actor", "action", "about", "why")
    list_filter = ("action", "actor", "created")
    search_fields = ("actor", "action", "subject", "reason")
    fields = ("created", "actor", "action", "subject", "reason", "details")

    about = text_column("subject", "subject")
    why = text_column("reason", "reason")


@admin.register(Project)
class ProjectListAdmin(CappedAdmin):
    add_label = "New project"
    list_display = ("project", "slug", "created")
    list_display_links = None
    list_filter = ("created",)
    search_fields = ("name", "slug")
    ordering = ("name",)

    @admin.display(ordering="name")
    def project(self, project: Project) -> str:
        return format_html('<a class="tb-link" href="{}">{}</a>', page_url("index", project), project)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Project]:
        return curated_projects(request.user).order_by("name", "pk")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return bool(request.user.is_superuser or projects_of(request))

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_module_permission = has_add_permission = has_view_permission
    has_delete_permission = has_change_permission

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> Any:
        if not self.has_add_permission(request):
            raise PermissionDenied

        def create(**values: str) -> HttpResponse:
            return redirect(page_url("index", create_project(cast(User, request.user), **values)))

        return form_page(request, NewProjectForm(request), create, button="Create project", title="New project")

    def change_view(self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None) -> Any:
        if (project := self.get_object(request, object_id)) is None:
            raise Http404
        return redirect(page_url("settings", project))


@admin.register(DeletedProject)
class DeletedProjectAdmin(SuperuserAdmin):
    list_display = ("name", "slug", "actor", "created")
    list_filter = ("created",)
    search_fields = ("name", "slug", "actor")

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission
