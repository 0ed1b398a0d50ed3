"""Marks the prompts that release 0.1.0 may have put in a test set, so that they keep their sides."""

from typing import Any

from django.db import migrations

from annotations.splits.hashes import prompt_hash, stored_chat_json
from tiebreak.db import bulk


def mark(apps: Any, editor: Any) -> None:
    prompts, early = apps.get_model("annotations", "Prompt"), apps.get_model("splits", "EarlyPrompt")
    for page in bulk.pages(prompts._base_manager.all(), "project", "has_text", "text", "chat", "external_id", size=500):
        early.objects.bulk_create(
            early(project_id=project, prompt=prompt_hash(stored_chat_json(text if has_text else name, chat)))
            for _, project, has_text, text, chat, name in page
        )


class Migration(migrations.Migration):
    dependencies = [("splits", "0001_initial"), ("annotations", "0001_initial")]

    operations = [migrations.RunPython(mark, migrations.RunPython.noop)]
