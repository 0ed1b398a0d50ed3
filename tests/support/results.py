"""All that a project answers, so that two states of it can be compared."""

import json

from django.apps import apps

from annotations.exports.formats import FORMATS
from annotations.models import Comparison


def exported(command, folder, name, *flags, slug="study"):
    path = folder / f"{slug}-{name}.jsonl"
    command("export", slug, "--format", name, "-o", path, *flags)
    return [json.loads(line) for line in path.read_text().splitlines()]


def results(command, folder, slug="study"):
    queue = Comparison.objects.filter(project__slug=slug).order_by("key")
    return {
        **{name: exported(command, folder, name, slug=slug) for name in FORMATS},
        "leaderboard": command("leaderboard", slug),
        "plain": command("leaderboard", slug, "--plain"),
        "annotators": command("annotators", slug),
        "gold": command("gold", slug),
        "queue": list(queue.values_list("key", "votes", "wanted", "prompt__is_pool")),
    }


def tables_holding(text):
    """The tables with a row that holds the text, which is given in lower case."""
    return [model._meta.label for model in apps.get_models() if text in str(list(model._base_manager.values())).lower()]
