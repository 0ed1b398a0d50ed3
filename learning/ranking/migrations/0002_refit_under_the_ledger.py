from typing import Any

from django.db import migrations


def outdate_fits(apps: Any, schema_editor: Any) -> None:
    """Have the next reader refit, since gold and rulings now bear on other votes than they did."""
    apps.get_model("ranking", "Fit").objects.update(revision="")


class Migration(migrations.Migration):
    dependencies = [("ranking", "0001_initial")]

    operations = [migrations.RunPython(outdate_fits, migrations.RunPython.noop)]
