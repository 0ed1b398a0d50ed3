from typing import Any

from django.db import migrations, models
from django.db.models import Count, OuterRef, Q, Subquery, Sum
from django.db.models.functions import Coalesce


def mark_collected_votes(apps: Any, schema_editor: Any) -> None:
    """Nothing recorded why these were asked for, so they cannot pass for a random sample."""
    collected = apps.get_model("annotations", "Judgment").objects.filter(answer__isnull=False, purpose="vote")
    collected.update(reached_by="selection")


def stop_pooling_judges(apps: Any, schema_editor: Any) -> None:
    """Drop the setting `count_model_votes`, and count only people's votes where it was on."""
    judgments, comparisons = (apps.get_model("annotations", name).objects for name in ("Judgment", "Comparison"))
    hidden = apps.get_model("files", "Import").objects.filter(Q(published=None) | Q(retracted__isnull=False))
    for project in apps.get_model("projects", "Project").objects.filter(settings__has_key="count_model_votes"):
        if project.settings.pop("count_model_votes"):
            votes = judgments.filter(comparison=OuterRef("pk"), purpose="vote", superseded=False)
            votes = votes.exclude(annotator__kind="model").exclude(annotator__status="excluded")
            anonymous = Sum("count", filter=Q(annotator=None), default=0, output_field=models.IntegerField())
            total = votes.exclude(batch__in=hidden).values("comparison")
            total = total.annotate(total=Count("annotator", distinct=True) + anonymous).values("total")
            comparisons.filter(project=project).update(votes=Coalesce(Subquery(total), 0))
            # An entry in the log also makes the stored results stale.
            project.audit_entries.create(actor="upgrade", action="changed settings", subject="count_model_votes")
        project.save(update_fields=["settings"])


class Migration(migrations.Migration):
    dependencies = [("annotations", "0012_judges")]

    operations = [
        migrations.RunPython(mark_collected_votes, migrations.RunPython.noop),
        migrations.RunPython(stop_pooling_judges, migrations.RunPython.noop),
    ]
