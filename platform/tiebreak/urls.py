from django.contrib import admin
from django.urls import include, path

from tiebreak.health import healthz

urlpatterns = [
    path("admin/", admin.site.urls),
    path("api/v1/", include("tiebreak.api.urls")),
    path("healthz", healthz, name="healthz"),
    path("", include("annotations.pages.urls")),
]
