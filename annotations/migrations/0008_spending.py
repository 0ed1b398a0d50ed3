from django.db import migrations


class Migration(migrations.Migration):
    # Renaming a model, forwards or back, also renames its content type.
    dependencies = [("annotations", "0007_answers"), ("contenttypes", "0002_remove_content_type_name")]

    operations = [migrations.RenameModel("Ledger", "Spending")]
