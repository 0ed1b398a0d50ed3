"""Every installed app of ours that has an `api` module with `urlpatterns` is mounted here."""

from importlib import import_module

from csp.constants import SELF, UNSAFE_INLINE
from csp.decorators import csp_update
from django.apps import apps
from django.urls import URLPattern, URLResolver, path, re_path
from django.utils.module_loading import module_has_submodule
from drf_spectacular.views import SpectacularSwaggerSplitView

from tiebreak.api.errors import unknown_route
from tiebreak.api.schema import SchemaView

FLOORS = ("tiebreak.", "annotations", "learning", "routing")

schema = SchemaView.as_view()
# Swagger UI has inline styles. Scripts stay as strict as everywhere.
docs = csp_update({"style-src": [SELF, UNSAFE_INLINE]})(SpectacularSwaggerSplitView.as_view(url_name="api:schema"))

app_name = "api"
urlpatterns: list[URLPattern | URLResolver] = [path("schema/", schema, name="schema"), path("docs/", docs, name="docs")]
for app in apps.get_app_configs():
    if app.name.startswith(FLOORS) and module_has_submodule(app.module, "api"):
        urlpatterns += import_module(f"{app.name}.api").urlpatterns
urlpatterns.append(re_path("", unknown_route))
