from collections.abc import Iterable

from django.db.models import Max

from learning.ranking.models import Fit
from learning.versions.models import ActiveVersion
from tiebreak.monitoring.metrics import gauge


@gauge("fitted_votes", "Votes that the last refit counted, imported ones too.", "project")
def fitted_votes() -> Iterable[tuple[str, int]]:
    latest = Fit.objects.values("project").annotate(last=Max("pk")).values("last")
    return Fit.objects.filter(pk__in=latest).values_list("project__slug", "judgments")


@gauge("active_version", "The number of the model version that serves.", "project", "kind")
def active_versions() -> Iterable[tuple[str, str, int | None]]:
    return ActiveVersion.objects.exclude(version=None).values_list("project__slug", "kind", "version__number")
