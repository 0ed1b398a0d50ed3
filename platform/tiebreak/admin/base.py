"""The base classes of the admin's lists. They suit tables of millions of rows that several projects share."""

from functools import cached_property
from typing import Any, ClassVar

from django.contrib import admin, messages
from django.contrib.admin.utils import get_fields_from_path
from django.contrib.auth.models import User
from django.core.paginator import Page, Paginator
from django.db.models import BooleanField, DateField, Exists, Model, OuterRef, QuerySet
from django.http import Http404, HttpRequest
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse
from django.views.decorators.http import require_POST
from unfold.admin import ModelAdmin

from tiebreak.admin.current import current_project
from tiebreak.admin.forms import MergingForm
from tiebreak.projects.models import Project

COUNT_LIMIT = 10_000
MAX_FILTER_CHOICES = 200


def capped_count(rows: QuerySet[Any]) -> str:
    """Count the rows up to a limit, as "1,234" or "10,000+"."""
    count = _count_to(COUNT_LIMIT + 1, rows)
    return f"{count:,}" if count <= COUNT_LIMIT else f"{COUNT_LIMIT:,}+"


def _count_to(limit: int, rows: QuerySet[Any]) -> int:
    return rows.order_by().values("pk")[:limit].count()


class CappedPaginator(Paginator):  # type: ignore[type-arg]
    """Stops counting at `limit` rows."""

    template_name = "admin/parts/pagination.html"
    limit = COUNT_LIMIT

    @cached_property
    def count(self) -> int:
        assert isinstance(self.object_list, QuerySet)
        return _count_to(self.limit, self.object_list)

    def page(self, number: Any) -> Page:  # type: ignore[type-arg]
        """Find the page's keys first, so that a sort does not carry the text of every joined row."""
        page = super().page(number)
        assert isinstance(self.object_list, QuerySet)
        assert isinstance(page.object_list, QuerySet)
        page.object_list = self.object_list.filter(pk__in=list(page.object_list.values_list("pk", flat=True)))
        return page

    @property
    def capped(self) -> bool:
        return self.count >= self.limit


class CappedAdmin(ModelAdmin):
    """Its list never counts a whole table, and its form never undoes another tab's changes."""

    ordering: ClassVar[Any] = ("-pk",)
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        return form if obj is None else type(form.__name__, (MergingForm, form), {})

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        response = super().changelist_view(request, extra_context)
        # Django's answer to a filter that it does not know is the whole list, without a word.
        if response.get("Location", "").endswith("?e=1"):
            messages.warning(
                request, "The address had a filter that this list lacks, so all rows are shown. See Filters."
            )
        return response

    def get_paginator(self, request: HttpRequest, queryset: Any, per_page: int, *args: Any, **kwargs: Any) -> Any:
        paginator, page = CappedPaginator(queryset, per_page, *args, **kwargs), request.GET.get("p", "")
        # The limit moves ahead of the reader, so that every page can be reached.
        if page.isdecimal() and len(page) < 10:
            paginator.limit = max(COUNT_LIMIT, (int(page) + 10) * per_page)
        return paginator


class SuperuserAdmin(CappedAdmin):
    """The base for a list that belongs to the whole site, and that only superusers see."""

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return bool(request.user.is_superuser)

    has_module_permission = has_add_permission = has_change_permission = has_delete_permission = has_view_permission


class OwnValuesFilter(admin.AllValuesFieldListFilter):
    """Offers the values in the project's newest rows. Django's own reads every row, and may cross projects."""

    def __init__(self, field: Any, request: HttpRequest, params: Any, model: Any, model_admin: Any, field_path: str):
        super().__init__(field, request, params, model, model_admin, field_path)
        values = model_admin.get_queryset(request).order_by("-pk").values_list(field_path, flat=True)
        self.lookup_choices = sorted(filter(None, set(values[:COUNT_LIMIT])))[:MAX_FILTER_CHOICES]  # type: ignore[assignment]


def _own_filter(model: type[Model], entry: Any) -> Any:
    """Return a `list_filter` entry that offers only the values of the listed rows."""
    if not isinstance(entry, str):
        return entry
    field = get_fields_from_path(model, entry)[-1]
    if field.is_relation:
        return entry, admin.RelatedOnlyFieldListFilter
    return entry if field.choices or isinstance(field, BooleanField | DateField) else (entry, OwnValuesFilter)


class ProjectAdmin(CappedAdmin):
    """The base for a model whose rows belong to a project. Its lists and choices are the current project's.

    Curators need no Django permissions: they see the rows of their own projects, and no others.
    """

    # Leads from the model to its project.
    project_path = "project"
    # What an empty list says.
    empty_text = ""
    # What the footer counts, where the list is named as a whole and not by its rows.
    rows_name = ""
    # The name of a project page that takes the place of the add form, and its button's label.
    add_page = add_label = ""
    # The query that it opens with.
    add_query: dict[str, str] = {}
    # The buttons of a row's page. Each posts to `PK/ACTION/`, which calls the method `ACTION_view(request, row)`.
    buttons: tuple[str, ...] = ()

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return current_project(request) is not None

    has_add_permission = has_module_permission
    has_change_permission = has_delete_permission = has_view_permission

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> Any:
        if self.add_page:
            return redirect(reverse(f"admin:{self.add_page}", query=self.add_query))
        return super().add_view(request, form_url, extra_context)

    def page_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        """Return more context for the row's `change_form_template`, which may extend `admin/detail.html`."""
        return {}

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if context.get("original") is not None:
            context.update(self.page_context(request, context["original"]))
        return super().render_change_form(request, context, *args, **kwargs)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return _of_current_project(request, super().get_queryset(request), self.project_path)

    def row_or_404(self, request: HttpRequest, object_id: object) -> Any:
        if (row := self.get_object(request, str(object_id))) is None:
            raise Http404
        return row

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(require_POST(self._press_button))
        routes = [path(f"<int:pk>/{one}/", view, {"action": one}, self.button_route(one)) for one in self.buttons]
        return [*routes, *super().get_urls()]

    def button_route(self, action: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{action}"

    def _press_button(self, request: HttpRequest, pk: int, action: str) -> Any:
        return getattr(self, f"{action}_view")(request, self.row_or_404(request, pk))

    def get_field_queryset(self, db: str | None, db_field: Any, request: HttpRequest) -> QuerySet[Any] | None:
        model: type[Model] = db_field.related_model
        known = {Project: "pk", User: "memberships__project"}
        lookup = known.get(model) or getattr(self.admin_site._registry.get(model), "project_path", "project")
        return _of_current_project(request, model._default_manager.using(db), lookup)

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {**super().get_changeform_initial_data(request), "project": current_project(request)}

    def get_list_filter(self, request: HttpRequest) -> list[Any]:
        return [_own_filter(self.model, entry) for entry in super().get_list_filter(request)]


class ReadOnlyProjectAdmin(ProjectAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return bool(self.add_page) and super().has_add_permission(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_delete_permission = has_change_permission


def _of_current_project(request: HttpRequest, rows: QuerySet[Any], lookup: str) -> QuerySet[Any]:
    project = current_project(request)
    if project is None:
        return rows.none()
    first, _, rest = lookup.partition("__")
    if rest and (field := rows.model._meta.get_field(first)).many_to_one:
        # With a join, SQLite would start from the project and sort all its rows to show the first page.
        return rows.filter(Exists(field.related_model._base_manager.filter(pk=OuterRef(first), **{rest: project.pk})))
    return rows.filter(**{lookup: project.pk})
