import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("annotations", "0013_judges_apart"),
        ("projects", "0003_viewers"),
    ]

    operations = [
        migrations.CreateModel(
            name="Generation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("answered", "answered"),
                            ("cut", "cut at the output limit"),
                            ("filtered", "stopped by a content filter"),
                            ("empty", "with no answer"),
                            ("truncated", "whose prompt the server cut short"),
                            ("unreadable", "with no readable verdict"),
                            ("failed", "failed"),
                        ],
                        max_length=16,
                    ),
                ),
                ("finish_reason", models.CharField(blank=True, max_length=32)),
                ("prompt_tokens", models.PositiveBigIntegerField(null=True)),
                ("completion_tokens", models.PositiveBigIntegerField(null=True)),
                ("cost", models.FloatField(null=True)),
                ("error", models.TextField(blank=True)),
                ("endpoint", models.CharField(max_length=200)),
                ("fingerprint", models.CharField(max_length=32)),
                ("response", models.BigIntegerField(db_index=True, null=True)),
                ("is_repeat", models.BooleanField(default=False, help_text="An earlier sample said the very same.")),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="projects.project"
                    ),
                ),
                (
                    "prompt",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotations.prompt"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
    ]
