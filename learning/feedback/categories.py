"""A project's categories: the starter set, and replacing them from a config."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from django.db import transaction

from learning.feedback.jobs import request_update
from learning.feedback.keywords import UNCATEGORIZED, Definition, Sorter, compiled, words
from learning.feedback.models import Category, Event
from tiebreak.errors import BadInput
from tiebreak.files import values
from tiebreak.files.documents import read_document
from tiebreak.files.reading import Source
from tiebreak.projects import audit
from tiebreak.projects.models import Project
from tiebreak.projects.vocabulary import Vocabulary, fixed, stored
from tiebreak.text import shorten, storable

MAX_CATEGORIES = 500
MAX_TERMS = 1000
MAX_CONFIG_BYTES = 2**20
CATEGORIES = Vocabulary("category", stored(Category, "name"), stored(Event, "category"), fixed(UNCATEGORIZED))


def lines(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.splitlines())))


def sorter_of(project: Project) -> Sorter:
    rows = project.feedback_categories.order_by("name").values_list("name", "keywords", "tools")
    return compiled(tuple(Definition(name, lines(keywords), lines(tools)) for name, keywords, tools in rows))


def describe_categories(project: Project) -> dict[str, Any]:
    """In the shape of a config."""
    return {
        one.name: {"keywords": lines(one.keywords), "tools": lines(one.tools), "action": one.action}
        for one in project.feedback_categories.order_by("name")
    }


def add_starter_set(instance: Project, created: bool, raw: bool, **signal: Any) -> None:
    if created and not raw:
        starter = parse_config(json.loads(files("learning.feedback").joinpath("starter.json").read_bytes()))
        Category.objects.bulk_create(Category(project=instance, name=name, **one) for name, one in starter.items())


def replace_categories(project: Project, config: dict[str, dict[str, str]], *, actor: str) -> None:
    """Takes what `parse_config` gives. A category that stays keeps its action unless the config has one."""
    with transaction.atomic():
        project.feedback_categories.exclude(name__in=config).delete()
        for name, fields in config.items():
            Category.objects.update_or_create(project=project, name=name, defaults=fields)
        note_change(project, actor, ", ".join(config))


def carry_rule(project: Project, old: str, new: str) -> None:
    """Move a renamed category's rule, and so its edited action, to the new name."""
    rules = project.feedback_rules
    if rule := rules.filter(category=old).first():
        if rule.action:
            rules.filter(category=new).delete()
        if not rules.filter(category=new).exists():
            rules.filter(pk=rule.pk).update(category=new)


def note_change(project: Project, actor: str, names: str) -> None:
    audit.record(project, actor, "changed feedback categories", shorten(names, 200))
    request_update(project, delay=0)


def read_config(name: str) -> dict[str, dict[str, str]]:
    return read_document(Source(Path(name), name), parse_config, MAX_CONFIG_BYTES)


def parse_config(config: object) -> dict[str, dict[str, str]]:
    """From `{NAME: {keywords, tools, action}}` to the fields of each category."""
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
