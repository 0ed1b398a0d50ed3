import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("feedback", "0001_initial"),
        ("projects", "0003_viewers"),
    ]

    operations = [
        migrations.AddField(
            model_name="choice",
            name="retained_since",
            field=models.DateTimeField(
                default=django.utils.timezone.now,
                help_text="When the task's retention period began. Null if it is not stored.",
                null=True,
            ),
        ),
        migrations.AddIndex(
            model_name="choice",
            index=models.Index(
                condition=models.Q(("retained_since__isnull", False)),
                fields=["project", "retained_since"],
                name="choice_retained",
            ),
        ),
    ]
