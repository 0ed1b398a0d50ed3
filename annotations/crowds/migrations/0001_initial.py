import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("annotations", "0001_initial"),
        ("projects", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="EntryLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                ("prefix", models.CharField(editable=False, max_length=12)),
                ("created", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ("revoked", models.DateTimeField(blank=True, editable=False, null=True)),
                ("name", models.CharField(blank=True, help_text="To tell your links apart.", max_length=150)),
                (
                    "consent",
                    models.TextField(
                        help_text="What workers agree to before they start, in Markdown.", max_length=20000
                    ),
                ),
                (
                    "quota",
                    models.PositiveIntegerField(
                        help_text="Answers from each worker. Gold and repeats count; skips and qualification do not.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                    ),
                ),
                (
                    "completion_code",
                    models.CharField(help_text="Shown at the quota, or when the work runs out.", max_length=64),
                ),
                (
                    "screened_out_code",
                    models.CharField(
                        blank=True,
                        help_text="For those who fail the qualification round or are suspended. Without it they get the other code.",
                        max_length=64,
                        verbose_name="screened-out code",
                    ),
                ),
                (
                    "max_workers",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Newcomers past this are turned away.",
                        null=True,
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(100000),
                        ],
                        verbose_name="most workers",
                    ),
                ),
                (
                    "return_url",
                    models.CharField(
                        blank=True,
                        default="https://app.prolific.com/submissions/complete?cc={code}",
                        help_text="Shown as a link beside the code, which replaces {code}. Leave it empty for no link.",
                        max_length=500,
                        validators=[django.core.validators.URLValidator(["http", "https"])],
                        verbose_name="return URL",
                    ),
                ),
                (
                    "id_parameter",
                    models.CharField(
                        default="PROLIFIC_PID",
                        help_text="The query parameter that holds a worker's id.",
                        max_length=64,
                        validators=[
                            django.core.validators.RegexValidator(
                                "\\A[A-Za-z0-9_.-]+\\Z", "Use letters, digits, dots, hyphens and underscores."
                            )
                        ],
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="entry_links", to="projects.project"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("worker_id", models.CharField(blank=True, max_length=128)),
                ("study_id", models.CharField(blank=True, max_length=128)),
                ("session_id", models.CharField(blank=True, max_length=128)),
                ("consented", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("working", "Working"),
                            ("completed", "Completed"),
                            ("ran_dry", "Work ran out"),
                            ("screened_out", "Screened out"),
                            ("suspended", "Suspended"),
                        ],
                        default="working",
                        max_length=16,
                    ),
                ),
                ("finished", models.DateTimeField(blank=True, null=True)),
                (
                    "annotator",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="worker", to="annotations.annotator"
                    ),
                ),
                (
                    "link",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.RESTRICT, related_name="workers", to="crowds.entrylink"
                    ),
                ),
                (
                    "member",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="worker",
                        to="projects.member",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="workers", to="projects.project"
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "work report",
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("worker_id", ""), _negated=True),
                        fields=("project", "worker_id"),
                        name="worker_once",
                    )
                ],
            },
        ),
    ]
