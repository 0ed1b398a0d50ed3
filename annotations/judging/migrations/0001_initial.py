import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("annotations", "0012_judges"),
        ("projects", "0003_viewers"),
    ]

    operations = [
        migrations.CreateModel(
            name="Judge",
            fields=[
                (
                    "annotator",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="judge",
                        serialize=False,
                        to="annotations.annotator",
                    ),
                ),
                ("endpoint", models.CharField(max_length=200)),
                ("model", models.CharField(max_length=200)),
                ("rubric", models.TextField(blank=True)),
                ("fingerprint", models.CharField(max_length=32)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="projects.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Verdict",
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
                ("flipped", models.BooleanField(help_text="Response B came first.")),
                (
                    "winner",
                    models.CharField(blank=True, help_text="a, b or tie, in the comparison's own order.", max_length=8),
                ),
                ("reasoning", models.TextField(blank=True)),
                (
                    "comparison",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="annotations.comparison"
                    ),
                ),
                (
                    "judge",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="verdicts",
                        to="judging.judge",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="projects.project"
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="judge",
            constraint=models.UniqueConstraint(fields=("project", "endpoint", "fingerprint"), name="judge_once"),
        ),
        migrations.AddConstraint(
            model_name="verdict",
            constraint=models.UniqueConstraint(fields=("judge", "comparison", "flipped"), name="verdict_once"),
        ),
    ]
