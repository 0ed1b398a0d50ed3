from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def keep_doubts(apps: Any, schema_editor: Any) -> None:
    """Give the doubts to the version whose training raised them. Those of a candidate that was turned down go."""
    old, new = (apps.get_model("reward", name) for name in ("DoubtedVote", "Doubt"))
    runs = apps.get_model("versions", "GateDecision").objects.filter(kind="reward", metrics__has_key="trained_on")
    for project in set(old.objects.values_list("project", flat=True)):
        run = runs.filter(project=project).exclude(decision="regression").order_by("pk").last()
        if run and run.version_id:
            doubts = old.objects.filter(project=project).values("judgment_id", "probability", "outvoted")
            new.objects.bulk_create(new(version_id=run.version_id, **one) for one in doubts)


class Migration(migrations.Migration):
    dependencies = [
        ("annotations", "0005_paid_work"),
        ("reward", "0001_initial"),
        ("versions", "0002_lineage"),
    ]

    operations = [
        migrations.CreateModel(
            name="Doubt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("probability", models.FloatField()),
                ("outvoted", models.BooleanField()),
                (
                    "judgment",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotations.judgment"
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="versions.modelversion",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="doubt",
            constraint=models.UniqueConstraint(fields=("version", "judgment"), name="doubted_once"),
        ),
        migrations.RunPython(keep_doubts, migrations.RunPython.noop),
        migrations.DeleteModel(name="DoubtedVote"),
    ]
