from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("annotations", "0005_paid_work")]

    operations = [
        migrations.AddField("prompt", "tools", models.TextField(blank=True)),
        # True of the rows that are here already, and of no later one.
        migrations.AddField("prompt", "predates_tools", models.BooleanField(default=True, editable=False)),
        migrations.AlterField("prompt", "predates_tools", models.BooleanField(default=False, editable=False)),
        migrations.AddField("response", "steps", models.TextField(blank=True)),
        migrations.AddIndex(
            "response",
            models.Index(
                condition=models.Q(("steps", ""), _negated=True), fields=["project"], name="response_with_steps"
            ),
        ),
    ]
