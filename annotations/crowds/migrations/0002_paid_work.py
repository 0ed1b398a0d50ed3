import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotations", "0005_paid_work"),
        ("crowds", "0001_initial"),
        ("projects", "0002_deleted_projects"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="worker",
            name="worker_once",
        ),
        migrations.AlterField(
            model_name="entrylink",
            name="completion_code",
            field=models.CharField(
                help_text="Shown at the quota, or when the work runs out for someone who has done some.", max_length=64
            ),
        ),
        migrations.AlterField(
            model_name="entrylink",
            name="id_parameter",
            field=models.CharField(
                default="PROLIFIC_PID",
                help_text="The query parameter that holds a worker's id: PROLIFIC_PID on Prolific, workerId on MTurk. On MTurk use a Survey Link task; an ExternalQuestion does not work.",
                max_length=64,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A[A-Za-z0-9_.-]+\\Z", "Use letters, digits, dots, hyphens and underscores."
                    )
                ],
            ),
        ),
        migrations.AlterField(
            model_name="entrylink",
            name="return_url",
            field=models.CharField(
                blank=True,
                help_text="Shown as a link beside the code. It may hold {code}, {worker_id}, {study_id} and {session_id}. The default is Prolific's if the id parameter is PROLIFIC_PID, and otherwise no link.",
                max_length=500,
                validators=[django.core.validators.URLValidator(["http", "https"])],
                verbose_name="return URL",
            ),
        ),
        migrations.AlterField(
            model_name="entrylink",
            name="screened_out_code",
            field=models.CharField(
                blank=True,
                help_text="For those who fail the qualification round, are suspended or skip most of the work. Without it they get no code.",
                max_length=64,
                verbose_name="screened-out code",
            ),
        ),
        migrations.AlterField(
            model_name="worker",
            name="annotator",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="workers",
                related_query_name="worker",
                to="annotations.annotator",
            ),
        ),
        migrations.AlterField(
            model_name="worker",
            name="outcome",
            field=models.CharField(
                choices=[
                    ("working", "Working"),
                    ("completed", "Completed"),
                    ("ran_dry", "Work ran out"),
                    ("screened_out", "Screened out"),
                    ("no_work", "Found no work"),
                    ("mostly_skipped", "Mostly skipped"),
                    ("suspended", "Suspended"),
                ],
                default="working",
                max_length=16,
            ),
        ),
        migrations.AddConstraint(
            model_name="worker",
            constraint=models.UniqueConstraint(
                condition=models.Q(("worker_id", ""), _negated=True),
                fields=("link", "worker_id", "study_id"),
                name="worker_once_a_study",
            ),
        ),
    ]
