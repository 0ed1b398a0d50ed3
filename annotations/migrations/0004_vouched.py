from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("annotations", "0003_provenance"),
    ]

    operations = [
        migrations.AddField(
            model_name="annotatorprofile",
            name="vouched",
            field=models.BooleanField(default=False, help_text="Their record is good enough for quick votes to count."),
        ),
    ]
