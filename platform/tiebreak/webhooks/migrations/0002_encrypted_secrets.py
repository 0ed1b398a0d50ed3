from typing import Any

from django.db import migrations, transaction

from tiebreak.db.schema import last_key, rewrite_files
from tiebreak.encryption import EncryptedField, decrypt, encrypt

COLUMNS = ("encrypted_secret", "encrypted_previous_secret")


def convert(model: Any, change: Any) -> None:
    for pk, *values in list(model.objects.values_list("pk", *COLUMNS)):
        changed = {column: change(value) for column, value in zip(COLUMNS, values, strict=True) if value}
        model.objects.filter(pk=pk).update(**changed)


def encrypt_secrets(apps: Any, schema_editor: Any) -> None:
    model = apps.get_model("webhooks", "Webhook")
    convert(model, encrypt)
    # The plain secrets, even of removed webhooks, would stay in the files' free space. If there is no room to
    # rewrite them, the upgrade still stands.
    if last_key(model):
        transaction.on_commit(lambda: rewrite_files([model._meta.db_table]), robust=True)


def decrypt_secrets(apps: Any, schema_editor: Any) -> None:
    convert(apps.get_model("webhooks", "Webhook"), decrypt)


class Migration(migrations.Migration):
    dependencies = [("webhooks", "0001_initial")]

    operations = [
        migrations.RenameField("webhook", "secret", "encrypted_secret"),
        migrations.RenameField("webhook", "previous_secret", "encrypted_previous_secret"),
        migrations.AlterField("webhook", "encrypted_secret", EncryptedField(editable=False)),
        migrations.AlterField("webhook", "encrypted_previous_secret", EncryptedField(blank=True, editable=False)),
        migrations.RunPython(encrypt_secrets, decrypt_secrets),
    ]
