"""Every installed app of ours that has an `api` module with `urlpatterns` is mounted here."""

from importlib import import_module

from django.apps import apps
from django.urls import URLPattern, URLResolver, path
from django.utils.module_loading import module_has_submodule
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

FLOORS = ("tiebreak.", "annotations", "learning", "routing")

app_name = "api"
urlpatterns: list[URLPattern | URLResolver] = [
    path("schema/", SpectacularAPIView.as_view(), name="schema"),
    path("docs/", SpectacularSwaggerSplitView.as_view(url_name="api:schema"), name="docs"),
]
for app in apps.get_app_configs():
    if app.name.startswith(FLOORS) and module_has_submodule(app.module, "api"):
        urlpatterns += import_module(f"{app.name}.api").urlpatterns
