from typing import Any

from django.db import migrations


def name_senders(apps: Any, schema_editor: Any) -> None:
    """Give services the imports that were made in their name, and so also limit those that have yet to run."""
    imports, jobs = apps.get_model("files", "Import").objects, apps.get_model("jobs", "Job").objects
    for service in apps.get_model("projects", "Member").objects.filter(role="service"):
        imports.filter(project=service.project_id, actor=service.name).update(sender=service)
        for job in list(jobs.filter(project=service.project_id, kind="import", arguments__actor=service.name)):
            jobs.filter(pk=job.pk).update(arguments=job.arguments | {"sender": service.pk})


class Migration(migrations.Migration):
    """Apart from the new column, since PostgreSQL cannot index a table whose rows were just changed."""

    dependencies = [("files", "0004_import_sender"), ("jobs", "0001_initial")]

    operations = [migrations.RunPython(name_senders, migrations.RunPython.noop)]
