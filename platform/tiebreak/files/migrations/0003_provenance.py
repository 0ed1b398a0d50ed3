import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("files", "0002_stored_files"),
        ("projects", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Erasure",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "scope",
                    models.CharField(
                        choices=[
                            ("text", "Anywhere in a value"),
                            ("value", "As a whole value"),
                            ("prompt", "As the key of a prompt"),
                        ],
                        max_length=8,
                    ),
                ),
                ("salt", models.CharField(max_length=32)),
                ("digest", models.CharField(max_length=32)),
                ("length", models.PositiveIntegerField(help_text="In bytes.")),
                ("anchor", models.PositiveIntegerField()),
                ("replacement", models.TextField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Provenance",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("table", models.CharField(max_length=64)),
                ("row", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="RetractedRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("table", models.CharField(max_length=64)),
                ("row", models.BigIntegerField()),
                ("data", models.TextField()),
            ],
        ),
        migrations.RemoveIndex(
            model_name="import",
            name="import_unpublished",
        ),
        migrations.AddField(
            model_name="import",
            name="digests",
            field=models.JSONField(default=list, editable=False),
        ),
        migrations.AddField(
            model_name="import",
            name="retracted",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddIndex(
            model_name="import",
            index=models.Index(
                condition=models.Q(("published__isnull", True), ("retracted__isnull", False), _connector="OR"),
                fields=["project"],
                name="import_hidden",
            ),
        ),
        migrations.AddField(
            model_name="erasure",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="projects.project"
            ),
        ),
        migrations.AddField(
            model_name="provenance",
            name="batch",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="files.import"
            ),
        ),
        migrations.AddField(
            model_name="retractedrow",
            name="batch",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="files.import"
            ),
        ),
        migrations.AddIndex(
            model_name="provenance",
            index=models.Index(fields=["row", "table"], name="provenance_by_row"),
        ),
        migrations.AddConstraint(
            model_name="provenance",
            constraint=models.UniqueConstraint(fields=("batch", "table", "row"), name="brought_once"),
        ),
        migrations.AddIndex(
            model_name="retractedrow",
            index=models.Index(fields=["batch", "table", "id"], name="retracted_in_order"),
        ),
    ]
