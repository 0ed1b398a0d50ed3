from typing import Any

from django.db import migrations


def copy_prices(apps: Any, schema_editor: Any) -> None:
    old, new = apps.get_model("router", "Price"), apps.get_model("endpoints", "Price")
    rows = old.objects.order_by("pk").values("project_id", "model", "input", "output")
    new.objects.bulk_create(new(**row) for row in rows)


class Migration(migrations.Migration):
    dependencies = [("router", "0004_released_batches"), ("endpoints", "0001_initial")]

    operations = [
        migrations.RunPython(copy_prices, migrations.RunPython.noop),
        migrations.DeleteModel("Price"),
    ]
