"""A project's feedback categories: the starter set, and reading and replacing them as a config."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver

from learning.feedback.jobs import request_update
from learning.feedback.keywords import UNCATEGORIZED, lines, words
from learning.feedback.models import Category, Event
from tiebreak import values
from tiebreak.errors import BadInput
from tiebreak.files.readers import Source, read_document
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.projects.vocabulary import Vocabulary, fixed, stored
from tiebreak.text import shorten, storable

MAX_CATEGORIES = 500
MAX_TERMS = 1000
MAX_CONFIG_BYTES = 2**20
CATEGORIES = Vocabulary("category", stored(Category, "name"), stored(Event, "category"), fixed(UNCATEGORIZED))


@receiver(post_save, sender=Project)
def add_starter_set(instance: Project, created: bool, raw: bool, **_: Any) -> None:
    if created and not raw:
        starter = parse_config(json.loads(files("learning.feedback").joinpath("starter.json").read_bytes()))
        Category.objects.bulk_create(Category(project=instance, name=name, **one) for name, one in starter.items())


def describe_categories(project: Project) -> dict[str, Any]:
    """Return the categories in the shape of a config."""
    return {
        one.name: {"keywords": lines(one.keywords), "tools": lines(one.tools), "action": one.action}
        for one in project.feedback_categories.order_by("name")
    }


def replace_categories(project: Project, config: dict[str, dict[str, str]], *, actor: str) -> None:
    """Replace the categories by a parsed config. One that stays keeps its action unless the config gives another."""
    with transaction.atomic():
        project.feedback_categories.exclude(name__in=config).delete()
        for name, fields in config.items():
            Category.objects.update_or_create(project=project, name=name, defaults=fields)
        record_change(project, actor, ", ".join(config))


def rename_rule(project: Project, old: str, new: str) -> None:
    """Move a renamed category's rule, and so its edited action, to the new name."""
    rules = project.feedback_rules
    if rule := rules.filter(category=old).first():
        if rule.action:
            rules.filter(category=new).delete()
        if not rules.filter(category=new).exists():
            rules.filter(pk=rule.pk).update(category=new)


def record_change(project: Project, actor: str, names: str) -> None:
    """Write a change of categories to the audit log, and have the events sorted again."""
    audit.record(project, actor, "changed feedback categories", shorten(names, 200))
    request_update(project, delay=0)


def read_config(name: str) -> dict[str, dict[str, str]]:
    return read_document(Source(Path(name), name), parse_config, MAX_CONFIG_BYTES)


def parse_config(config: object) -> dict[str, dict[str, str]]:
    """Check `{NAME: {keywords, tools, action}}`, and return the model fields of each category."""
    if isinstance(config, dict) and isinstance(inner := config.get("categories"), dict):
        config = inner if all(isinstance(value, dict) for value in inner.values()) else config
    if not isinstance(config, dict) or len(config) > MAX_CATEGORIES:
        raise BadInput(f"a config is {{NAME: {{keywords, tools}}}} with up to {MAX_CATEGORIES} categories")
    parsed = {}
    for given, one in config.items():
        name = values.label({"a category's name": storable(given)}, "a category's name")
        if not name or not isinstance(one, dict) or not (one.keys() & {"keywords", "tools", "action"} or not one):
            raise BadInput(f"the category {shorten(name)!r} must have a name and be {{keywords, tools}}")
        parsed[name] = {field: _terms(one.get(field) or [], name, field) for field in ("keywords", "tools")}
        check_keywords(parsed[name]["keywords"])
        if (action := values.text(one, "action")) is not None:
            parsed[name]["action"] = storable(action)
    return parsed


def check_keywords(text: str) -> None:
    if useless := [keyword for keyword in lines(text) if not words(keyword)]:
        raise BadInput(f"the keyword {shorten(useless[0])!r} has no letter or digit, so it would match nothing")


def _terms(given: object, name: str, field: str) -> str:
    if not isinstance(given, list) or len(given) > MAX_TERMS or not all(isinstance(term, str) for term in given):
        raise BadInput(f"{field} of {shorten(name)!r} must be a list of up to {MAX_TERMS:,} strings")
    return storable("\n".join(" ".join(term.split()) for term in given))
