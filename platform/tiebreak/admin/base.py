"""The base of every admin page whose rows belong to a project."""

from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.admin import ModelAdmin

from tiebreak.projects.members import curated_projects


class ProjectAdmin(ModelAdmin):
    """Shows curators the rows of their own projects. `project_path` leads from the model to its project."""

    project_path = "project"

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).filter(**{f"{self.project_path}__in": curated_projects(request.user)})
