from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotations", "0011_sparse_indexes"),
        ("files", "0005_senders_of_old_imports"),
        ("projects", "0003_viewers"),
    ]

    operations = [
        migrations.AddField(
            model_name="assignment",
            name="queue_reason",
            field=models.CharField(blank=True, editable=False, max_length=32),
        ),
        migrations.AddField(
            model_name="comparison",
            name="triage",
            field=models.CharField(
                blank=True,
                choices=[("settled", "Settled"), ("unsure", "Unsure"), ("released", "Released")],
                editable=False,
                max_length=8,
            ),
        ),
        migrations.AddField(
            model_name="judgment",
            name="reached_by",
            field=models.CharField(
                blank=True,
                choices=[("random", "Random"), ("selection", "Selection"), ("escalation", "Escalation")],
                editable=False,
                max_length=16,
            ),
        ),
        migrations.AddField(
            model_name="preferencepair",
            name="model_labelled",
            field=models.BooleanField(default=False, help_text="Judges settled it, and no person voted."),
        ),
        migrations.AddIndex(
            model_name="comparison",
            index=models.Index(
                condition=models.Q(("triage", ""), _negated=True), fields=["project", "triage"], name="triaged"
            ),
        ),
        migrations.AddIndex(
            model_name="preferencepair",
            index=models.Index(condition=models.Q(("model_labelled", True)), fields=["project"], name="settled_pairs"),
        ),
    ]
