from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def link_pools(apps: Any, schema_editor: Any) -> None:
    """Record each pool under the import that brought its prompt, so that retracting another leaves it a pool."""
    pools = apps.get_model("annotations", "Prompt").objects.filter(is_pool=True).exclude(batch=None)
    Provenance = apps.get_model("files", "Provenance")
    links = (Provenance(batch_id=batch, table="pool", row=pk) for pk, batch in pools.values_list("pk", "batch"))
    Provenance.objects.bulk_create(links, batch_size=500)


def link_revisions(apps: Any, schema_editor: Any) -> None:
    votes = apps.get_model("annotations", "Judgment").objects
    revised = votes.filter(superseded=True, assignment__isnull=False).values("assignment")
    first = votes.filter(assignment=models.OuterRef("assignment"), pk__lt=models.OuterRef("pk")).order_by("pk")
    votes.filter(assignment__in=revised).update(revises=models.Subquery(first.values("key")[:1]))


class Migration(migrations.Migration):
    dependencies = [
        ("files", "0003_provenance"),
        ("annotations", "0002_indexes_for_large_studies"),
        ("projects", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Alias",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(choices=[("model", "Model"), ("annotator", "Annotator")], max_length=16)),
                ("old", models.CharField(max_length=200)),
                ("new", models.CharField(max_length=200)),
                ("reused", models.BooleanField(default=False)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="assignment",
            name="assigned_once",
        ),
        migrations.AddField(
            model_name="annotator",
            name="kind_corrected",
            field=models.BooleanField(default=False, editable=False, help_text="A curator's kind overrules files."),
        ),
        migrations.AddField(
            model_name="assignment",
            name="merged",
            field=models.BigIntegerField(default=0, editable=False),
        ),
        migrations.AddField(
            model_name="judgment",
            name="copy_of",
            field=models.BigIntegerField(blank=True, editable=False, null=True),
        ),
        migrations.AddField(
            model_name="judgment",
            name="revises",
            field=models.CharField(blank=True, editable=False, max_length=32, null=True),
        ),
        migrations.AddIndex(
            model_name="judgment",
            index=models.Index(
                condition=models.Q(("revises__isnull", False)), fields=["project", "revises"], name="revisions"
            ),
        ),
        migrations.AddConstraint(
            model_name="assignment",
            constraint=models.UniqueConstraint(
                fields=("annotator", "comparison", "purpose", "merged"), name="assigned_once"
            ),
        ),
        migrations.AddField(
            model_name="alias",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="aliases",
                to="projects.project",
            ),
        ),
        migrations.AddConstraint(
            model_name="alias",
            constraint=models.UniqueConstraint(
                condition=models.Q(("reused", False)), fields=("project", "kind", "old"), name="alias_once"
            ),
        ),
        migrations.RunPython(link_pools, migrations.RunPython.noop),
        migrations.RunPython(link_revisions, migrations.RunPython.noop),
    ]
