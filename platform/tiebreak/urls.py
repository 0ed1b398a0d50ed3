from django.conf import settings
from django.contrib import admin
from django.urls import include, path

from tiebreak.admin import members, projects  # noqa: F401
from tiebreak.images.views import picture
from tiebreak.monitoring.health import healthz
from tiebreak.monitoring.metrics import metrics

# Here and not at start-up, where loading every page would be a third of each command's time.
admin.autodiscover()

handler500 = "tiebreak.db.outages.server_error"
urlpatterns = [
    path("admin/", admin.site.urls),
    path("api/v1/", include("tiebreak.api.urls")),
    path("healthz", healthz, name="healthz"),
    path("metrics", metrics, name="metrics"),
    path("p/<slug:slug>/pictures/<slug:key>/", picture, name="picture"),
    path("", include("annotations.pages.urls")),
    path("", include("learning.compare.links")),
]
if settings.SSO:
    urlpatterns.append(path("sso/", include("tiebreak.sso.views")))
