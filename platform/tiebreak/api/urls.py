"""The API's routes: the schema and docs, projects and members, and the `api.urlpatterns` of every app of ours."""

from importlib import import_module
from typing import Any, ClassVar

from csp.constants import SELF, UNSAFE_INLINE
from csp.decorators import csp_update
from django.apps import apps
from django.urls import URLPattern, URLResolver, path, re_path
from django.utils.module_loading import module_has_submodule
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.renderers import OpenApiJsonRenderer, OpenApiJsonRenderer2, OpenApiYamlRenderer2
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView
from rest_framework.exceptions import Throttled
from rest_framework.request import Request

from tiebreak.api import members, projects
from tiebreak.api.base import unknown_route
from tiebreak.limits.allowances import seconds_to_wait
from tiebreak.limits.pages import client_address

OUR_APPS = ("tiebreak.", "annotations", "learning", "routing")


class CachedGenerator(SchemaGenerator):
    """Makes the document once, since that is slow and anyone may ask for it."""

    made: ClassVar[dict[str, Any]] = {}

    def get_schema(self, request: Request | None = None, public: bool = False) -> dict[str, Any]:
        if not self.made:
            self.made.update(SchemaGenerator().get_schema(public=True))
        return self.made


class SchemaView(SpectacularAPIView):
    generator_class = CachedGenerator
    renderer_classes = [OpenApiJsonRenderer2, OpenApiJsonRenderer, OpenApiYamlRenderer2]

    def check_throttles(self, request: Request) -> None:
        if wait := seconds_to_wait("schema", client_address(request)):
            raise Throttled(wait)


schema = SchemaView.as_view()
# Swagger UI has inline styles. Scripts stay as strict as everywhere.
docs = csp_update({"style-src": [SELF, UNSAFE_INLINE]})(SpectacularSwaggerSplitView.as_view(url_name="api:schema"))

app_name = "api"
urlpatterns: list[URLPattern | URLResolver] = [path("schema/", schema, name="schema"), path("docs/", docs, name="docs")]
urlpatterns += [*projects.urlpatterns, *members.urlpatterns]
for app in apps.get_app_configs():
    if app.name.startswith(OUR_APPS) and module_has_submodule(app.module, "api"):
        urlpatterns += import_module(f"{app.name}.api").urlpatterns
urlpatterns.append(re_path("", unknown_route))
