"""Marks the prompts of events that release 0.1.0 may have put in a KTO test set, so that they keep their sides."""

from typing import Any

from django.db import migrations

from annotations.splits.hashes import prompt_hash, stored_chat_json
from tiebreak.db import bulk


def mark(apps: Any, editor: Any) -> None:
    events, early = apps.get_model("feedback", "Event"), apps.get_model("splits", "EarlyPrompt")
    for page in bulk.pages(events._base_manager.exclude(prompt_key=""), "project", "prompt", "chat", size=500):
        found = {(project, prompt_hash(stored_chat_json(text, chat))) for _, project, text, chat in page}
        early.objects.bulk_create(early(project_id=project, prompt=prompt) for project, prompt in sorted(found))


class Migration(migrations.Migration):
    dependencies = [("feedback", "0002_retention"), ("splits", "0001_initial")]

    operations = [migrations.RunPython(mark, migrations.RunPython.noop)]
