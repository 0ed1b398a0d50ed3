from typing import Any

from django.conf import settings
from django.db import migrations, models


def close_admin_to_former_curators(apps: Any, schema_editor: Any) -> None:
    members = apps.get_model("projects", "Member").objects.exclude(user=None)
    curators = members.filter(role="curator", is_active=True)
    users = apps.get_model(settings.AUTH_USER_MODEL).objects.filter(is_staff=True, is_superuser=False)
    users.filter(pk__in=members.values("user")).exclude(pk__in=curators.values("user")).update(is_staff=False)


class Migration(migrations.Migration):
    dependencies = [
        ("projects", "0002_deleted_projects"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="member",
            name="member_role_known",
        ),
        migrations.AlterField(
            model_name="invite",
            name="role",
            field=models.CharField(
                choices=[
                    ("curator", "Curator"),
                    ("annotator", "Annotator"),
                    ("service", "Service"),
                    ("viewer", "Viewer"),
                ],
                default="annotator",
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="member",
            name="role",
            field=models.CharField(
                choices=[
                    ("curator", "Curator"),
                    ("annotator", "Annotator"),
                    ("service", "Service"),
                    ("viewer", "Viewer"),
                ],
                max_length=16,
            ),
        ),
        migrations.AddConstraint(
            model_name="member",
            constraint=models.CheckConstraint(
                condition=models.Q(("role__in", ["curator", "annotator", "service", "viewer"])),
                name="member_role_known",
            ),
        ),
        migrations.RunPython(close_admin_to_former_curators, migrations.RunPython.noop),
    ]
