"""Bring stored workers and links in line with what is now recorded as they work."""

from datetime import timedelta
from typing import Any

from django.db import migrations
from django.db.models import F, OuterRef, Subquery

PROLIFIC_RETURN = "https://app.prolific.com/submissions/complete?cc={code}"
LEASE_SECONDS = 900


def credit_work(apps: Any, schema_editor: Any) -> None:
    """Credit each answer and skip to its annotator's worker. Until now an annotator had at most one."""
    workers = apps.get_model("crowds", "Worker")._base_manager
    closed = apps.get_model("annotations", "Assignment")._base_manager.filter(state__in=("voted", "skipped"))
    own = workers.filter(annotator=OuterRef("annotator")).values("pk")
    closed.filter(annotator__in=workers.values("annotator")).update(worker=Subquery(own))


def date_renewals(apps: Any, schema_editor: Any) -> None:
    """Work out when workers came back to a lapsed lease: a renewal put its expiry one lease after that."""
    assignments = apps.get_model("annotations", "Assignment")._base_manager
    for project in apps.get_model("projects", "Project")._base_manager.all():
        lease = timedelta(seconds=project.settings.get("lease_seconds", LEASE_SECONDS))
        renewed = assignments.filter(
            worker__project=project, expires__gte=F("served") + 2 * lease, expires__lte=F("closed") + lease
        )
        renewed.update(renewed=F("expires") - lease)


def drop_stray_return_urls(apps: Any, schema_editor: Any) -> None:
    """Remove Prolific's address from the links of other platforms, which got it by default."""
    links = apps.get_model("crowds", "EntryLink")._base_manager
    links.filter(return_url=PROLIFIC_RETURN).exclude(id_parameter="PROLIFIC_PID").update(return_url="")


class Migration(migrations.Migration):
    dependencies = [("crowds", "0002_paid_work")]

    operations = [
        migrations.RunPython(step, migrations.RunPython.noop)
        for step in (credit_work, date_renewals, drop_stray_return_urls)
    ]
