import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotations", "0004_vouched"),
        ("crowds", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="assignment",
            name="renewed",
            field=models.DateTimeField(
                blank=True, help_text="When they last came back after it had lapsed.", null=True
            ),
        ),
        migrations.AddField(
            model_name="assignment",
            name="worker",
            field=models.ForeignKey(
                db_index=False,
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="assignments",
                to="crowds.worker",
            ),
        ),
        migrations.AddIndex(
            model_name="assignment",
            index=models.Index(condition=models.Q(("worker__isnull", False)), fields=["worker"], name="paid_work"),
        ),
    ]
