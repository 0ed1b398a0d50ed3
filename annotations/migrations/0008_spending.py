from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("annotations", "0007_answers")]

    operations = [migrations.RenameModel("Ledger", "Spending")]
