import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("projects", "0003_viewers"),
        ("router", "0002_provenance"),
        ("versions", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="route",
            name="retained_since",
            field=models.DateTimeField(
                default=django.utils.timezone.now,
                help_text="When the task's retention period began. Null if it is not stored.",
                null=True,
            ),
        ),
        migrations.AddIndex(
            model_name="route",
            index=models.Index(
                condition=models.Q(("retained_since__isnull", False)),
                fields=["project", "retained_since"],
                name="route_retained",
            ),
        ),
    ]
