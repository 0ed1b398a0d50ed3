import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("files", "0003_provenance"),
        ("projects", "0003_viewers"),
    ]

    operations = [
        migrations.AddField(
            model_name="import",
            name="sender",
            field=models.ForeignKey(
                blank=True,
                editable=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="imports",
                to="projects.member",
            ),
        ),
    ]
