import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import tiebreak.encryption


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("projects", "0003_viewers"),
    ]

    operations = [
        migrations.CreateModel(
            name="Endpoint",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(help_text="Its responses' model in this project.", max_length=200)),
                ("url", models.TextField(verbose_name="URL")),
                ("model", models.CharField(help_text="What the server calls the model.", max_length=200)),
                ("encrypted_key", tiebreak.encryption.EncryptedField(blank=True, editable=False)),
                (
                    "may_be_private",
                    models.BooleanField(default=False, editable=False, help_text="An operator gave the URL."),
                ),
                ("system_prompt", models.TextField(blank=True)),
                ("parameters", models.JSONField(blank=True, default=dict)),
                ("max_tokens", models.PositiveIntegerField(blank=True, null=True)),
                (
                    "limit_name",
                    models.CharField(
                        choices=[("max_tokens", "max_tokens"), ("max_completion_tokens", "max_completion_tokens")],
                        default="max_tokens",
                        max_length=32,
                    ),
                ),
                ("concurrency", models.PositiveIntegerField(default=4)),
                ("timeout", models.FloatField(default=600)),
                ("created", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="endpoints", to="projects.project"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("project", "name"), name="endpoint_once")],
            },
        ),
        migrations.CreateModel(
            name="Price",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("model", models.CharField(max_length=200)),
                ("input", models.FloatField(help_text="USD per million tokens.")),
                ("output", models.FloatField(help_text="USD per million tokens.")),
                ("cached", models.FloatField(blank=True, help_text="For cached input, if that is cheaper.", null=True)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="projects.project"
                    ),
                ),
            ],
            options={
                "verbose_name": "model price",
                "constraints": [
                    models.UniqueConstraint(fields=("project", "model"), name="priced_once"),
                    models.CheckConstraint(
                        condition=models.Q(("input__gte", 0), ("output__gte", 0)), name="prices_not_negative"
                    ),
                ],
            },
        ),
    ]
