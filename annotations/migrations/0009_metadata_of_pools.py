from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("annotations", "0008_spending")]

    operations = [
        migrations.AddField("prompt", "metadata", models.TextField(blank=True)),
        migrations.AddField("response", "metadata", models.TextField(blank=True)),
    ]
