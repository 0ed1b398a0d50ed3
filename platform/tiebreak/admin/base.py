"""The base of every admin page whose rows belong to a project."""

from typing import Any

from django.contrib.auth.models import User
from django.db.models import Exists, Model, OuterRef, QuerySet
from django.http import Http404, HttpRequest
from django.shortcuts import redirect
from django.urls import reverse

from tiebreak.admin.current import current_project
from tiebreak.admin.lists import CappedAdmin, confined
from tiebreak.projects.models import Project


class ProjectAdmin(CappedAdmin):
    """Curators need no Django permissions: they see the rows of their own projects, and no others.

    Its lists, choices and rows are those of the project in the address.
    """

    # Leads from the model to its project.
    project_path = "project"
    # The place in the sidebar. None leaves it out, and a new name makes a new section. Icons are Material Symbols.
    section: str | None = "Project"
    icon = "list_alt"
    position = 50
    # What an empty list says.
    empty_text = ""
    # What the footer counts, where the list is named as a whole and not by its rows.
    rows_name = ""
    # The name of a project page that takes the place of the add form, and its button's label.
    add_page = add_label = ""
    # The query that it opens with.
    add_query: dict[str, str] = {}

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return current_project(request) is not None

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    has_change_permission = has_delete_permission = has_view_permission

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> Any:
        if self.add_page:
            return redirect(reverse(f"admin:{self.add_page}", query=self.add_query))
        return super().add_view(request, form_url, extra_context)

    def page_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        """More context for the row's `change_form_template`, which may extend `admin/detail.html`."""
        return {}

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if context.get("original") is not None:
            context.update(self.page_context(request, context["original"]))
        return super().render_change_form(request, context, *args, **kwargs)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return _of_current(request, super().get_queryset(request), self.project_path)

    def row_or_404(self, request: HttpRequest, object_id: object) -> Any:
        if (row := self.get_object(request, str(object_id))) is None:
            raise Http404
        return row

    def get_field_queryset(self, db: str | None, db_field: Any, request: HttpRequest) -> QuerySet[Any] | None:
        model: type[Model] = db_field.related_model
        known = {Project: "pk", User: "memberships__project"}
        path = known.get(model) or getattr(self.admin_site._registry.get(model), "project_path", "project")
        return _of_current(request, model._default_manager.using(db), path)

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {**super().get_changeform_initial_data(request), "project": current_project(request)}

    def get_list_filter(self, request: HttpRequest) -> list[Any]:
        return [confined(self.model, entry) for entry in super().get_list_filter(request)]


class ReadOnlyProjectAdmin(ProjectAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return bool(self.add_page) and super().has_add_permission(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


def _of_current(request: HttpRequest, rows: QuerySet[Any], path: str) -> QuerySet[Any]:
    project = current_project(request)
    if project is None:
        return rows.none()
    first, _, rest = path.partition("__")
    if rest and (field := rows.model._meta.get_field(first)).many_to_one:
        # With a join, SQLite would start from the project and sort all its rows to show the first page.
        return rows.filter(Exists(field.related_model._base_manager.filter(pk=OuterRef(first), **{rest: project.pk})))
    return rows.filter(**{path: project.pk})
