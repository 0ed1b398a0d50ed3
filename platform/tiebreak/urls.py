from django.contrib import admin
from django.urls import include, path

from tiebreak.health import healthz
from tiebreak.monitoring.views import metrics

handler500 = "tiebreak.outages.views.server_error"
urlpatterns = [
    path("admin/", admin.site.urls),
    path("api/v1/", include("tiebreak.api.urls")),
    path("healthz", healthz, name="healthz"),
    path("metrics", metrics, name="metrics"),
    path("", include("annotations.pages.urls")),
]
